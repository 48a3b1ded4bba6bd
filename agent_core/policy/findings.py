"""What the checks found out about one call, before the mode has its say."""

from dataclasses import dataclass, field

from jace.agent_core.policy.action import Action
from jace.agent_core.policy.fence import Fence, Place
from jace.agent_core.policy.rule_book import RuleBook
from jace.agent_core.policy.rules import READ, WRITES, Rule


@dataclass
class Findings:
    refusal: str = ""
    denied_by: Rule | None = None
    must_ask: str = ""
    """Why the user is asked, whatever the mode and the allow rules."""
    only_reads: bool = False
    """It changes nothing, so may be considered in read-only mode."""
    needs: list[str] = field(default_factory=list)
    """The allow rules that it lacks."""
    why: str = ""
    """Why it lacks them, where that is not obvious."""
    allowed_by: Rule | None = None

    def note_place(self, place: Place, fence: Fence, *, reads: bool, writes: bool) -> None:
        if writes and fence.is_protected(place):
            self.must_ask = f"{fence.show(place.named)} belongs to git or to Jace's settings, so a change always asks."
        elif reads and fence.is_secret(place):
            self.must_ask = f"{fence.show(place.named)} may hold secrets, so using it always asks."


def file_denials(book: RuleBook, *, writes: bool) -> list[Rule]:
    """A file that may not be read may not be changed either."""
    return book.of("deny", READ, *(WRITES if writes else ()))


def subject(action: Action) -> str:
    """What a pattern is matched against for a tool that has neither paths nor a command."""
    values = (action.arguments.get("url"), *action.arguments.values())
    return next((value for value in values if isinstance(value, str)), "")
