"""The parts of features.py."""

import sys
from pathlib import Path

sys.path.insert(0, str(TESTS := Path(__file__).parents[2] / "tests"))
