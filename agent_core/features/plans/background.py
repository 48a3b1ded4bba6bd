"""What the agents of a plan are told of the main conversation, since each has its own."""

from dataclasses import dataclass

from jace.agent_core.context.history import History, from_jace
from jace.agent_core.context.retelling import retold
from jace.agent_core.events import Attachment, UserMessage

OPENING = "You are one of the agents that work on a request from the user. Any background to it is attached."
_RECALL = "recall(query) searches the rest of the conversation, with its replies and results."
_TOLD_TO_ALL = ("date", "permissions", "cancelled")
_EARLIER_IMAGES = 4
_WORKER_TOKENS = 1200


@dataclass(frozen=True)
class Openings:
    """The first messages. All workers get the same, so they share a cached prefix."""

    planner: UserMessage
    worker: UserMessage
    """For reviewers too. It has the user's words and the last answer. The planner writes what else a task needs."""


def openings(history: History, request: UserMessage | None, tokens: int) -> Openings:
    """`request` is the newest message of `history` if that is the goal; what came with it goes along whole."""
    known = {from_jace(history.reminded.get(topic, "")) for topic in _TOLD_TO_ALL}
    earlier = [message for message in history.messages if message.text not in known]
    if request:
        newest = next((each for each in reversed(earlier) if each.role == "user" and not each.injected), None)
        earlier = [message for message in earlier if message is not newest]
    goal = request or UserMessage(text="")
    images = [image for message in earlier if message.role == "user" for image in message.images]

    def opening(text: str, source: str, told: str) -> UserMessage:
        background = (Attachment(source=source, text=told),) if told else ()
        return UserMessage(
            text=text,
            attachments=background + goal.attachments,
            images=(*images[-_EARLIER_IMAGES:], *goal.images),
            seen=goal.seen,
        )

    # After a compression the first message is the summary, which holds the user's earlier words.
    said = [each for at, each in enumerate(earlier) if each.role == "user" and not (each.injected and at)]
    # A goal such as "do the second" points to the last answer.
    said += [each for each in earlier if each.role == "assistant" and not each.tool_calls][-1:]
    words = retold(said, min(tokens, _WORKER_TOKENS))
    return Openings(
        opening(OPENING, "the conversation so far", retold(earlier, tokens)),
        opening(f"{OPENING} {_RECALL}" if earlier else OPENING, "what was said before", words),
    )
