"""The screen."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, field_validator

from jace.agent_core.settings.sections.base import Section


class Ui(Section):
    """The screen."""

    front_end: Literal["full", "inline", "plain"] = Field(
        default="full", description="full, inline (in the terminal's scrollback) or plain (no control codes)."
    )
    theme: str = Field(default="dark", description="dark, light, high-contrast, terminal, or the name of your own.")
    sidebar: bool = Field(default=True, description="Show the sidebar.")
    sidebar_from: int = Field(default=110, ge=0, description="In fewer columns than this, the sidebar folds away.")
    status_bar: bool = Field(default=True, description="Show the status bar.")
    mouse: bool = Field(default=True, description="Take the mouse. When false, the terminal selects text itself.")
    copy_on_select: bool = Field(default=True, description="Copy text as soon as it is selected with the mouse.")
    notify: Literal["desktop", "bell", "off"] = Field(
        default="desktop", description="How an unfocused Jace calls you: desktop (with the bell), bell or off."
    )
    prompt_lines: int = Field(default=8, gt=0, description="Lines that the prompt grows to before it scrolls.")
    typing_pause: float = Field(default=1, ge=0, description="Seconds without typing before a question is shown.")
    answer_delay: float = Field(default=0.3, ge=0, description="Seconds that a question shows before keys answer it.")
    keys: dict[str, str] = Field(
        default_factory=dict, description='Other keys, by the ids that /keys lists: "app.sidebar" = "f3".'
    )

    @field_validator("keys", mode="before")
    @classmethod
    def _by_id(cls, table: Any) -> Any:
        """Without quotes TOML reads `app.sidebar` as a table in a table; and several keys may come as a list."""
        if not isinstance(table, Mapping):
            return table
        flat = {}
        for name, value in table.items():
            inner = {f"{name}.{part}": keys for part, keys in value.items()} if isinstance(value, Mapping) else None
            flat.update(inner or {name: value})
        return {name: ",".join(map(str, keys)) if isinstance(keys, list) else keys for name, keys in flat.items()}
