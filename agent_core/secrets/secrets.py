"""The secrets that one agent knows of: masks them in text, and puts them back into text written from a masked copy."""

import json
import os
import re
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from jace.agent_core.errors import ToolError
from jace.agent_core.secrets import files
from jace.agent_core.secrets.files import Secret
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.debug_log import mask_in_debug_log
from jace.agent_core.settings.redact import (
    MASK,
    Span,
    is_key,
    is_secret_label,
    masked,
    merged,
    places,
    shape_clues,
    shapes,
)
from jace.agent_core.text import one_line

DIFF_HEADER = "diff --git "
_MADE_TO_BE_COMMITTED = "django-insecure-"
"""The prefix of the key that Django writes into the source of each new project."""
_REMEMBERED_TEXTS = 500
_LONGEST_NAME = 200
_PART_OF_A_WORD = 12
"""The length from which a value is masked even inside a longer word."""
_SEARCH_HIT = r"(?m)^(?:[\w@{}^~./-]+:)?([^\s:]*(?:env|secret|credential|\.vars|rc)[^\s:]*):(?:\d+:)?(.+)"


class Secrets:
    """Knows values from Jace's settings, variables and secret files, and finds others by their shape.

    A value is never forgotten, since an old one may still work. Any thread may use it.
    """

    def __init__(self, config: Config, is_allowed: Callable[[Path], bool] = lambda _: False) -> None:
        """`is_allowed` says whether a rule lets the model see a file's secrets."""
        self.masked_any = False
        self._config = config
        self._is_allowed = is_allowed
        self._keys = frozenset(filter(is_key, config.secrets))
        """Jace's own keys, which nothing unmasks."""
        self._known: frozenset[Secret] = frozenset()
        self._sources: dict[str, frozenset[Path]] = {}
        """By value, the files that hold it."""
        self._stamps: dict[Path, tuple[int, int, int]] = {}
        self._approved: set[Path] = set()
        self._finder = files.Finder()
        self._written: deque[str] = deque(maxlen=_REMEMBERED_TEXTS)
        self._labels: set[str] = set()
        self._loaded = False
        self._lock = threading.RLock()

    # Learning

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self.add_keys(config.secrets)

    def add_keys(self, keys: Iterable[str]) -> None:
        self._keys |= frozenset(filter(is_key, keys))
        mask_in_debug_log(self._keys)

    def refresh(self, folders: Iterable[Path] = (), named: Iterable[Path] = ()) -> None:
        """Read what has changed: the secret files found so far, those right inside `folders`, and those `named`."""
        config = self._config
        with self._lock:
            paths = list(self._stamps)
            if not self._loaded:
                self._loaded = True
                self._add(files.in_variables(config.origin.environ))
                paths += [*files.in_the_home(home := config.origin.user_home), *self._finder.inside(home / ".ssh")]
                paths += [config.folder("state") / kind / "credentials.json" for kind in ("mcp", "wechat")]
            for folder in {*config.project_folders, *folders}:
                paths += self._finder.inside(folder)
            for path in dict.fromkeys(paths):
                self._read(path)
            for path in named:
                self._add(files.in_file(path, any_kind=self._is_allowed(path)), path)

    def search(self, folders: Iterable[Path]) -> None:
        """Read the secret files at any depth of the project and these folders. Call it in a thread."""
        tops = {self._config.project, *folders}
        for top in (top for top in tops if tops.isdisjoint(top.parents)):
            for path in self._finder.below(top):
                with self._lock:
                    self._read(path)

    def approve(self, paths: Iterable[Path]) -> None:
        """Let the model see these files, as the user has agreed."""
        self.refresh(named=(paths := list(paths)))
        self._approved.update(paths)

    def learn(self, text: str, name: str) -> None:
        """Learn the secrets in a text that a secret file of this name has held."""
        found = files.in_text(text, name, self._config.root.parts)
        self._add({secret for secret in found if MASK not in secret.value})

    def keep_hidden(self, values: Iterable[str]) -> None:
        """Mask these values wherever they stand, as an edit takes away what showed them to be secrets."""
        self._add(set(map(Secret, values)))

    def note_written(self, text: str) -> None:
        """Stop hiding what only looks like a secret in a text that the user or the model wrote."""
        self._written.append(text)

    # Masking

    def spans(self, text: str, by_shape: bool = True) -> list[Span]:
        """Where the text has secrets that the model may not see, in order."""
        if not (found := self._find(text, by_shape)):
            return []
        shown = {value for value in {text[start:end] for start, end in found} if self._is_shown(value)}
        return merged(span for span in found if text[slice(*span)] not in shown)

    def held_in(self, text: str) -> bool:
        """Whether it has a secret that belongs in no commit, also one that the model may see."""
        values = (text[start:end] for start, end in self._find(text, by_shape=True))
        return any(value in self._sources or not value.startswith(_MADE_TO_BE_COMMITTED) for value in values)

    def mask(self, text: str, by_shape: bool = True) -> str:
        return self.masked(text, spans) if (spans := self.spans(text, by_shape)) else text

    def masked(self, text: str, spans: list[Span]) -> str:
        self.masked_any = self.masked_any or bool(spans)
        self._labels.update(label_before(text, start) for start, _ in spans[:1000])
        return masked(text, spans)

    def clues(self) -> str:
        """Patterns for ripgrep, a line each, that match every line that has a secret. They hold the known values."""
        values = {max(value.splitlines(), key=len) for value in (*self._keys, *(each.value for each in self._known))}
        literals = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in values if value)
        return "\n".join([*shape_clues(), *literals])

    def unfinished(self, text: str) -> int:
        """How many characters at the end may be the start of a known secret."""
        values = (*self._keys, *(secret.value for secret in self._known if not secret.label))
        return max((_overlap(text, value) for value in values), default=0)

    # Masks that come back

    def restore(self, new: str, old: str) -> str:
        """`new`, with the secrets of `old` in place of their masks. Raises `ToolError` where one cannot be told."""
        return restored(new, old, self.spans(old), self._stands_for_secret) if MASK in new else new

    def refuse_masks(self, text: str) -> None:
        """Raise `ToolError` if a mask in the text stands for a secret, and is not just the word."""
        for line in text.split("\n") if MASK in text else ():
            if any(self._stands_for_secret(line, start) for start, _ in places(line, MASK)):
                raise refusal(line)

    def _stands_for_secret(self, line: str, at: int) -> bool:
        label = label_before(line, at)
        # What a resumed session masked before is not known, so a plain assignment counts too.
        assigned = re.fullmatch(rf"""\W*(?:export )?[\w.-]+["']?\s*[:=]\s*["']?{re.escape(MASK)}\W*""", line)
        return label in self._labels or (bool(assigned) and is_secret_label(label, any_key=True))

    def _find(self, text: str, by_shape: bool) -> list[Span]:
        if not self._loaded:
            self.refresh()
        found = [span for key in self._keys if key in text for span in places(text, key)]
        if by_shape and not (len(text) <= _LONGEST_NAME and _is_plain_name(text)):
            self._learn_from(text)
            found += [span for span in shapes(text) if not self._was_written(text[slice(*span)])]
        return found + [span for secret in self._known if secret.value in text for span in _places(text, secret)]

    def _is_shown(self, value: str) -> bool:
        sources = () if value in self._keys else self._sources.get(value, ())
        return any(path in self._approved or self._is_allowed(path) for path in sources)

    def _was_written(self, value: str) -> bool:
        return any(value in text for text in list(self._written))

    def _learn_from(self, text: str) -> None:
        """Learn from a diff or a search of the history, which shows values that a secret file no longer has."""
        for part in text.split(DIFF_HEADER)[1:]:
            header, _, hunks = part.partition("\n")
            if files.may_hold_secrets(path := Path(header.rpartition(" ")[2].strip('"'))):
                lines = [line[1:] for line in hunks.split("\n@@", 1)[-1].split("\n") if line[:1] in ("+", "-", " ")]
                self._add_shown("\n".join(lines), path.name)
        if ":" in text and any(sign in text for sign in (".env", "secrets.", "credentials", ".vars", "rc:")):
            for hit in re.finditer(_SEARCH_HIT, text):
                if files.may_hold_secrets(path := Path(hit[1])):
                    self._add_shown(hit[2], path.name)

    def _add_shown(self, text: str, name: str) -> None:
        if re.search(r"[:=]", text):  # A lone word of an excerpt is not a file that holds only a key.
            self.learn(text, name)

    def _read(self, path: Path) -> None:
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            return
        if self._stamps.get(path) != (stamp := (status.st_mtime_ns, status.st_size, status.st_ino)):
            self._stamps[path] = stamp
            self._add(files.in_file(path), Path(os.path.realpath(path)))

    def _add(self, found: set[Secret], source: Path | None = None) -> None:
        if not found:
            return
        spellings = {secret._replace(value=value) for secret in found for value in _spellings(secret.value)}
        with self._lock:
            if source:
                self._sources |= {
                    each.value: self._sources.get(each.value, frozenset()) | {source} for each in spellings
                }
            self._known |= spellings
        mask_in_debug_log(frozenset(secret.value for secret in spellings if not secret.label))


