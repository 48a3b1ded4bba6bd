"""Every setting, with its default."""

from typing import Annotated, Any

from pydantic import Field
from pydantic_core import core_schema
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from jace.agent_core.settings.sections.background import Background
from jace.agent_core.settings.sections.base import Section
from jace.agent_core.settings.sections.browser import Browser
from jace.agent_core.settings.sections.commands import Commands
from jace.agent_core.settings.sections.console import Console
from jace.agent_core.settings.sections.context import Context
from jace.agent_core.settings.sections.graph import Graph
from jace.agent_core.settings.sections.hooks import Hooks
from jace.agent_core.settings.sections.images import Images
from jace.agent_core.settings.sections.instructions import Instructions
from jace.agent_core.settings.sections.limits import Limits
from jace.agent_core.settings.sections.mcp import Mcp
from jace.agent_core.settings.sections.memory import Memory
from jace.agent_core.settings.sections.models import Effort, Model, Platform, Requests, Roles, Wire
from jace.agent_core.settings.sections.permissions import Permissions
from jace.agent_core.settings.sections.plans import Plans
from jace.agent_core.settings.sections.prompt import Prompt
from jace.agent_core.settings.sections.search import Search
from jace.agent_core.settings.sections.server import Server
from jace.agent_core.settings.sections.sessions import Sessions
from jace.agent_core.settings.sections.skills import Skills
from jace.agent_core.settings.sections.snapshots import Snapshots
from jace.agent_core.settings.sections.state import Folders, Log
from jace.agent_core.settings.sections.teams import Teams
from jace.agent_core.settings.sections.tools import Tools
from jace.agent_core.settings.sections.ui import Ui
from jace.agent_core.settings.sections.web import Web
from jace.agent_core.settings.sections.wechat import Wechat

VERSION = 1


class _WhenSet:
    """Spares the launch the building of a validator for each table that nobody sets."""

    def __get_pydantic_core_schema__(self, section: type[Section], _: object) -> core_schema.CoreSchema:
        dump = core_schema.plain_serializer_function_ser_schema(
            lambda table, info: table.model_dump(mode=info.mode), info_arg=True
        )
        return core_schema.no_info_plain_validator_function(section.model_validate, serialization=dump)


def _table(section: type[Section]) -> Any:
    field: Any = Field(default_factory=section.model_construct)
    field.metadata.append(_WhenSet())
    return field


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True, case_sensitive=True, allow_inf_nan=False, hide_input_in_errors=True, validate_default=False
    )

    version: int = Field(default=VERSION, ge=1, le=VERSION, description="The version of this file's format.")
    model: str = Field(
        default="", description="A table under [models], a series such as glm, platform/model, or a model id."
    )
    base_url: str = Field(
        default="", description="With `model`, a whole configuration for any OpenAI-compatible server."
    )
    api_key: str = Field(default="", repr=False, description="The key for base_url.")
    context_window: int | None = Field(default=None, gt=0, description="The model's window in tokens.")
    wire: Wire = Field(default="auto", description="What base_url speaks: Chat Completions, Responses or Messages.")
    thinking: Effort = Field(default="auto", description="How hard models think; auto leaves it to the provider.")
    fallbacks: tuple[str, ...] = Field(default=(), description="For models that list no fallbacks of their own.")

    platforms: dict[str, Annotated[Platform, _WhenSet()]] = Field(default_factory=dict)
    models: dict[str, Annotated[Model, _WhenSet()]] = Field(default_factory=dict)
    roles: Roles = _table(Roles)
    requests: Requests = _table(Requests)
    limits: Limits = _table(Limits)
    context: Context = _table(Context)
    tools: Tools = _table(Tools)
    permissions: Permissions = _table(Permissions)
    commands: Commands = _table(Commands)
    snapshots: Snapshots = _table(Snapshots)
    prompt: Prompt = _table(Prompt)
    ui: Ui = _table(Ui)
    console: Console = _table(Console)
    sessions: Sessions = _table(Sessions)
    images: Images = _table(Images)
    plans: Plans = _table(Plans)
    teams: Teams = _table(Teams)
    search: Search = _table(Search)
    mcp: Mcp = _table(Mcp)
    web: Web = _table(Web)
    browser: Browser = _table(Browser)
    memory: Memory = _table(Memory)
    instructions: Instructions = _table(Instructions)
    skills: Skills = _table(Skills)
    hooks: Hooks = _table(Hooks)
    graph: Graph = _table(Graph)
    server: Server = _table(Server)
    background: Background = _table(Background)
    wechat: Wechat = _table(Wechat)
    folders: Folders = _table(Folders)
    log: Log = _table(Log)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Only what `load` passes in. Agents that share a process do not share an environment."""
        return (init_settings,)
