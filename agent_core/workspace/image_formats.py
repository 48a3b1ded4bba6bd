"""Recognises image files by their first bytes, without loading pillow."""

import re

from jace.agent_core.text.regex import regex

FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "ICO")
"""The formats that pillow is allowed to open. For some others it would start a program."""

_SIGNATURES = regex(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*|.{4}ftypavi[fs]|\0\0\x01\0[^\0]\0",
    re.DOTALL,
)
IMAGE_SUFFIXES = "png|jpe?g|gif|webp|bmp|tiff?|avif|heic|ico"
HEAD_BYTES = 16


def is_image(head: bytes) -> bool:
    return _SIGNATURES.match(head) is not None
