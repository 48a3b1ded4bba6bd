"""The semantic colours of a theme, and the Textual theme made from them."""

from dataclasses import dataclass

from textual.theme import Theme


@dataclass(frozen=True, kw_only=True)
class Palette:
    """Every colour is `#rrggbb`."""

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
        surface="#1e2129",
        border="#3a404d",
        text="#d9dce3",
        muted="#8a91a0",
        accent="#7cb7ff",
        success="#84c991",
        warning="#e3b866",
        error="#f2858a",
        selection="#2a3a55",
        added="#172b21",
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
}


def textual_theme(palette: Palette) -> Theme:
    """The theme `jace-<name>`, so that stock widgets match the transcript."""
    return Theme(
        name=f"jace-{palette.name}",
        dark=palette.dark,
        primary=palette.accent,
        secondary=palette.accent,
        accent=palette.accent,
        foreground=palette.text,
        background=palette.background,
        surface=palette.surface,
        panel=palette.surface,
        success=palette.success,
        warning=palette.warning,
        error=palette.error,
        variables={
            "text-muted": palette.muted,
            "border": palette.accent,
            "border-blurred": palette.border,
            "input-selection-background": palette.selection,
            "screen-selection-background": palette.selection,
            "scrollbar": palette.border,
            "scrollbar-hover": palette.muted,
            "scrollbar-active": palette.accent,
            "scrollbar-background": palette.background,
            "scrollbar-background-hover": palette.background,
            "scrollbar-background-active": palette.background,
        },
    )
