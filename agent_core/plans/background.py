"""Retells the main conversation for the agents of a plan, which each have their own."""

from jace.agent_core.context.history import History, from_jace
from jace.agent_core.context.retelling import retold
from jace.agent_core.events import Attachment, UserMessage

OPENING = "You are one of the agents that work on a request from the user. Any background to it is attached."
_TOLD_TO_ALL = ("date", "permissions", "cancelled")
_EARLIER_IMAGES = 4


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
    told = retold(earlier, tokens)
    images = [image for message in earlier if message.role == "user" for image in message.images]
    return UserMessage(
        text=OPENING,
        attachments=(Attachment(source="the conversation so far", text=told),) * bool(told) + request.attachments,
        images=(*images[-_EARLIER_IMAGES:], *request.images),
        seen=request.seen,
    )
