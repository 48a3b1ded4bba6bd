"""The parts of features.py. Importing them makes the tests' `support` package importable."""

import sys
from pathlib import Path

sys.path.insert(0, str(TESTS := Path(__file__).parents[2] / "tests"))
