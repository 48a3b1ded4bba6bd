"""What the full screen and the consoles both say in an approval."""

from collections.abc import Collection, Iterable

from jace.agent_core.events.display import Risk
from jace.agent_core.events.questions import Approval
from jace.agent_core.text.language import marked, tr

RISKS: dict[Risk, str] = {"safe": marked("safe"), "medium": marked("medium risk"), "high": marked("high risk")}
LEAVES_SANDBOX = marked("Run outside the sandbox?")


def title_of(verb: str, subject: str | None) -> str:
    """The question about one call. A command, which is shown below it, has no `subject`."""
    if subject is None:
        return tr("{verb} a command?", verb=tr(verb))
    return tr("{action}?", action=f"{tr(verb)} {subject}".strip())


def title_of_several(approval: Approval) -> str:
    return tr("Approve these {count} calls?", count=len(approval.calls))


def rules_of(calls: Iterable[Approval], refused: Collection[str] = ()) -> list[str]:
    return list(dict.fromkeys(rule for call in calls if call.call_id not in refused for rule in call.rules))
