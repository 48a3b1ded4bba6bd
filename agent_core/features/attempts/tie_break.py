"""A reviewer picks among the attempts that the checks rank alike."""

from pathlib import Path

from jace.agent_core.engine.children import ReadOnly, SubmitVerdict, limits_for, read_only_tools
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.errors import ToolError
from jace.agent_core.events.attempts import Round, TieBroken
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.display import Display
from jace.agent_core.features.attempts.ranking import Result
from jace.agent_core.features.plans.agents import PlanAgents
from jace.agent_core.features.plans.wording import section
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, local, marked, tr
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.registry import Registry

_STEPS = 20
_DIFF_TOKENS = 48_000
_CUT = "\n[The middle of this long diff is left out.]\n"


class Pick(Arguments, frozen=True):
    attempt: str
    reason: str | None = None


class SubmitChoice(SubmitVerdict[Pick]):
    name = "submit_choice"
    description = "Give the letter of the best attempt, and why in one sentence. This ends the review."
    arguments = Pick
    reminder = "You have picked no attempt. Call submit_choice now."

    def __init__(self, letters: list[str]) -> None:
        super().__init__()
        self._letters = letters

    async def preview(self, arguments: Pick, context: RunContext) -> Display:
        return Display(
            verb=marked("Pick"), subject=self.letter(arguments), kind="markdown", body=arguments.reason or ""
        )

    def letter(self, pick: Pick) -> str:
        if (letter := pick.attempt.upper().strip().removeprefix("ATTEMPT").strip()) not in self._letters:
            raise ToolError("`attempt` must be one of {letters}.", letters=", ".join(self._letters))
        return letter


async def break_tie(agents: PlanAgents, round_: Round, tied: list[Result]) -> TieBroken:
    """The reviewer sees the diffs, and neither the models nor their own accounts. `tied` has the smallest first."""
    runner, in_order = agents.runner, sorted(tied, key=lambda each: each.letter)
    endpoint, submit = runner.model.for_role("reviewer").chosen, SubmitChoice([each.letter for each in in_order])
    room = min(_DIFF_TOKENS, endpoint.context_window // 3) if endpoint and endpoint.context_window else _DIFF_TOKENS
    parts = [section(Message("The task"), round_.task)]
    parts += [Message("The user added: {text}", text=note.text) for note in agents.notes]
    parts += [
        section(Message("Attempt {letter}", letter=each.letter), shorten(each.patch, room // len(tied), _CUT))
        for each in in_order
    ]
    assignment = Assignment(
        f"attempts-{round_.id}-reviewer",
        Path(__file__).with_name("reviewer.md").read_text(encoding="utf-8"),
        Registry([*read_only_tools(runner.tools), submit]),
        "reviewer",
        limits_for(runner.config, _STEPS),
        [ReadOnly(), submit],
        reads_only=True,
    )
    try:
        started = AgentStarted(name=tr("reviewer"), role="reviewer")
        ending = await runner.run_child(assignment, started, agents.openings.worker, Message.joined("\n\n", parts))
    finally:
        runner.release(assignment.agent_id)
    tie = Message(
        "{others} and {last} tied", others=", ".join(each.letter for each in in_order[:-1]), last=in_order[-1].letter
    )
    letter = submit.letter(submit.verdict) if submit.verdict else tied[0].letter
    if submit.verdict:
        why = Message("{tie}, and the reviewer picked {letter}.", tie=tie, letter=letter)
        why = Message.joined(" ", [why, one_line(submit.verdict.reason or "", 300)])
    else:
        why = Message("{tie}. The reviewer picked none, so the smallest change is first.", tie=tie)
        why = Message.joined(
            " ", [why, Message.both(one_line(str(ending.reason), 300), one_line(local(ending.reason), 300))]
        )
    return TieBroken(attempt=letter, reason=str(why), local_reason=why.translation)
