"""The relations of the graph, and what each is called in either direction."""

from jace.agent_core.errors import JaceError
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked

Way = tuple[str, bool]
"""A relation, and whether it leads out from a symbol or in to it."""

HEADINGS: dict[Way, str] = {
    ("extends", True): marked("extends"),
    ("implements", True): marked("implements"),
    ("extends", False): marked("extended by"),
    ("implements", False): marked("implemented by"),
    ("calls", False): marked("called by"),
    ("calls", True): marked("calls"),
    ("contains", True): marked("contains"),
    ("contains", False): marked("contained in"),
    ("imports", False): marked("imported by"),
    ("imports", True): marked("imports"),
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
        raise JaceError(
            "There is no relation {relation!r}. Use one of: {relations}.",
            relation=one_line(relation, 40),
            relations=", ".join(RELATIONS),
        )
    return found
