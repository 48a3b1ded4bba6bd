"""Every setting, with its default: the core's own, and the table of each feature."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

from pydantic import Field, create_model
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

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
from jace.agent_core.settings.table import Table, WhenGiven

VERSION = 1
T = TypeVar("T")
Late = Annotated[T, WhenGiven()]


def _table(kind: type[Table]) -> Any:
    return Field(default_factory=kind.model_construct)


class Settings(BaseSettings):
    """The settings of the core and the front ends."""

    model_config = SettingsConfigDict(
        frozen=True,
        case_sensitive=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        validate_default=False,
        defer_build=True,
    )

    version: int = Field(default=VERSION, ge=1, le=VERSION, description="The version of this file's format.")
    model: str = Field(
        default="", description="A table under [models], a series such as glm, platform/model, or a model id."
    )
    base_url: str = Field(
        default="", description="With `model`, a whole configuration for any OpenAI-compatible server."
    )
    api_key: str = Field(default="", repr=False, description="The key for base_url.")
    context_window: int | None = Field(
        default=None, gt=0, description="The model's window in tokens.", examples=[128_000]
    )
    wire: Wire = Field(default="auto", description="What base_url speaks: Chat Completions, Responses or Messages.")
    thinking: Effort = Field(default="auto", description="How hard models think; auto leaves it to the provider.")
    fallbacks: tuple[str, ...] = Field(default=(), description="Models to use while one fails that has no fallbacks.")

    platforms: dict[str, Late[Platform]] = Field(default_factory=dict)
    models: dict[str, Late[Model]] = Field(default_factory=dict)
    roles: Late[Roles] = _table(Roles)
    requests: Late[Requests] = _table(Requests)
    limits: Late[Limits] = _table(Limits)
    context: Late[Context] = _table(Context)
    tools: Late[Tools] = _table(Tools)
    permissions: Late[Permissions] = _table(Permissions)
    commands: Late[Commands] = _table(Commands)
    prompt: Late[Prompt] = _table(Prompt)
    ui: Late[Ui] = _table(Ui)
    console: Late[Console] = _table(Console)
    server: Late[Server] = _table(Server)
    wechat: Late[Wechat] = _table(Wechat)
    folders: Late[Folders] = _table(Folders)
    log: Late[Log] = _table(Log)

    @property
    def first_mode(self) -> str:
        return next(filter(None, (table.first_mode() for table in self._tables())), "react")

    @property
    def edits_are_undoable(self) -> bool:
        return any(table.makes_edits_undoable() for table in self._tables())

    def _tables(self) -> Iterator[Table]:
        return (value for _, value in self if isinstance(value, Table))

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Use only the argument `sources`, strongest first. None reads `os.environ`: each agent has its own."""
        return tuple(init_settings().get("sources", ()))


def _feature_tables() -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for module in feature_modules("settings"):
        for kind in vars(module).values():
            if isinstance(kind, type) and issubclass(kind, Table) and kind.__module__ == module.__name__:
                if kind.table_name in tables or kind.table_name in Settings.model_fields:
                    raise TypeError(f"{module.__name__}: there is a table [{kind.table_name}] already. Rename it.")
                tables[kind.table_name] = (Annotated[kind, WhenGiven()], _table(kind))
    return tables


AllSettings: type[Settings] = create_model("AllSettings", __base__=Settings, __module__=__name__, **_feature_tables())
