"""Whether the sandboxed mode is offered, and the user's choice of it for one project, which is kept with trust."""

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import Config, Consent
from jace.agent_core.settings.core_tables import PermissionMode
from jace.agent_core.settings.trust import Trust, consent_for, decide
from jace.agent_core.workspace.sandbox import sandbox_problem


def is_on_offer(config: Config) -> bool:
    return config.settings.permissions.offer_sandbox and not sandbox_problem(config)


def is_chosen(config: Config) -> bool:
    try:
        return Trust(config.folder("state"), config.names, config.root).allows(_consent(config))
    except SettingsError:
        return False


def keep_choice(config: Config, chosen: bool) -> None:
    """Have later starts in this project begin in the mode, or not. Raises `SettingsError` if that cannot be saved."""
    if chosen != is_chosen(config):
        decide(config, _consent(config), chosen)


def starting_mode(config: Config) -> PermissionMode:
    """The choice for the project outranks `ask` and `edits` from the user's own file, as long as the sandbox works."""
    mode = config.settings.permissions.mode
    general = mode in ("ask", "edits") and config.sources.get("permissions.mode") in (None, str(config.file))
    return "sandboxed" if general and is_chosen(config) and not sandbox_problem(config) else mode


def _consent(config: Config) -> Consent:
    return consent_for(config.project / ".jace" / "sandboxed", "The sandboxed mode", {})
