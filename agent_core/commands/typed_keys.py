"""Finds the keys typed into a command, such as `/config set api_key KEY`, so that nothing stores them."""

import re

from jace.agent_core.settings.keys import is_secret
from jace.agent_core.settings.redact import MASK, redact


def masked(line: str) -> str:
    """Without all that follows the name of a secret. It goes by the look of the line, so a misspelt one is safe too."""
    if not re.match(r"\s*/co?n", line, re.IGNORECASE):
        return redact(line) if re.match(r"\s*/save\b", line, re.IGNORECASE) else line
    for word in re.finditer(r"([^\s=]+)[\s=]+(?=\S)", line):
        if is_secret(word[1]) or word[1].lower().endswith((".key", "_key")):
            return line[: word.end()] + MASK
    return redact(line)
