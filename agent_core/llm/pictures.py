"""Turns stored images into the parts of a request, encoding each only once."""

import base64
from collections.abc import Callable

from jace.agent_core.errors import JaceError
from jace.agent_core.messages import Image, Request


class Pictures:
    def __init__(self, blobs: Callable[[str], bytes], vision: bool, bare: bool = False) -> None:
        self.vision = vision
        self._blobs = blobs
        self._bare = bare
        self._urls: dict[Image, str] = {}

    def load(self, request: Request) -> None:
        images = [image for message in request.messages for image in message.images] if self.vision else []
        self._urls = {image: self._urls.get(image) or self._encoded(image) for image in images}

    @property
    def sent(self) -> bool:
        return any(self._urls.values())

    def url(self, image: Image) -> str:
        """Empty for one that cannot be sent."""
        return self._urls.get(image, "")

    def excuse(self, image: Image) -> str:
        why = "is no longer on disk" if self.vision else "is left out: this model cannot see images"
        return f"[Image {image.source or image.blob} {why}.]"

    def _encoded(self, image: Image) -> str:
        try:
            data = base64.b64encode(self._blobs(image.blob)).decode()
        except (OSError, JaceError):
            return ""
        return data if self._bare else f"data:{image.media_type};base64,{data}"
