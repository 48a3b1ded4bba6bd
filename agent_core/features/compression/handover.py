"""Finds where a conversation may be cut, and writes the message that replaces all before the cut."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from jace.agent_core.context.history import History, Record, from_jace
from jace.agent_core.context.size import Thresholds, size
from jace.agent_core.events.context import Compacted, Level
from jace.agent_core.events.messages import Message
from jace.agent_core.features.compression.masking import left_after
from jace.agent_core.llm.tokens import estimate, estimate_message, shorten

_OPENING = (
    "The earlier conversation was compressed, and this stands for it. Do not redo finished work. "
    'The recall tool searches all of it ({"query":"words"}) and rereads any part ({"id":N}).'
)
_FRAME = 10
"""The tokens that the wrapper of one carried message takes."""


def cut_for(messages: Sequence[Message], recent: float) -> int:
    """Where the newest whole exchanges that fit in `recent` tokens begin. The last one is always among them."""
    cut, kept = 0, 0
    for index in range(len(messages) - 1, 0, -1):
        kept += estimate_message(messages[index])
        if cut and kept > recent:
            break
        if messages[index].role != "tool" and (cut or not messages[index].injected):
            cut = index
    return cut


def handover(record: Record, summary: str, kept: Sequence[Message], marks: Thresholds, carried: Iterable[str]) -> str:
    """The text that replaces the old messages. `marks` is in estimated tokens; features add `carried`."""
    staying = {message.seq for message in kept}
    instructions = {seq: text for seq, text in record.instructions.items() if seq not in staying}
    pinned = {seq: text for seq, text in record.pinned.items() if seq not in staying}
    small = marks.window // 30
    sections = {
        "What the user wrote, word for word": _word_for_word(instructions, marks.instructions),
        "Pinned by the user": "\n\n".join(f'<pinned id="{seq}">\n{text}\n</pinned>' for seq, text in pinned.items()),
        "Summary": summary,
        "Files changed so far": shorten(", ".join(record.changed), small),
        "Last test or command": shorten(record.last_test, small),
    }
    parts = [f"## {title}\n{text}" for title, text in sections.items() if text]
    return from_jace("\n\n".join([_OPENING, *parts, *(shorten(text, marks.window // 8) for text in carried if text)]))


def _word_for_word(instructions: dict[int, str], room: int) -> str:
    """The user's instructions that fit: the first, which is the task, then the newest. Short ones beat long ones."""
    first_then_newest = [*list(instructions)[:1], *reversed(list(instructions)[1:])]
    chosen: dict[int, str] = {}
    for fair_share in (room // 2, room):
        for seq in first_then_newest:
            if seq not in chosen and (cost := estimate(instructions[seq]) + _FRAME) <= min(room, fair_share):
                chosen[seq] = instructions[seq]
                room -= cost
    left = [seq for seq in first_then_newest if seq not in chosen]
    for seq in left[:2]:
        if (share := room // len(left[:2])) > 4 * _FRAME:
            chosen[seq] = shorten(instructions[seq], share - _FRAME, f'\n[… recall {{"id":{seq}}} has it whole]\n')
    lines = [f'<user id="{seq}">\n{chosen[seq]}\n</user>' for seq in sorted(chosen)]
    if missing := sorted(set(instructions) - set(chosen)):
        lines.append(f"{len(missing)} more did not fit. Their ids for recall: {shorten(str(missing), 60)}")
    return "\n".join(lines)


def compaction_event(
    history: History, cut: int, level: Level, summary: str, marks: Thresholds, carried: Iterable[str]
) -> Compacted:
    now, messages = size(history), history.messages
    estimated = replace(marks, instructions=int(marks.instructions / max(now.scale, 1.0)))
    text = handover(history.record, summary, messages[cut:], estimated, carried)
    freed = sum(map(estimate_message, messages[:cut])) - estimate(text)
    return Compacted(
        level=level,
        since=messages[0].seq,
        until=messages[cut].seq,
        summary=summary,
        text=text,
        before=now.used,
        after=left_after(history, freed),
    )
