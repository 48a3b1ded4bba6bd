"""Turns an edit whose path is a glob into one for each file that holds its text, before hooks and the gate see it."""

import contextlib
from pathlib import Path
from threading import Event

from jace.agent_core.errors import ToolError
from jace.agent_core.text import some
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.builtin.edit_arguments import Edit
from jace.agent_core.workspace import files, notebooks
from jace.agent_core.workspace.encoding import decode
from jace.agent_core.workspace.encoding_hints import hints_for
from jace.agent_core.workspace.globs import matcher
from jace.agent_core.workspace.walk import walk

_MOST_FILES = 200


def is_glob(path: str, root: Path) -> bool:
    """Brackets alone make none, since web projects name their routes `[id]`. Nor is a file's own name one."""
    with contextlib.suppress(OSError):
        return not set(path).isdisjoint("*?{") and not (root / path).exists()
    return False


def expanded(edits: list[Edit], context: RunContext, stop: Event) -> tuple[list[Edit], str]:
    """The edits without globs, and a note on the files that a glob fits and that were not looked into."""
    search, done = _Search(context, stop), list[Edit]()
    for edit in edits:
        globbed = edit.replace_all and edit.old_string and is_glob(edit.path, context.workspace.root)
        for path in search.holding(edit) if globbed else [edit.path]:
            done.append(edit.model_copy(update={"path": path}))
            search.follow(done[-1])
    left_out = some(list(search.left_out), 5)
    return done, left_out and f"\n[Not searched, being protected, unreadable or too large: {left_out}.]"


class _Search:
    def __init__(self, context: RunContext, stop: Event) -> None:
        self._context, self._stop = context, stop
        self._earlier: dict[Path, list[Edit]] = {}
        self.left_out: dict[str, None] = {}

    def follow(self, edit: Edit) -> None:
        """A later glob must find the file as this edit leaves it."""
        self._earlier.setdefault(self._context.workspace.resolve(edit.path), []).append(edit)

    def holding(self, edit: Edit) -> list[str]:
        root = self._context.workspace.root
        if edit.expected_replacements:
            raise ToolError(f"expected_replacements counts in one file, and {edit.path} is a glob. Leave it out.")
        matches = matcher(edit.path.replace(f"{root.as_posix()}/", "./", 1))
        names = ("/".join(parts) for parts in walk(root, root, self._stop) if matches(parts))
        # A link's file is found under its own name, unless that is ignored or does not fit.
        fitting = [name for name in names if not (root / name).is_symlink()]
        # A name that starts with ~ would be taken for a home folder.
        paths = (f"./{name}" if name.startswith("~") else name for name in fitting)
        found = [path for path in paths if self._holds(path, _lf(edit.old_string))]
        if not found:
            why = f"none of its {len(fitting):,} files has {edit.old_string[:80]!r}" if fitting else "no file fits it"
            raise ToolError(f"No edit was made. The glob {edit.path} obeys .gitignore, and {why}.")
        if len(found) > _MOST_FILES:
            raise ToolError(f"{edit.path} would change {len(found):,} files, and {_MOST_FILES} is the most. Narrow it.")
        return found

    def _holds(self, name: str, sought: str) -> bool:
        context, limit = self._context, self._context.config.settings.tools.edit_bytes
        path, data = context.workspace.root / name, None
        if not self._stop.is_set() and context.policy.may_read(name):
            with contextlib.suppress(OSError, ToolError), files.open_regular(path, name) as file:
                data = file.read() if path.stat().st_size <= limit else None
        if data is None:
            # The names in a folder that may not be read are not told either.
            self.left_out[name if context.policy.may_read(str(path.parent)) else "files in denied folders"] = None
            return False
        earlier, start = self._earlier.get(path, []), sought.partition("\n")[0]
        cells = notebooks.shown(data, name, context.secrets.mask)
        # Decoding is slow. Only UTF-16 and UTF-32, which have NULs, spell ASCII in other bytes.
        if not (earlier or cells) and start.isascii() and start.encode() not in data and b"\0" not in data:
            return False
        try:
            text = (
                notebooks.only_sources(cells)[0]
                if cells
                else _lf(decode(data, name, hints_for(path, context.config))[0])
            )
        except ToolError:
            return False  # It is binary.
        for edit in earlier:
            text = text.replace(_lf(edit.old_string), _lf(edit.new_string)) if edit.old_string else edit.new_string
        return sought in text and sought in context.secrets.mask(text)


def _lf(text: str) -> str:
    return text.replace("\r\n", "\n")
