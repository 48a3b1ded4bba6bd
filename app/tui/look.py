"""The settings that the screen is built with, as plain data."""

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict

from jace.agent_core.errors import JaceError
from jace.themes.palette import Palette

if TYPE_CHECKING:
    from jace.agent_core.settings.config import Config


class Look(Struct, frozen=True, kw_only=True):
    version: str
    front_end: str
    language: str
    palette: Palette
    on_light: Palette | None = None
    """The palette for a terminal with a light background, while the user has chosen no theme."""
    theme: str
    theme_problem: str
    notify: str
    keys: dict[str, str]
    mouse: bool
    sidebar: bool
    sidebar_from: int
    status_bar: bool
    copy_on_select: bool
    typing_pause: float
    answer_delay: float
    prompt_lines: int
    fold_lines: int
    fold_characters: int
    model: str = ""
    folder: str = ""
    """Both are shown until the first session reports its own."""


def look_of(config: "Config", *, new_session: bool = False) -> Look:
    """A resumed session may have another model than the settings name, so only a new one gets it."""
    from importlib.metadata import version

    from jace.agent_core.llm.resolve import resolve
    from jace.app.theme_files import load_theme, starting_theme

    palette, problem = starting_theme(config)
    values = asdict(config.settings.ui) | asdict(config.settings.prompt)
    chosen = {name: value for name, value in values.items() if name in Look.__struct_fields__}
    if "ui.theme" not in config.sources:
        with suppress(JaceError):  # /theme says what is wrong with the user's own file of that name.
            chosen["on_light"] = load_theme(config, "light")
    if new_session:
        with suppress(JaceError):  # The session says what is wrong.
            chosen |= {"model": resolve(config).name, "folder": str(config.root)}
    return Look(version=version("jace"), palette=palette, theme_problem=problem, **chosen)