@lru_cache(maxsize=256)
def _is_plain_name(text: str) -> bool:
    """Whether it has neither a secret's shape nor anything to learn from. A call's events repeat the same few names."""
    return not (":" in text or DIFF_HEADER in text or any(shapes(text)))


def _spellings(value: str) -> set[str]:
    """A value as it is, and as it stands in JSON and in a URL."""
    return {value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace")}


def _places(text: str, secret: Secret) -> Iterator[Span]:
    if len(secret.value) >= _PART_OF_A_WORD and not secret.label:
        return places(text, secret.value)
    before = rf"""{re.escape(secret.label)}["']?[ \t]*[:= ][ \t]*["']?""" if secret.label else r"(?<![A-Za-z0-9])"
    return (match.span(1) for match in re.finditer(rf"{before}({re.escape(secret.value)})(?![A-Za-z0-9])", text))


def _overlap(text: str, value: str) -> int:
    start = text.find(value[0], max(len(text) - len(value) + 1, 0))
    while start >= 0 and not value.startswith(text[start:]):
        start = text.find(value[0], start + 1)
    return len(text) - start if start >= 0 else 0


def label_before(text: str, at: int) -> str:
    """The last word before this place on its line, which says which secret stands there."""
    line = text[max(at - 100, 0) : at].rpartition("\n")[2].rpartition("│")[2]
    words: list[str] = re.findall(r"[^\W\d][\w-]*", line)
    return words[-1] if words else ""


def restored(new: str, old: str, spans: Sequence[Span], stands_for_secret: Callable[[str, int], bool]) -> str:
    """`new`, with each mask replaced by the secret of `old` that it stands for. `spans` are the secrets of `old`.

    Raises `ToolError` for a mask that stands for a secret, where it is unclear for which.
    """
    lines, real_lines, shown_lines = new.split("\n"), old.split("\n"), masked(old, spans).split("\n")
    origin = _origins(lines, shown_lines, real_lines)
    kept = set(origin.values())
    by_label: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for start, end in spans:
        by_label[label_before(old, start)].append((old.count("\n", 0, start), old[start:end]))
    dropped = {value for values in by_label.values() for line, value in values if line not in kept}
    changed = [number for number, line in enumerate(lines) if MASK in line and number not in origin]
    only_one = sum(lines[number].count(MASK) for number in changed) == 1

    def value_at(line: str, at: int) -> str:
        known = by_label.get(label_before(line, at), [])
        values = {value for number, value in known if number not in kept} or {value for _, value in known}
        if len(values := values or (dropped if only_one else set())) == 1:
            return next(iter(values))
        if values or dropped or stands_for_secret(line, at):
            raise refusal(line)
        return MASK

    for number in changed:
        line = lines[number]
        for start, end in reversed(list(places(line, MASK))):
            lines[number] = lines[number][:start] + value_at(line, start) + lines[number][end:]
    for number, source in origin.items():
        lines[number] = real_lines[source]
    return "\n".join(lines)


def refusal(line: str) -> ToolError:
    return ToolError(
        "Nothing was done, because {mask} in `{line}` stands for a secret that is hidden from you, and "
        "the mask would take its place. With edit_file, change the text around it and leave its line as "
        "it is. To copy or move a secret, use a command such as cp or sed, or ask the user.",
        mask=MASK,
        line=one_line(line, 100),
    )


def _origins(lines: list[str], shown: list[str], real: list[str]) -> dict[int, int]:
    """For each line with a mask that is unchanged, the number of the line that it was."""
    sources: dict[str, list[int]] = defaultdict(list)
    for number, line in enumerate(shown):
        if MASK in line:
            sources[line].append(number)
    wanted = [number for number, line in enumerate(lines) if line in sources]
    alike = {line for line, numbers in sources.items() if len({real[number] for number in numbers}) > 1}
    origin: dict[int, int] = {}
    if alike:  # Lines that look the same and hide different values are told apart by what is around them.
        for source, start, size in SequenceMatcher(
            None, shown, lines, autojunk=len(lines) > 3000
        ).get_matching_blocks():
            if any(line.strip() and line not in alike for line in lines[start : start + size]) or size == len(shown):
                origin |= {start + n: source + n for n in range(size) if lines[start + n] in sources}
    for number in (number for number in wanted if number not in origin):
        free = [source for source in sources[lines[number]] if source not in origin.values()]
        if lines[number] in alike and len({real[source] for source in free}) != 1:
            raise refusal(lines[number])
        origin[number] = (free or sources[lines[number]])[0]
    return origin
