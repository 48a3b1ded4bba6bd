"""The list of skills that the model sees, within a budget."""

from collections.abc import Iterable

from jace.agent_core.context.reminders import quoted
from jace.agent_core.features.skills.library import Item
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.text import one_line

_NEAREST_FIRST = ("project", "user", "built-in")
_WIDTHS = (1024, 400, 250, 160, 100, 60, 30)


def index(skills: Iterable[Item], room: int) -> str:
    """Descriptions get shorter until all fit. After that there are only names, and at last only the nearest."""
    ordered = sorted(skills, key=lambda skill: (_NEAREST_FIRST.index(skill.origin), skill.name))
    for width in _WIDTHS:
        text = _described(ordered, width)
        if estimate(text) <= room:
            break
    else:
        names = [skill.name for skill in ordered if (room := room - estimate(f"{skill.name}, ")) >= 0]
        more = len(ordered) - len(names)
        text = ", ".join(names) + (f" and {more} more. load_skill with a keyword finds them." if more else "")
    return text and quoted(f"<skills>\n{text}\n</skills>")


def _described(skills: list[Item], width: int) -> str:
    """The user wrote theirs to be followed. Jace's own are general advice, which is seldom worth a request."""
    lines = [f"- {skill.name}: {one_line(skill.description, width)}" for skill in skills if skill.origin != "built-in"]
    if lines:
        lines.insert(0, "Load one when it describes the task:")
    if built_in := [skill.name for skill in skills if skill.origin == "built-in"]:
        lines.append(f"On request: {', '.join(built_in)}")
    return "\n".join(lines)
