"""The groups in which /help lists the commands."""

from collections.abc import Iterable

from jace.agent_core.commands.command import Command

_TOPICS = {
    "Basics": "help keys model thinking cancel clear copy shell exit",
    "Changes": "diff undo redo restore rewind snapshot worktree",
    "Plans": "plan team react tree node agents goal task tasks jobs",
    "Context": "context compress cost prompt fork memory save dream init",
    "Code": "search graph index",
    "Sessions": "sessions session resume continue export",
    "Permissions": "permissions hitl rules add-dir trust policy audit",
    "Extensions": "mcp skill hooks web browser",
    "Settings": "config theme sidebar statusbar mouse",
}
_OTHERS = "Skills and more"


def by_topic(commands: Iterable[Command]) -> dict[str, list[Command]]:
    """A command that is in no group here, such as the user's own, comes last."""
    left = {command.name: command for command in commands}
    groups = {topic: [left.pop(name) for name in names.split() if name in left] for topic, names in _TOPICS.items()}
    return {topic: group for topic, group in {**groups, _OTHERS: list(left.values())}.items() if group}
