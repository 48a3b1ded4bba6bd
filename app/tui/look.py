"""The settings that the screen is built with, as plain data."""

from typing import TYPE_CHECKING

from msgspec import Struct

from jace.themes.palette import Palette

if TYPE_CHECKING:
    from jace.agent_core.settings.config import Config


class Look(Struct, frozen=True, kw_only=True):
    version: str
    front_end: str
    palette: Palette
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


def look_of(config: "Config") -> Look:
    from importlib.metadata import version

    from jace.app.theme_files import starting_theme

    palette, problem = starting_theme(config)
    values = vars(config.settings.ui) | vars(config.settings.prompt)
    chosen = {name: value for name, value in values.items() if name in Look.__struct_fields__}
    return Look(version=version("jace"), palette=palette, theme_problem=problem, **chosen)
