"""The `[images]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class ImageSettings(Table):
    """Each image is made to fit the first two limits, or its provider's if those are lower."""

    table_name = "images"

    max_side: int = Field(default=2048, ge=16, description="The longest side that is sent, in pixels.")
    max_bytes: int = Field(default=3_750_000, ge=1000, description="The largest file that is sent.")
    per_message: int = Field(default=20, ge=1, description="The most images in one message.")
    source_megabytes: float = Field(default=100, gt=0, description="A larger file is refused.")
    source_megapixels: float = Field(default=80, gt=0, le=170, description="A larger picture is refused.")
    clipboard_timeout: float = Field(default=5, gt=0, description="Seconds that a clipboard program may take.")
    paste_days: float = Field(default=30, gt=0, description="How long the prompt history can resend a pasted image.")
