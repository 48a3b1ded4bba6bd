"""Every setting, with its default."""

from pydantic import Field
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from jace.agent_core.settings.sections.background import Background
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


class Settings(BaseSettings):
    model_config = SettingsConfigDict(frozen=True, case_sensitive=True, allow_inf_nan=False, hide_input_in_errors=True)

    version: int = Field(default=VERSION, ge=1, le=VERSION, description="The version of this file's format.")
    model: str = Field(
        default="", description="A table under [models], a series such as glm, platform/model, or a model id."
    )
    base_url: str = Field(
        default="", description="With `model`, a whole configuration for any OpenAI-compatible server."
    )
    api_key: str = Field(default="", repr=False, description="The key for base_url.")
    context_window: int | None = Field(default=None, gt=0, description="The model's window in tokens.")
    wire: Wire = Field(default="auto", description="What base_url speaks: Chat Completions or the Responses API.")
    thinking: Effort = Field(default="auto", description="How hard models think; auto leaves it to the provider.")
    fallbacks: tuple[str, ...] = Field(default=(), description="For models that list no fallbacks of their own.")

    platforms: dict[str, Platform] = Field(default_factory=dict)
    models: dict[str, Model] = Field(default_factory=dict)
    roles: Roles = Field(default_factory=Roles)
    requests: Requests = Field(default_factory=Requests)
    limits: Limits = Field(default_factory=Limits)
    context: Context = Field(default_factory=Context)
    tools: Tools = Field(default_factory=Tools)
    permissions: Permissions = Field(default_factory=Permissions)
    commands: Commands = Field(default_factory=Commands)
    snapshots: Snapshots = Field(default_factory=Snapshots)
    prompt: Prompt = Field(default_factory=Prompt)
    ui: Ui = Field(default_factory=Ui)
    console: Console = Field(default_factory=Console)
    sessions: Sessions = Field(default_factory=Sessions)
    images: Images = Field(default_factory=Images)
    plans: Plans = Field(default_factory=Plans)
    teams: Teams = Field(default_factory=Teams)
    search: Search = Field(default_factory=Search)
    mcp: Mcp = Field(default_factory=Mcp)
    web: Web = Field(default_factory=Web)
    browser: Browser = Field(default_factory=Browser)
    memory: Memory = Field(default_factory=Memory)
    instructions: Instructions = Field(default_factory=Instructions)
    skills: Skills = Field(default_factory=Skills)
    hooks: Hooks = Field(default_factory=Hooks)
    graph: Graph = Field(default_factory=Graph)
    server: Server = Field(default_factory=Server)
    background: Background = Field(default_factory=Background)
    wechat: Wechat = Field(default_factory=Wechat)
    folders: Folders = Field(default_factory=Folders)
    log: Log = Field(default_factory=Log)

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
