"""The relations of the graph, and what each is called in either direction."""

from jace.agent_core.errors import JaceError
from jace.agent_core.text import one_line

Way = tuple[str, bool]
"""A relation, and whether it leads out from a symbol or in to it."""

HEADINGS: dict[Way, str] = {
    ("extends", True): "extends",
    ("implements", True): "implements",
    ("extends", False): "extended by",
    ("implements", False): "implemented by",
    ("calls", False): "called by",
    ("calls", True): "calls",
    ("contains", True): "contains",
    ("contains", False): "contained in",
    ("imports", False): "imported by",
    ("imports", True): "imports",
}
_ONE_WAY: dict[str, Way] = {
    "callers": ("calls", False),
    "callees": ("calls", True),
    "bases": ("extends", True),
    "subclasses": ("extends", False),
    "implementers": ("implements", False),
    "importers": ("imports", False),
    "members": ("contains", True),
}
RELATIONS = ("calls", "extends", "implements", "imports", "contains", *_ONE_WAY)


def ways(relation: str) -> list[Way]:
    name = relation.strip().lower().replace("_", " ")
    found = [
        way for way, heading in HEADINGS.items() if name in ("", "all", way[0], heading) or _ONE_WAY.get(name) == way
    ]
    if not found:
        raise JaceError(f"There is no relation {one_line(relation, 40)!r}. Use one of: {', '.join(RELATIONS)}.")
    return found
