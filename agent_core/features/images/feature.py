"""Gives the model the images that a message names or that `read_file` opens."""

import asyncio
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.context.history import History
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run, Stop
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import MAIN, Event, Notice, TurnStarted, UserMessage
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Image
from jace.agent_core.features.images.settings import ImageSettings
from jace.agent_core.text import may_mention, one_line
from jace.agent_core.text.language import Message, noted, tr
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.builtin.read import ReadArguments
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace.image_formats import HEAD_BYTES, IMAGE_SUFFIXES, is_image

_PROBLEMS_SHOWN = 6
_NAMES_A_PICTURE = regex(rf"(?i)\.(?:{IMAGE_SUFFIXES})")


class _Problem(Struct, frozen=True):
    """A problem with an image, to report before the next request."""

    text: str | Message = ""
    """What to tell the user. Empty for an attached image, which is a problem only for a model without vision."""
    stops: bool = False
    """Whether it stops the turn: the message makes no sense without the image, so no money is spent on it."""


class Images(Feature):
    routine = (TurnStarted, UserMessage)

    def __init__(self) -> None:
        self._problems: list[_Problem] = []
        self._of_turn: list[Image] = []

    def apply(self, event: Event) -> None:
        if isinstance(event, TurnStarted) and event.agent_id == MAIN:
            self._of_turn, self._problems = [], []
        elif isinstance(event, UserMessage) and event.agent_id == MAIN:
            self._of_turn += event.images

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        images = list(message.images)
        if context.agent_id != MAIN:
            known = {image for earlier in history.messages for image in earlier.images}
            images += [image for image in self._of_turn if image not in known]
        if may_mention(message.text) or _NAMES_A_PICTURE.search(message.text):
            images += await self._named(message, context)
        return replace(message, images=tuple({image.blob: image for image in images}.values()))

    async def before_request(self, run: Run) -> None:
        """Warn about images. Only now is it known which model answers, and a notice shows below the message."""
        problems, self._problems, endpoint = self._problems, [], run.spec.model.endpoint
        blind = Message(
            "{name} cannot see images. Pick a model that can with /model, or leave the image out.", name=endpoint.name
        )
        problems = [problem for problem in problems if problem.text or endpoint.vision is False]
        text = Message.joined(
            "\n", list(dict.fromkeys(problem.text or blind for problem in problems))[:_PROBLEMS_SHOWN]
        )
        if any(problem.stops for problem in problems):
            raise Stop(Message("{text}\nNothing was sent to the model.", text=text))
        if text:
            run.context.emit(Notice(level="warning", text=text.local))

    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        if isinstance(call.arguments, ReadArguments) and result.display and result.binary:
            path = context.workspace.resolve(call.arguments.path)
            return await asyncio.to_thread(_viewed, path, result.display, context) or result
        return result

    async def _named(self, message: UserMessage, context: RunContext) -> list[Image]:
        from jace.agent_core.features.images.sources import fetch, wanted_in

        images: list[Image] = []
        most = context.config.table(ImageSettings).per_message
        # Only the user's own words are worth a warning. Other agents are told theirs by a model.
        problems = self._problems if context.agent_id == MAIN else []
        for wanted in await asyncio.to_thread(wanted_in, message, context):
            stops = wanted.explicit and not message.steering
            try:
                if len(images) == most:
                    raise JaceError("A message holds at most {most} (images.per_message).", most=most)
                images.append(await asyncio.to_thread(fetch, wanted, context))
                problems.append(_Problem(stops=stops))
            except (JaceError, OSError) as error:
                what = Message("The image {path}", path=one_line(wanted.path)) if wanted.path else "@clipboard"
                reason = Message("{why}.", why=Message.detail(error)) if isinstance(error, OSError) else error
                problems.append(_Problem(Message("{what} was not attached. {reason}", what=what, reason=reason), stops))
        return images


def _viewed(path: Path, display: Display, context: RunContext) -> ToolResult | None:
    """The result for an image file, or `None` if the file is not one."""
    from jace.agent_core.features.images.sources import load, store

    if not path.is_file():
        return None
    with path.open("rb") as file:
        if not is_image(file.read(HEAD_BYTES)):
            return None
    name = display.subject
    if context.endpoint and context.endpoint.vision is False:
        text = noted(
            "{name} is an image, and this model cannot see images. Say so if the task depends on it.", name=name
        )
        return ToolResult(text, replace(display, note=tr("image, which this model cannot see")))
    try:
        image, dimensions = store(load(path, context), name, context)
    except JaceError as error:
        raise ToolError("{name} cannot be shown. {error}", name=name, error=error) from None
    text = noted("{name} is an image ({dimensions}), which follows.", name=name, dimensions=dimensions)
    return ToolResult(text, replace(display, note=tr("image, {dimensions}", dimensions=dimensions)), images=(image,))
