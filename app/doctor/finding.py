"""What a check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "warn", "fail", "skip"]
    """With `warn` Jace works, but less well. `skip` is a check that another's failure prevents."""
    topic: str
    text: str
    fix: str = ""
    window: int | None = None
    """The model's context window, from the check that learns it."""
