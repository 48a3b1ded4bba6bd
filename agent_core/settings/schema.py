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
    # `model_construct` spares the launch a validator for each table that nobody sets.
    roles: Roles = Field(default_factory=Roles.model_construct)
    requests: Requests = Field(default_factory=Requests.model_construct)
    limits: Limits = Field(default_factory=Limits.model_construct)
    context: Context = Field(default_factory=Context.model_construct)
    tools: Tools = Field(default_factory=Tools.model_construct)
    permissions: Permissions = Field(default_factory=Permissions.model_construct)
    commands: Commands = Field(default_factory=Commands.model_construct)
    snapshots: Snapshots = Field(default_factory=Snapshots.model_construct)
    prompt: Prompt = Field(default_factory=Prompt.model_construct)
    ui: Ui = Field(default_factory=Ui.model_construct)
    console: Console = Field(default_factory=Console.model_construct)
    sessions: Sessions = Field(default_factory=Sessions.model_construct)
    images: Images = Field(default_factory=Images.model_construct)
    plans: Plans = Field(default_factory=Plans.model_construct)
    teams: Teams = Field(default_factory=Teams.model_construct)
    search: Search = Field(default_factory=Search.model_construct)
    mcp: Mcp = Field(default_factory=Mcp.model_construct)
    web: Web = Field(default_factory=Web.model_construct)
    browser: Browser = Field(default_factory=Browser.model_construct)
    memory: Memory = Field(default_factory=Memory.model_construct)
    instructions: Instructions = Field(default_factory=Instructions.model_construct)
    skills: Skills = Field(default_factory=Skills.model_construct)
    hooks: Hooks = Field(default_factory=Hooks.model_construct)
    graph: Graph = Field(default_factory=Graph.model_construct)
    server: Server = Field(default_factory=Server.model_construct)
    background: Background = Field(default_factory=Background.model_construct)
    wechat: Wechat = Field(default_factory=Wechat.model_construct)
    folders: Folders = Field(default_factory=Folders.model_construct)
    log: Log = Field(default_factory=Log.model_construct)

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
