"""The bound account and its token, and the right to use them, which one process has at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from filelock import FileLock, Timeout

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.data import Data
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile


class Binding(Data, frozen=True, kw_only=True):
    token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    user: Annotated[str, msgspec.Meta(min_length=1)]
    """Who scanned the code: the only sender whose messages are read."""
    bot: str
    gateway: str
    """Where the token was issued."""
    address: str
    """Where that gateway wants it used."""
    expired: bool = False


def folder(config: Config) -> Path:
    return config.folder("state") / "wechat"


def read_binding(config: Config) -> Binding | None:
    file = _file(config)
    return file.shaped(data, Binding) if (data := file.read()) else None


def save_binding(config: Config, binding: Binding) -> None:
    with _file(config).edit() as data:
        data.update(msgspec.to_builtins(binding))


@contextmanager
def sole_use(config: Config) -> Iterator[None]:
    """Lock the account for this process, since two pollers would each take some of the messages."""
    lock = FileLock(folder(config) / "lock")
    try:
        make_private_folder(folder(config))
        lock.acquire(blocking=False)
    except Timeout:
        raise JaceError("Another `jace wechat` is already running. Stop it first.") from None
    except OSError as error:
        raise SettingsError(f"Cannot write to {folder(config)}: {error.strerror}. Make it writable.") from None
    try:
        yield
    finally:
        lock.release()


def _file(config: Config) -> StateFile:
    # The path guard takes a file of this name for a secret, should a project hold JACE_HOME.
    return StateFile(folder(config) / "credentials.json")
