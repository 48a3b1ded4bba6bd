"""Removes keys from text."""

import re
from collections.abc import Iterable

MASK = "[redacted]"
_SHORTEST = 8
# Local servers take any key, so people give `lm-studio`, `not-needed` or `YOUR_API_KEY`: words, as in ordinary text.
_PLACEHOLDER = re.compile(r"[a-z]{1,11}(?:[-_ ][a-z]{1,11}){0,3}", re.IGNORECASE)
_SHAPES = re.compile(
    r"(?<![\w-])(?:"
    r"(?:sk|nvapi|xai|gsk|glpat|xox[abp])[-_](?=[\w-]{0,200}\d)[\w-]{16,}"
    r"|(?:gh[pousr]|github_pat|hf)_[A-Za-z0-9_]{30,}"
    r"|AIza[\w-]{35}|AKIA[0-9A-Z]{16}\b"
    r"|ms-[0-9a-f]{8}-[0-9a-f-]{27}"  # ModelScope
    r"|[0-9a-f]{32}\.[A-Za-z0-9]{16}\b"  # GLM
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"  # JSON web tokens
    r")",
    re.ASCII,
)
_AFTER_A_LABEL = re.compile(
    r"(authorization[\"']?\s*[:=]\s*[\"']?(?:bearer|basic)\s+)[\w.:~+/=-]+"
    r"|(\bbearer\s+|api[-_]?key[\"']?\s*[:=]\s*[\"']?)(?=[a-z_.:~+/=-]{0,200}\d)[\w.:~+/=-]{12,}"
    r"|(://[^\s/:@]{1,200}:)[^\s/@]+(?=@)",
    re.ASCII | re.IGNORECASE,
)


def redact_known(text: str, secrets: Iterable[str]) -> str:
    """Only the exact values given, so that code which merely looks like a key stays as it is."""
    # Longest first, or a key that starts with another would keep its tail.
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST and not _PLACEHOLDER.fullmatch(secret):
            text = text.replace(secret, MASK)
    return text


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """The values given, whatever has the shape of a key, authorisation headers and passwords in URLs."""
    text = _SHAPES.sub(MASK, redact_known(text, secrets))
    return _AFTER_A_LABEL.sub(lambda match: (match[1] or match[2] or match[3]) + MASK, text)
