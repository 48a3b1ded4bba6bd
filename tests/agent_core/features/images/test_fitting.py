"""What an image is turned into before it is sent."""

import io
import random
import struct
import zlib

import pytest
from msgspec.structs import replace
from PIL import Image

from jace.agent_core.errors import JaceError
from jace.agent_core.features.images.fitting import Limits, fit
from jace.agent_core.workspace.image_formats import FORMATS, is_image
from support.pictures import encoded, picture

LIMITS = Limits(side=200, size=100_000, types=("image/png", "image/jpeg"), source_pixels=80e6)


def fitted(data, **limits):
    result = fit(data, replace(LIMITS, **limits))
    image = Image.open(io.BytesIO(result.data))
    assert Image.MIME[image.format] == result.media_type
    return image


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_one_that_fits_keeps_its_bytes(kind):
    assert fit(picture(kind=kind), LIMITS).data == picture(kind=kind)


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_is_recognised_and_becomes_one_that_the_provider_takes(kind):
    data = picture(size=(32, 32), kind=kind)
    image = fitted(data, types=("image/jpeg",))
    assert is_image(data)
    assert image.format == "JPEG"
    assert image.getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=12)


def test_it_is_scaled_in_proportion_and_compressed_until_it_fits():
    noise = encoded(Image.frombytes("RGB", (600, 300), random.Random(1).randbytes(540_000)))
    assert fitted(noise).size == (200, 100)
    assert fitted(picture(size=(3000, 2))).size == (200, 1)
    for types in (("image/png",), LIMITS.types):
        assert len(fit(noise, replace(LIMITS, size=2000, types=types)).data) <= 2000


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "options"),
    [
        ("RGBA", (0, 0, 0, 0), "PNG", {}),
        ("RGBA", (0, 0, 0, 0), "WEBP", {"lossless": True}),
        ("LA", (0, 0), "PNG", {}),
        ("P", 0, "PNG", {"transparency": 0}),
        ("P", 0, "GIF", {"transparency": 0}),
        ("L", 0, "PNG", {"transparency": 0}),
        ("RGB", (0, 0, 0), "PNG", {"transparency": (0, 0, 0)}),
    ],
)
def test_transparency_is_put_on_white(mode, colour, kind, options):
    assert fitted(encoded(Image.new(mode, (8, 8), colour), kind, **options)).getpixel((1, 1)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("mode", "colour", "kind"),
    [
        ("RGBA", (0, 0, 0, 127), "PNG"),
        ("I;16", 32_896, "PNG"),
        ("I;16B", 32_896, "TIFF"),
        ("CMYK", (0, 0, 0, 127), "JPEG"),
    ],
)
def test_a_middle_grey_stays_one(mode, colour, kind):
    assert fitted(encoded(Image.new(mode, (8, 8), colour), kind)).getpixel((1, 1)) == pytest.approx((128,) * 3, abs=3)


def test_a_photograph_is_turned_upright_and_loses_its_exif():
    image, exif = Image.new("RGB", (40, 20), "blue"), Image.Exif()
    image.paste("red", (0, 0, 20, 20))
    exif[0x0112], exif[0x010F] = 6, "Camera"
    upright = fitted(encoded(image, "JPEG", exif=exif))
    assert (upright.size, dict(upright.getexif())) == ((20, 40), {})
    assert upright.getpixel((10, 5))[0] > 200


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_an_animation_gives_its_first_frame(kind):
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    image = fitted(encoded(red, kind, save_all=True, append_images=[blue]))
    assert image.n_frames == 1
    assert image.getpixel((1, 1))[0] > 200


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_a_bomb_is_refused_before_it_is_unpacked(side):
    small = picture()
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(JaceError, match="more than 80 megapixels"):
        fit(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:], LIMITS)


@pytest.mark.parametrize("data", [b"", b"<svg/>", b"%!PS-Adobe-3.0 EPSF-3.0\n", picture()[:60]])
def test_what_is_not_a_whole_image_is_refused(data):
    with pytest.raises(JaceError, match=r"not an image|damaged"):
        fit(data, LIMITS)
