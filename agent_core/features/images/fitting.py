"""Makes an image upright, opaque, and small enough for a provider."""

import io
import warnings
import zlib
from collections.abc import Iterator

from msgspec import Struct
from PIL import Image, ImageOps, UnidentifiedImageError

from jace.agent_core.errors import JaceError
from jace.agent_core.workspace.image_formats import FORMATS

# They would be printed over the screen, and what matters of them is checked here.
warnings.filterwarnings("ignore", module=r"PIL\.")

_QUALITIES = (85, 60)
_SHRINK = 0.7


class Limits(Struct, frozen=True):
    side: int
    size: int
    types: tuple[str, ...]
    source_pixels: float


class FittedImage(Struct, frozen=True):
    data: bytes
    media_type: str
    original: tuple[int, int]
    sent: tuple[int, int]

    @property
    def dimensions(self) -> str:
        """Its size as text: `4000×3000 → 2048×1536`, or one size if it was not scaled."""
        return " → ".join(f"{width}×{height}" for width, height in dict.fromkeys((self.original, self.sent)))


def fit(data: bytes, limits: Limits) -> FittedImage:
    """Fit an image to the limits. Raises `JaceError` with a reason for the user."""
    picture, plain = _decode(data, limits.source_pixels)
    media_type, original = Image.MIME.get(picture.format or "", ""), picture.size
    if plain and media_type in limits.types and max(original) <= limits.side and len(data) <= limits.size:
        return FittedImage(data, media_type, original, original)
    photograph = picture.format in ("JPEG", "MPO")
    picture, side = _on_white(picture), min(limits.side, max(original))
    while side:
        picture.thumbnail((side, side), Image.Resampling.LANCZOS)
        for media_type, encoded in _encodings(picture, limits.types, photograph):
            if len(encoded) <= limits.size:
                return FittedImage(encoded, media_type, original, picture.size)
        side = int(side * _SHRINK)
    raise JaceError(
        "It cannot be made into {types} of {size:,} bytes.", types=" or ".join(limits.types), size=limits.size
    )


def _decode(data: bytes, most_pixels: float) -> tuple[Image.Image, bool]:
    """Decode an image's first frame, upright. Also returns whether the file could be sent as it is."""
    too_large = JaceError(
        "It unpacks to more than {n:g} megapixels (images.source_megapixels).", n=most_pixels / 1000000.0
    )
    try:
        picture = Image.open(io.BytesIO(sound := _without_bad_chunks(data)), formats=FORMATS)
        if picture.width * picture.height > most_pixels:
            raise too_large
        picture.load()
        # EXIF holds the rotation, which models ignore, and the place where a photograph was taken.
        unusual = picture.getexif() or picture.has_transparency_data or getattr(picture, "is_animated", False)
        ImageOps.exif_transpose(picture, in_place=True)
    except JaceError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise JaceError("It is not an image that Jace can read ({formats}).", formats=", ".join(FORMATS)) from None
    except Exception as error:  # pillow's decoders raise all kinds on bad data
        raise JaceError("The image is damaged: {error}.", error=error) from None
    return picture, not unusual and len(sound) == len(data) and picture.mode in ("RGB", "L")


def _without_bad_chunks(data: bytes) -> bytes:
    """The PNG without optional chunks whose checksum is wrong. Viewers skip them; Pillow refuses the file."""
    if not data.startswith(b"\x89PNG"):
        return data
    kept, at = [data[:8]], 8
    while at < len(data):
        chunk = data[at : at + 12 + int.from_bytes(data[at : at + 4])]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        at += len(chunk)
    return b"".join(kept)


def _on_white(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I;16"):
        # A plain conversion would clip nearly every 16-bit grey to white.
        picture = picture.convert("I").point(lambda value: value / 257)
    canvas = Image.new("RGB", picture.size, "white")
    if picture.has_transparency_data:
        canvas.paste(layer := picture.convert("RGBA"), mask=layer)
    else:
        canvas.paste(picture)
    return canvas


def _encodings(picture: Image.Image, types: tuple[str, ...], photograph: bool) -> Iterator[tuple[str, bytes]]:
    """The ways to encode it, the best first. PNG keeps the text of a screenshot sharp."""
    lossless: list[tuple[str, dict[str, int]]] = [("png", {})]
    lossy = [(kind, {"quality": quality}) for quality in _QUALITIES for kind in ("jpeg", "webp")]
    for kind, options in lossy + lossless if photograph else lossless + lossy:
        if f"image/{kind}" in types:
            picture.save(buffer := io.BytesIO(), kind, **options)
            yield f"image/{kind}", buffer.getvalue()
