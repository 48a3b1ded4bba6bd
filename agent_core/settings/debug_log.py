"""The debug log: rotating, redacted, and shared by every Jace that is running."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.atomic import locked, make_private_folder, private_opener
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Log
from jace.agent_core.settings.redact import redact
from jace.agent_core.text import printable


def start_debug_log(config: Config) -> Path:
    """Send the `jace` logger to the file that is returned. Call it again when the settings change."""
    logger = logging.getLogger("jace")
    earlier = [handler for handler in logger.handlers if isinstance(handler, _SharedFile)]
    path, log = config.folder("logs") / "debug.log", config.settings.log
    logger.addHandler(_SharedFile(path, log, config.secrets.union(*(handler.secrets for handler in earlier))))
    for handler in earlier:
        logger.removeHandler(handler)
        handler.close()
    logger.setLevel(logging.CRITICAL + 1 if log.level == "off" else log.level.upper())
    # A library may give the root logger a handler that prints, unredacted, over the screen.
    logger.propagate = False
    return path


def mask_in_debug_log(secrets: frozenset[str]) -> None:
    for handler in logging.getLogger("jace").handlers:
        if isinstance(handler, _SharedFile):
            handler.secrets |= secrets


class _SharedFile(logging.Handler):
    """A handler that opens the file for each record, since another process may have rotated it."""

    def __init__(self, path: Path, log: Log, secrets: frozenset[str]) -> None:
        super().__init__()
        self.path, self.log, self.secrets = path, log, secrets
        self.started = False
        self.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        if self.log.level == "off":
            return
        try:
            text = self.format(record)
        except Exception:
            text = f"{record.pathname}:{record.lineno}: cannot format {record.msg!r}"
        with suppress(OSError, SettingsError):
            make_private_folder(self.path.parent)
            if not self.started:
                self.started = True
                self._forget_old()
            if self._is_full():
                self._rotate()
            with open(self.path, "ab", buffering=0, opener=private_opener) as file:
                file.write(f"{redact(printable(text), self.secrets)}\n".encode())

    def _is_full(self) -> bool:
        try:
            return self.path.stat().st_size >= self.log.megabytes * 1e6
        except FileNotFoundError:
            return False

    def _rotate(self) -> None:
        with locked(self.path):
            if not self._is_full():
                return
            for number, older in sorted(self._rotated().items(), reverse=True):
                older.replace(f"{self.path}.{number + 1}")
            self.path.replace(f"{self.path}.1")
            self._forget_old()

    def _rotated(self) -> dict[int, Path]:
        files = self.path.parent.glob(f"{self.path.name}.*")
        return {int(file.suffix[1:]): file for file in files if file.suffix[1:].isdecimal()}

    def _forget_old(self) -> None:
        oldest = time.time() - self.log.keep_days * 86_400
        for number, file in {0: self.path, **self._rotated()}.items():
            with suppress(FileNotFoundError):
                if number > self.log.keep_files or file.stat().st_mtime < oldest:
                    file.unlink()
