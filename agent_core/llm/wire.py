"""What the adapters of all wire protocols share: their interface, images, and adapting to a server's refusals."""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Emit
from jace.agent_core.events.messages import Image, Reply, Request, Usage
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.settings.core_tables import WireName
from jace.agent_core.text.language import Message

UNWANTED = (
    r"not (?:\w+ )?(?:support|allow|permit|implement|available|accept)|n't support|unsupported|unknown|unrecogni[sz]ed"
    r"|unexpected|extra|invalid|cannot|disabled|false|不支持"
)
_BLIND = (
    r"(?:not support(?:ed)?|n't support|unsupported|no endpoints found|unknown variant|不支持)[^.]*(?:image|vision|图)"
    r"|(?:image|vision)\w*(?: \w+){0,3} (?:not|only) supported|not a (?:multi-?modal|vision)"
)
_BAD_IMAGES = (
    r"could not process image|image (?:exceeds|dimensions|does not match)|many-image|too many images|too much media"
)


class EncodedImages:
    def __init__(self, blobs: Callable[[str], bytes], vision: bool, bare: bool = False) -> None:
        self.vision = vision
        self._blobs = blobs
        self._bare = bare
        self._data: dict[Image, str] = {}
        self._refused: set[Image] = set()

    def load(self, request: Request) -> None:
        images = [image for message in request.messages for image in message.images] if self.vision else []
        self._data = {
            image: self._data.get(image) or self._encoded(image) for image in images if image not in self._refused
        }

    @property
    def sent(self) -> bool:
        return any(self._data.values())

    def leave_out(self) -> None:
        """Drop images after a refusal that names none: all but the newest, or the newest if it is alone."""
        sent = [image for image, data in self._data.items() if data]
        self._refused.update(sent[:-1] or sent)

    def base64(self, image: Image) -> str:
        """The image as base64, or empty if it cannot be sent."""
        return self._data.get(image, "")

    def url(self, image: Image) -> str:
        """The image as a data URL, or empty if it cannot be sent."""
        data = self.base64(image)
        return data if self._bare or not data else f"data:{image.media_type};base64,{data}"

    def why_not_sent(self, image: Image) -> str:
        if not self.vision:
            why = "is left out: this model cannot see images"
        elif image in self._refused:
            why = "is left out: the server refused the request's images"
        else:
            why = "is no longer on disk"
        return f"[Image {image.source or image.blob} {why}.]"

    def _encoded(self, image: Image) -> str:
        try:
            return base64.b64encode(self._blobs(image.blob)).decode()
        except (OSError, JaceError):
            return ""


class Reader(Protocol):
    """Builds one reply from a stream's events, or from a whole response given as a single event."""

    usage: Usage | None
    charged: float | None
    """What the provider says that the request cost, in USD."""
    served: str
    """The model that the provider says is answering, which a router chooses for each request."""

    @property
    def finished(self) -> bool: ...

    def feed(self, event: Any) -> None:
        """Read one event. Raises `Failure` if it reports one."""

    def reply(self) -> Reply:
        """The reply as far as it has come."""


class RequestFix(NamedTuple):
    """How requests to one server change from now on."""

    change: str | Message
    tell: bool = False
    """Whether to tell the user, who loses something that they asked for."""
    wire: WireName | None = None


class Wire(ABC):
    path: str

    def __init__(self, endpoint: Endpoint, blobs: Callable[[str], bytes], stream: bool) -> None:
        self.headers: dict[str, str] = {}
        """The headers that the protocol needs beside `Authorization`."""
        self.window = endpoint.context_window
        self._endpoint = endpoint
        self._series = PROVIDERS.get(endpoint.series, GENERIC)
        self._stream = stream
        self._pictures = EncodedImages(blobs, endpoint.vision is not False, self._series.images.bare)
        self._optional = self._fields()

    @abstractmethod
    def _fields(self) -> dict[str, Any]:
        """The fields that a request can do without, should the server refuse them."""

    @abstractmethod
    def encode(self, request: Request) -> bytes: ...

    @abstractmethod
    def reader(self, request: Request, emit: Emit) -> Reader: ...

    def shorten_reply(self, failure: Failure, window: int | None) -> RequestFix | None:
        """Learn from an overflow that the cap on the reply was at fault. Only a protocol that demands a cap can."""
        return None

    def adapt(self, failure: Failure) -> RequestFix | None:
        """Learn from a refusal how this server wants its requests."""
        text = failure.text.lower()
        if self._pictures.sent and re.search(_BLIND, text):
            self._pictures.vision = False
            return RequestFix(
                Message("cannot see images, so they are left out. /model switches to one that can"), tell=True
            )
        if self._pictures.sent and re.search(_BAD_IMAGES, text):
            self._pictures.leave_out()
            return RequestFix(Message("refused images of this conversation, so they are left out"), tell=True)
        if not re.search(UNWANTED, text):
            return None
        words = set(re.findall("[a-z_]+", text))
        if "include_usage" in words:
            words.add("stream_options")
        if refused := sorted(words & self._optional.keys()):
            self._optional = {name: value for name, value in self._optional.items() if name not in refused}
            if self._endpoint.effort != "auto" and re.search("think|reason|template", " ".join(refused)):
                return RequestFix(
                    Message("refused thinking = {effort}, so it thinks as it likes", effort=self._endpoint.effort),
                    tell=True,
                )
            return RequestFix(f"takes no {', '.join(refused)}")
        if self._stream and words & {"stream", "streaming"}:
            self._stream = False
            return RequestFix("cannot stream")
        return None
