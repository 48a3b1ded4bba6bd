"""Turns stored images into the parts of a request, encoding each only once."""

import base64
from collections.abc import Callable

from jace.agent_core.errors import JaceError
from jace.agent_core.events.messages import Image, Request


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

    def excuse(self, image: Image) -> str:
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
