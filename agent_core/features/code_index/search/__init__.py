"""The search index and its ranking. These modules import numpy and LanceDB, so only the worker loads them."""
