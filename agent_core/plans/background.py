"""Retells the main conversation for the agents of a plan, which each have their own."""

from jace.agent_core.context.history import History, from_jace
from jace.agent_core.events import Attachment, UserMessage
from jace.agent_core.llm.tokens import estimate, shorten
from jace.agent_core.messages import Message

OPENING = "You are one of the agents that work on a request from the user. Any background to it is attached."
_TOLD_TO_ALL = ("date", "permissions", "cancelled")
_EARLIER_IMAGES = 4
_LEAST_TOKENS = 20


def opening(history: History, request: UserMessage | None, tokens: int) -> UserMessage:
    """The first message of every agent of a plan. It is the same for all, so they share a cached prefix.

    `request` is the newest message of `history` if that is the goal; what came with it goes along whole.
    """
    known = {from_jace(history.reminded.get(topic, "")) for topic in _TOLD_TO_ALL}
    earlier = [message for message in history.messages if message.text not in known]
    if request:
        newest = next((each for each in reversed(earlier) if each.role == "user" and not each.injected), None)
        earlier = [message for message in earlier if message is not newest]
    request = request or UserMessage(text="")
    told = _retold(earlier, tokens)
    images = [image for message in earlier if message.role == "user" for image in message.images]
    return UserMessage(
        text=OPENING,
        attachments=(Attachment(source="the conversation so far", text=told),) * bool(told) + request.attachments,
        images=(*images[-_EARLIER_IMAGES:], *request.images),
        seen=request.seen,
    )


def _retold(messages: list[Message], room: int) -> str:
    """What fits: the user's words and any summary first, then replies, then tools' results; of each the newest."""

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
