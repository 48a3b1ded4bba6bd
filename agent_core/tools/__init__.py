"""Tools, their registry, and the executor that gates and runs them."""
