"""A config.toml: its values, and the line that each stands on."""

import re
import tomllib
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.data import too_deep
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.settings.keys import Key
from jace.agent_core.settings.schema import VERSION
from jace.agent_core.settings.state_file import newer_version
from jace.agent_core.text.language import Message, marked
from jace.agent_core.text.regex import regex

_MAY_CLOSE = regex(r"""[]}]|'{3}|"{3}""")
_FIXES = (
    (r"^\s*```", marked("Remove the ``` lines, which belong to Markdown.")),
    ("[“”‘’＝，【】［］]", marked("Use plain quotes and punctuation, not typographic or full-width ones.")),
    (r'=\s*\[?\s*"[^"]*\\', marked("Put text with backslashes in 'single quotes'.")),
    (r",\s*(#.*)?$", marked("Look for a stray comma.")),
    (r"=\s*(True|False|TRUE|FALSE)\b", marked("Write true and false in small letters.")),
    (r"=\s*[^\s\"'\[{\d]", marked('Text needs quotes, as in key = "value".')),
)


class TomlFile(Confidential, Struct, frozen=True, dict=True):
    path: Path
    text: str

    @cached_property
    def values(self) -> dict[str, Any]:
        """Parse the file. A syntax error or a newer version raises `SettingsError`."""
        try:
            if too_deep(values := tomllib.loads(self.text)):
                raise ValueError
        except tomllib.TOMLDecodeError as error:
            raise self._syntax_error(str(error)) from None
        except (RecursionError, ValueError):
            raise SettingsError(
                "{path}: a value is too long or too deeply nested. Shorten it.", path=self.path
            ) from None
        if isinstance(version := values.get("version"), int) and version > VERSION:
            raise newer_version(self.path, version, VERSION)
        return values

    def place(self, key: Key) -> str | Message:
        """The file and line of `key`. tomllib keeps no positions, so this parses each statement by itself."""
        lines = self.text.split("\n")
        header, start = "", None
        for number, line in enumerate(lines, 1):
            if (not _MAY_CLOSE.search(line)) if start else line.strip()[:1] in ("", "#"):
                continue
            start = start or number
            statement = "\n".join(lines[start - 1 : number])
            if statement.lstrip().startswith("["):
                header, statement = statement, ""
            try:
                found: Any = tomllib.loads(f"{header}\n{statement}")
            except tomllib.TOMLDecodeError:
                continue
            for name in key:
                found = found.get(name) if isinstance(found, dict) else None
            if found is not None:
                return Message("{path}, line {start}", path=self.path, start=start)
            start = None
        return str(self.path)

    def _syntax_error(self, message: str) -> SettingsError:
        lines = self.text.rstrip().split("\n")
        reason, _, position = message.rpartition(" (at ")
        number = min(int(found[0]), len(lines)) if (found := re.search(r"\d+", position)) else len(lines)
        if reason.startswith("Cannot "):
            fix = marked("A key or table may appear only once: merge the two.")
        else:
            fixes = (fix for sign, fix in _FIXES if re.search(sign, lines[number - 1]))
            fix = next(fixes, marked('Write key = "value" or [table], and close each quote and bracket.'))
        return SettingsError(
            "{path}, line {number}: not valid TOML ({reason}). {fix}",
            path=self.path,
            number=number,
            reason=Message.detail(reason),
            fix=Message(fix),
        )
