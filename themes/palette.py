"""The semantic colours of a theme, and the themes that come with Jace."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict

if TYPE_CHECKING:
    from textual.theme import Theme


class Palette(Struct, frozen=True, kw_only=True):
    """Every colour is `#rrggbb`, or one of the terminal's own by Rich's name: `default`, `blue`, `bright_black`."""

    name: str
    dark: bool
    background: str
    surface: str
    """Behind code and the user's own messages."""
    border: str
    text: str
    muted: str
    accent: str
    success: str
    warning: str
    error: str
    selection: str
    added: str
    """Behind an added line of a diff."""
    added_word: str
    removed: str
    removed_word: str
    keyword: str
    string: str
    number: str
    function: str
    type: str
    comment: str


PALETTES = {
    "dark": Palette(
        name="dark",
        dark=True,
        background="#14161b",
        surface="#1f2229",
        border="#3a404d",
        text="#d9dce3",
        muted="#8a91a0",
        accent="#7cb7ff",
        success="#84c991",
        warning="#e3b866",
        error="#f2858a",
        selection="#2a3a55",
        added="#173021",
        added_word="#225034",
        removed="#331c21",
        removed_word="#622a32",
        keyword="#c4a3f0",
        string="#a8cf94",
        number="#e8ad82",
        function="#8fc1f5",
        type="#7fcfcb",
        comment="#858c9b",
    ),
    "light": Palette(
        name="light",
        dark=False,
        background="#fcfcfa",
        surface="#f0f0ec",
        border="#c9cbcf",
        text="#24272e",
        muted="#656b76",
        accent="#1f62c4",
        success="#1e7a3c",
        warning="#8f6200",
        error="#c22f3a",
        selection="#d3e2f8",
        added="#e4f5e7",
        added_word="#b5e6c0",
        removed="#fdebec",
        removed_word="#f8c3c7",
        keyword="#7a3db8",
        string="#2c6e2f",
        number="#a04a0b",
        function="#1d5aad",
        type="#0b6f70",
        comment="#676d78",
    ),
    "high-contrast": Palette(
        name="high-contrast",
        dark=True,
        background="#000000",
        surface="#1a1a1a",
        border="#b0b0b0",
        text="#ffffff",
        muted="#d0d0d0",
        accent="#5fd7ff",
        success="#5fff87",
        warning="#ffe14d",
        error="#ff9d9d",
        selection="#00336b",
        added="#00300f",
        added_word="#00451c",
        removed="#330006",
        removed_word="#6b0010",
        keyword="#f0b8ff",
        string="#b8ff9e",
        number="#ffc88f",
        function="#9edcff",
        type="#7ffff0",
        comment="#c8c8c8",
    ),
    "terminal": Palette(
        name="terminal",
        dark=True,
        background="default",
        surface="default",
        border="bright_black",
        text="default",
        muted="bright_black",
        accent="cyan",
        success="green",
        warning="yellow",
        error="red",
        selection="blue",
        added="default",
        added_word="default",
        removed="default",
        removed_word="default",
        keyword="magenta",
        string="green",
        number="yellow",
        function="blue",
        type="cyan",
        comment="bright_black",
    ),
}


def textual_theme(palette: Palette) -> "Theme":
    """The theme `jace-<name>`, so that stock widgets match the transcript."""
    # The inline front end uses palettes too, and should not pay for Textual.
    from textual.theme import Theme

    colours = {role: str(value) for role, value in asdict(palette).items() if role not in ("name", "dark")}
    css = {role: value if value.startswith("#") else f"ansi_{value}" for role, value in colours.items()}
    ground, text, accent = css["background"], css["text"], css["accent"]
    native = any(value.startswith("ansi_") for value in css.values())
    return Theme(
        name=f"jace-{palette.name}",
        dark=palette.dark,
        ansi=native,
        primary=accent,
        secondary=accent,
        accent=accent,
        foreground=text,
        background=ground,
        surface=css["surface"],
        panel=css["surface"],
        success=css["success"],
        warning=css["warning"],
        error=css["error"],
        variables={
            "background": ground,
            "foreground": text,
            "surface": css["surface"],
            "ansi-background": ground,
            "ansi-foreground": text,
            "text-muted": css["muted"],
            "border": accent,
            "border-blurred": css["border"],
            "input-cursor-background": ground,
            "input-cursor-foreground": text,
            "input-cursor-text-style": "reverse",
            "input-selection-background": css["selection"],
            "screen-selection-background": css["selection"],
            "scrollbar": css["border"],
            "scrollbar-hover": css["muted"],
            "scrollbar-active": accent,
            "scrollbar-background": ground,
            "scrollbar-background-hover": ground,
            "scrollbar-background-active": ground,
        },
    )
