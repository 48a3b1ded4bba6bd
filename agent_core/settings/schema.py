"""Every setting, with its default: the core's own, and the table of each feature."""

from collections.abc import Iterator
from typing import Annotated, cast

from msgspec import Meta, defstruct, field
from msgspec.structs import astuple

from jace.agent_core.settings.core_tables import (
    Commands,
    Console,
    Context,
    Effort,
    Folders,
    Limits,
    Log,
    Model,
    Permissions,
    Platform,
    Prompt,
    Requests,
    Roles,
    Server,
    Tools,
    Ui,
    Wechat,
    Wire,
)
from jace.agent_core.settings.feature_list import feature_modules
from jace.agent_core.settings.table import Positive, Table

VERSION = 1


class Settings(Table, frozen=True):
    """The settings of the core and the front ends."""

    version: Annotated[int, Meta(ge=1, le=VERSION)] = VERSION
    """The version of this file's format."""
    model: str = ""
    """A table under [models], a series such as glm, platform/model, or a model id."""
    base_url: str = ""
    """With `model`, a whole configuration for any OpenAI-compatible server."""
    api_key: str = ""
    """The key for base_url."""
    context_window: Positive[int] | None = None
    """The model's window in tokens. Example: `128000`"""
    wire: Wire = "auto"
    """What base_url speaks: Chat Completions, Responses or Messages."""
    thinking: Effort = "auto"
    """How hard models think; auto leaves it to the provider."""
    fallbacks: tuple[str, ...] = ()
    """Models to use while one fails that has no fallbacks."""

    platforms: dict[str, Platform] = field(default_factory=dict)
    models: dict[str, Model] = field(default_factory=dict)
    roles: Roles = Roles()
    requests: Requests = Requests()
    limits: Limits = Limits()
    context: Context = Context()
    tools: Tools = Tools()
    permissions: Permissions = Permissions()
    commands: Commands = Commands()
    prompt: Prompt = Prompt()
    ui: Ui = Ui()
    console: Console = Console()
    server: Server = Server()
    wechat: Wechat = Wechat()
    folders: Folders = Folders()
    log: Log = Log()

    def first_mode(self) -> str:
        return next(filter(None, (table.first_mode() for table in self._tables())), "react")

    def makes_edits_undoable(self) -> bool:
        return any(table.makes_edits_undoable() for table in self._tables())

    def _tables(self) -> Iterator[Table]:
        return (value for value in astuple(self) if isinstance(value, Table))


def _feature_tables() -> list[tuple[str, type[Table], Table]]:
    tables: dict[str, type[Table]] = {}
    for module in feature_modules("settings"):
        for kind in vars(module).values():
            if isinstance(kind, type) and issubclass(kind, Table) and kind.__module__ == module.__name__:
                if kind.table_name in tables or kind.table_name in Settings.__struct_fields__:
                    raise TypeError(f"{module.__name__}: there is a table [{kind.table_name}] already. Rename it.")
                tables[kind.table_name] = kind
    return [(name, kind, kind()) for name, kind in tables.items()]


AllSettings = cast(
    type[Settings], defstruct("AllSettings", _feature_tables(), bases=(Settings,), module=__name__, frozen=True)
)
