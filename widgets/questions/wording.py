"""What the full screen and the consoles both say in an approval."""

from collections.abc import Collection, Iterable

from jace.agent_core.events.display import Risk
from jace.agent_core.events.questions import Approval

RISKS: dict[Risk, str] = {"safe": "safe", "medium": "medium risk", "high": "high risk"}
LEAVES_SANDBOX = "Run outside the sandbox?"


def title_of_several(approval: Approval) -> str:
    return f"Approve these {len(approval.calls)} calls?"


def rules_of(calls: Iterable[Approval], refused: Collection[str] = ()) -> list[str]:
    return list(dict.fromkeys(rule for call in calls if call.call_id not in refused for rule in call.rules))
