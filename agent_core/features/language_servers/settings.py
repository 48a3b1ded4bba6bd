"""The `[language_servers]` table of config.toml."""

from jace.agent_core.settings.table import Table


class LanguageServerSettings(Table, frozen=True):
    """The language servers that find new errors after an edit."""

    table_name = "language_servers"

    enabled: bool = True
    """Ask once for each project whether they may run, and use them."""
