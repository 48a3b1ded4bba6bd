"""The `[images]` table of config.toml."""

from typing import Annotated

from msgspec import Meta

from jace.agent_core.settings.table import Positive, Table


class ImageSettings(Table, frozen=True):
    """Each image is made to fit the first two limits, or its provider's if those are lower."""

    table_name = "images"

    max_side: Annotated[int, Meta(ge=16)] = 2048
    """The longest side that is sent, in pixels."""
    max_bytes: Annotated[int, Meta(ge=1000)] = 3_750_000
    """The largest file that is sent."""
    per_message: Positive[int] = 20
    """The most images in one message."""
    source_megabytes: Positive[float] = 100
    """A larger file is refused."""
    source_megapixels: Annotated[float, Meta(gt=0, le=170)] = 80
    """A larger picture is refused."""
    clipboard_timeout: Positive[float] = 5
    """Seconds that a clipboard program may take."""
    paste_days: Positive[float] = 30
    """How long the prompt history can resend a pasted image."""
