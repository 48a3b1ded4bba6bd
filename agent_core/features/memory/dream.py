"""Has a model propose a new MEMORY.md from the records of recent work."""

import asyncio
import re
from pathlib import Path

from jace.agent_core.engine.forks import fork
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.messages import Request
from jace.agent_core.features.memory.briefing import Briefing, fitted, labelled
from jace.agent_core.features.memory.files import MEMORY
from jace.agent_core.text import printable

_PROMPT = Path(__file__).with_name("dream.md")
_PROGRESS_FILES = 30
_RECORD_TOKENS = 16_000


async def propose(runner: Runner, memory: str) -> str:
    """The new text, which may be the old. Raises `JaceError` with nothing to go by, or if the model fails."""
    briefing, emit = Briefing(runner.config, None), runner.bus.publish
    records = await asyncio.to_thread(briefing.work, _PROGRESS_FILES, closed_too=True)
    for problem in briefing.problems:
        emit(Notice(level="warning", text=problem))
    if not records:
        raise JaceError("There is nothing to dream about yet: this project has no checkpoint, notes or progress.")
    model = runner.model.for_role("summariser")
    await model.prepare(emit)
    window = model.endpoint.context_window
    # MEMORY.md goes whole, or the model would drop what it did not see.
    material = labelled({MEMORY: memory} | fitted(records, min(_RECORD_TOKENS, window // 3) if window else 4000))
    material = runner.secrets.mask(material)
    prefix = Request(system=_PROMPT.read_text(encoding="utf-8"), tools=(), messages=())
    answer = printable(await fork(prefix, material, "dream", model, emit))
    if re.fullmatch(r"(?i)\W*no changes?\W*", answer):
        return memory
    wrapped = re.fullmatch(r"(?s)(?:[^\n]*:\s*)?(`{3,})(?:markdown|md)?\n(.*)\n\1|<file[^\n]*>\n(.*)\n</file>", answer)
    return runner.secrets.restore((wrapped[2] or wrapped[3] or "") if wrapped else answer, memory).strip()
