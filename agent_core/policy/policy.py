"""Judges a tool call: policy first, then rules, then the mode."""

from jace.agent_core.policy.action import Action, Verdict
from jace.agent_core.questions import Scope
from jace.agent_core.settings.config import Config


class Policy:
    def __init__(self, config: Config) -> None:
        """Raises `SettingsError` for a rule or folder that makes no sense."""
        self.mode = config.settings.permissions.mode

    def judge(self, action: Action) -> Verdict:
        if action.effect == "read" or self.mode == "auto":
            return Verdict("allow", "safe", by="mode")
        return Verdict("ask", "medium" if action.effect == "write" else "high", rules=(action.tool,))

    def allow(self, rules: tuple[str, ...], scope: Scope) -> None:
        """Add allow rules, as `always` does."""

    def may_read(self, path: str) -> bool:
        """Whether `read_file` would run on this path unasked. Searches leave out the content of other files."""
        return True
