"""Reading what was typed after a command's name."""

from jace.agent_core.errors import JaceError


def first_word(text: str) -> tuple[str, str]:
    """It, and the rest as it was typed."""
    first, rest, *_ = [*text.split(maxsplit=1), "", ""]
    return first, rest


def unquoted(text: str, quotes: str = "\"'") -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in quotes else text


def on_or_off(command: str, word: str) -> bool | None:
    """`None` where nothing was typed."""
    if word.lower() not in ("", "on", "off"):
        raise JaceError(f"/{command} takes on or off, not {word!r}.")
    return word.lower() == "on" if word else None
