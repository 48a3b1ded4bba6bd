"""Masks secrets in a program's output, which arrives in pieces."""

from jace.agent_core.secrets.secrets import DIFF_HEADER, Secrets

_FULL_READ = 1024
"""A piece this long was cut where a buffer ended, so the rest of its last line is on its way."""
_LONGEST_LINE = 4096
_LONGEST_KEY = 8192


class MaskedStream:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._diff_header = ""
        self._before = ""
        """Passed on already, and needed to understand what follows: the line's start, or a private key's."""
        self._held = ""

    def __call__(self, piece: str, final: bool) -> str:
        """What can be passed on now. An end that may be the start of a secret waits for the next piece."""
        before = self._diff_header + self._before
        text = before + self._held + piece
        whole = len(text)
        if not final and len(piece) >= _FULL_READ and len(text) - (line := text.rfind("\n") + 1) < _LONGEST_LINE:
            whole = line
        end = whole if final else min(whole, len(text) - self._secrets.unfinished(text))
        spans = self._secrets.spans(text[:whole])
        end = max(len(before), min([end, *(start for start, stop in spans if start < end < stop)]))
        self._held = text[end:]
        self._remember(text[len(self._diff_header) : end])
        inside = [
            (max(start - len(before), 0), stop - len(before)) for start, stop in spans if len(before) < stop <= end
        ]
        return self._secrets.masked(text[len(before) : end], inside)

    def _remember(self, passed: str) -> None:
        line = passed.rfind("\n") + 1
        if (header := passed.rfind(DIFF_HEADER, 0, line)) >= 0:
            self._diff_header = passed[header : passed.index("\n", header) + 1]
        key = passed.rfind("-----BEGIN ", -_LONGEST_KEY)
        is_open = key >= 0 and "-----END " not in passed[key:]
        self._before = passed[min(key, line) :][-_LONGEST_KEY:] if is_open else passed[line:][-200:]
