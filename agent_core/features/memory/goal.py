"""Has a judge decide whether a turn met the user's goal, and has the agent go on until it does."""

import asyncio
import re
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.engine.forks import fork
from jace.agent_core.engine.loop import run_loop
from jace.agent_core.engine.run import Ending, Run
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice, Reminder
from jace.agent_core.events.features import GoalJudged, Verdict
from jace.agent_core.features.memory.files import GOAL, Files
from jace.agent_core.features.memory.settings import MemorySettings
from jace.agent_core.text import one_line
from jace.agent_core.text.language import plural, tr

_PROMPT = Path(__file__).with_name("judge.md")
_VERDICTS: dict[str, Verdict] = {
    "complete": "complete",
    "completed": "complete",
    "完成": "complete",
    "已完成": "complete",
    "continue": "continue",
    "继续": "continue",
    "blocked": "blocked",
    "受阻": "blocked",
    "阻塞": "blocked",
}
# A verdict opens a line or follows a label, and stands alone: "Complete the tests first" is none.
_VERDICT = re.compile(
    r"(?:^[^\w\n]*|\b(?:verdict|status|decision|结论)\W*[:：=]\W*)"
    rf"({'|'.join(_VERDICTS)})(?:(?<=(?-i:[A-Z]{{2}}))\b|(?=[ *`]*(?:$|[-–—:：.,;，。!(\"'])))",
    re.IGNORECASE | re.MULTILINE,
)
_JSON_REASON = re.compile(r'"(?:reason|feedback|next\w*)"\s*:\s*"((?:[^"\\]|\\.)*)"')


async def pursue(run: Run, ending: Ending, files: Files) -> Ending:
    """Continue the main agent's `run` until the judge ends it. The turn keeps an answer in any case."""
    emit, most, rounds = run.context.emit, run.context.config.table(MemorySettings).goal_rounds, 0
    while ending.status == "success":
        try:
            if not (judged := await _judge(run, files)):
                break
        except JaceError as error:
            emit(Notice(level="warning", text=tr("The goal could not be judged, and stays set. {error}", error=error)))
            break
        if judged.verdict == "complete":
            emit(Notice(text=tr("Goal complete, and cleared. {reason}", reason=judged.reason).strip()))
            break
        if judged.verdict == "blocked":
            emit(Notice(level="warning", text=tr("Goal blocked. {reason}", reason=judged.reason).strip()))
            break
        if rounds == most:
            text = tr(
                "Goal not met after the limit of {rounds} (memory.goal_rounds). A new message goes on with it. "
                "{reason}",
                rounds=plural("{n} more round", "{n} more rounds", most),
                reason=judged.reason,
            )
            emit(Notice(level="warning", text=text.strip()))
            break
        rounds += 1
        emit(
            Notice(
                text=tr(
                    "Goal not met yet: continue ({rounds} of {most}). {reason}",
                    rounds=rounds,
                    most=most,
                    reason=judged.reason,
                ).strip()
            )
        )
        emit(
            Reminder(
                topic="judge", text=f"Go on working towards the goal: {judged.goal}\nA judge says: {judged.reason}"
            )
        )
        further = await run_loop(run)
        ending = replace(further, answer=further.answer or ending.answer)
    return ending


def read_verdict(answer: str, goal: str) -> GoalJudged:
    """The verdict in the judge's answer. Raises `JaceError` unless it has exactly one."""
    found = list(_VERDICT.finditer(answer))
    if len(verdicts := {_VERDICTS[match[1].casefold()] for match in found}) != 1:
        raise JaceError("The judge gave no clear verdict: {answer}", answer=one_line(answer, 120))
    before, after = answer[: found[0].start()], answer[found[0].end() :].lstrip(" \n*`-–—:：.,;，。!\"'}")
    reason = in_json[1] if (in_json := _JSON_REASON.search(answer)) else after or before.strip('{"')
    return GoalJudged(goal=goal, verdict=verdicts.pop(), reason=one_line(reason, 1000))


async def _judge(run: Run, files: Files) -> GoalJudged | None:
    """Ask the judge. The goal is read each time, since the user may change or clear it during the turn."""
    if not (goal := await asyncio.to_thread(files.read, GOAL)):
        return None
    model, emit = run.spec.model.for_role("judge"), run.context.emit
    await model.prepare(emit)
    instruction = _PROMPT.read_text(encoding="utf-8").format(goal=goal)
    judged = read_verdict(await fork(run.history.request(), instruction, "judge", model, emit), goal)
    if await asyncio.to_thread(files.read, GOAL) != goal:
        return None
    emit(judged)
    if judged.verdict == "complete":
        await asyncio.to_thread(files.change, GOAL, lambda now: "" if now == goal else now)
    return judged
