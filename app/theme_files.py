"""Finds a theme by name: one that comes with Jace, or a TOML file in the user's folder of themes."""

import difflib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import fields, replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.state_file import newer_version
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text.language import Message, tr
from jace.themes.palette import PALETTES, Palette

if TYPE_CHECKING:
    from jace.agent_core.events.client import Places
    from jace.agent_core.settings.config import Config
    from jace.agent_core.settings.toml_file import TomlFile

VERSION = 1
_ROLES = [field.name for field in fields(Palette) if field.name not in ("name", "dark")]
_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_TERMINAL_COLOURS = ("default", *_HUES, *(f"bright_{hue}" for hue in _HUES))


def theme_files(config: "Config | Places") -> dict[str, Path]:
    paths = sorted(config.folder("themes").glob("[!.]*"))
    return {path.stem: path for path in paths if path.suffix.lower() == ".toml"}


def theme_names(config: "Config | Places") -> list[str]:
    return list(dict.fromkeys([*PALETTES, *theme_files(config)]))


def load_theme(config: "Config | Places", name: str) -> Palette:
    """Load a theme; a file wins over a built-in one. Raises `SettingsError` for a bad name or file."""
    names = theme_names(config)
    found = name if name in names else next((known for known in names if known.lower() == name.lower()), None)
    if found is None:
        raise SettingsError("There is no theme {name!r}. The themes are: {names}.", name=name, names=", ".join(names))
    path = theme_files(config).get(found)
    return _read(path) if path else PALETTES[found]


def starting_theme(config: "Config") -> tuple[Palette, str]:
    """The theme of the settings; or, since colours should keep nobody from work, the default and the reason."""
    try:
        return load_theme(config, config.settings.ui.theme), ""
    except SettingsError as error:
        return PALETTES["dark"], tr("{error} Using dark until you fix ui.theme or choose one with /theme.", error=error)


def _read(path: Path) -> Palette:
    from jace.agent_core.settings.toml_file import TomlFile

    file = TomlFile(path, read_typed(path))
    values = dict(file.values)
    if isinstance(version := values.pop("version", VERSION), int) and version > VERSION:
        raise newer_version(path, version, VERSION)
    base = values.pop("base", None)
    colours: dict[str, Any] = {role: _colour(file, role, value) for role, value in values.items()}
    ground = colours.get("background", "")
    if ground.startswith("#"):
        colours["dark"] = sum(bytes.fromhex(ground[1:])) < 3 * 128
    if base is None:
        base = path.stem if path.stem in PALETTES else "dark" if colours.get("dark", True) else "light"
    if not isinstance(base, str) or base.strip().lower() not in PALETTES:
        raise SettingsError(
            "{place}: base must be one of {names}, not {base!r}.",
            place=file.place(("base",)),
            names=", ".join(PALETTES),
            base=base,
        )
    palette = replace(PALETTES[base.strip().lower()], name=path.stem, **colours)
    if palette.text == palette.background != "default":
        raise SettingsError(
            "{path}: text and background are both {colour}. Change one of them.", path=path, colour=palette.text
        )
    return palette


def _colour(file: "TomlFile", role: str, value: object) -> str:
    if role not in _ROLES:
        near = difflib.get_close_matches(role.lower(), ["base", *_ROLES], n=1)
        fix = (
            Message("Did you mean {name}?", name=near[0])
            if near
            else Message("The keys are base, {keys}; there are no tables.", keys=", ".join(_ROLES))
        )
        raise SettingsError(
            "{place}: a theme has no key {role!r}. {fix}", place=file.place((role,)), role=role, fix=fix
        )
    text = re.sub("[ -]", "_", value.strip().lower()) if isinstance(value, str) else ""
    if re.fullmatch("#[0-9a-f]{3}", text):
        return "#" + "".join(digit * 2 for digit in text[1:])
    if re.fullmatch("#[0-9a-f]{6}", text) or text in _TERMINAL_COLOURS:
        return text
    raise SettingsError(
        '{place}: {role} is {value!r}, which is not a colour. Write "#rrggbb", or a terminal '
        'colour such as "blue", "bright_black" or "default".',
        place=file.place((role,)),
        role=role,
        value=value,
    )
