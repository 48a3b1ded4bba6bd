"""Retells a conversation as one text of a given size, for a model that cannot be sent the whole."""

from collections.abc import Sequence

from jace.agent_core.events.messages import Message
from jace.agent_core.llm.tokens import estimate, shorten

_LEAST_TOKENS = 20


def retold(messages: Sequence[Message], room: int) -> str:
    """Retell what fits: the user's words and any summary first, then replies, then results; the newest of each."""

    def rank(index: int) -> int:
        message = messages[index]
        if message.role == "user" and not (message.injected and index):
            return 0
        return 2 if message.role == "tool" else 1

    shares = (room // 2, room // 3, room // 16)
    kept: dict[int, str] = {}
    for index in sorted(range(len(messages)), key=lambda index: (rank(index), -index)):
        if room < _LEAST_TOKENS:
            break
        message = messages[index]
        calls = [f"{call.name}({shorten(call.arguments, 40)})" for call in message.tool_calls]
        text = shorten("\n".join(filter(None, [message.text, *calls])), min(shares[rank(index)], room * 2 // 3))
        kept[index] = text if message.injected else f"<{message.role}>\n{text}\n</{message.role}>"
        room -= estimate(kept[index])
    return "\n".join(kept[index] for index in sorted(kept))
