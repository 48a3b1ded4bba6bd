"""What the adapters of all wire protocols share: their interface, and adapting to a server's refusals."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from jace.agent_core.events import Emit
from jace.agent_core.events.messages import Reply, Request, Usage
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.pictures import EncodedImages
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.settings.core_tables import WireName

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


class Reader(Protocol):
    """Builds one reply from a stream's events, or from a whole response given as a single event."""

    usage: Usage | None
    charged: float | None
    """What the provider says that the request cost, in USD."""

    @property
    def finished(self) -> bool: ...

    def feed(self, event: Any) -> None:
        """Raises `Failure` for an event that reports one."""

    def reply(self) -> Reply:
        """What has come so far."""


class RequestFix(NamedTuple):
    """How requests to one server change from now on."""

    change: str
    tell: bool = False
    """Whether to tell the user, who loses something that they asked for."""
    wire: WireName | None = None


class Wire(ABC):
    path: str

    def __init__(self, endpoint: Endpoint, blobs: Callable[[str], bytes], stream: bool) -> None:
        self.headers: dict[str, str] = {}
        """Those that the protocol needs beside `Authorization`."""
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
            return RequestFix("cannot see images, so they are left out. /model switches to one that can", tell=True)
        if self._pictures.sent and re.search(_BAD_IMAGES, text):
            self._pictures.leave_out()
            return RequestFix("refused images of this conversation, so they are left out", tell=True)
        if not re.search(UNWANTED, text):
            return None
        words = set(re.findall("[a-z_]+", text))
        if "include_usage" in words:
            words.add("stream_options")
        if refused := sorted(words & self._optional.keys()):
            self._optional = {name: value for name, value in self._optional.items() if name not in refused}
            if self._endpoint.effort != "auto" and re.search("think|reason|template", " ".join(refused)):
                return RequestFix(f"refused thinking = {self._endpoint.effort}, so it thinks as it likes", tell=True)
            return RequestFix(f"takes no {', '.join(refused)}")
        if self._stream and words & {"stream", "streaming"}:
            self._stream = False
            return RequestFix("cannot stream")
        return None
