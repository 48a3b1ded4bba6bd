"""What the user has sent in a project, kept across restarts and shared by every Jace that runs there."""

from itertools import accumulate
from typing import Any

from jace.agent_core.errors import SettingsError
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text.language import Message


class PromptHistory:
    """The saved prompts. It never raises: with an unusable file, it goes on in memory and sets `problem`."""

    def __init__(self, config: Config) -> None:
        self.problem = ""
        self._config = config
        self._file = StateFile(config.folder("state") / "history" / f"{config.project_key}.json")
        self._unsaved: list[str] = []

    def load(self) -> list[str]:
        """The prompts, oldest first, each text once."""
        saved = []
        try:
            saved = self._prompts(self._file.read())
        except SettingsError as error:
            self.problem = error.local
        return [text for text in saved if text not in self._unsaved] + self._unsaved

    def add(self, text: str) -> None:
        """Save a prompt. A command that holds a key is left out: masked, it would set a wrong one when recalled."""
        from jace.agent_core.commands.dispatch import masked

        if masked(text) != text:
            return
        if text.strip() and not self._save(Secrets(self._config).mask(text, by_shape=False)):
            self._unsaved = [*(old for old in self._unsaved if old != text), text]

    def _save(self, text: str) -> bool:
        settings = self._config.settings.prompt
        if not settings.history_entries or len(text) > settings.history_characters:
            return False
        try:
            with self._file.edit() as data:
                newest = [text, *(old for old in reversed(self._prompts(data)) if old != text)]
                fitting = sum(total <= settings.history_characters for total in accumulate(map(len, newest)))
                data["project"] = str(self._config.root)
                data["prompts"] = newest[: min(fitting, settings.history_entries)][::-1]
        except SettingsError as error:
            self.problem = error.local
            return False
        return True

    def _prompts(self, data: dict[str, Any]) -> list[str]:
        prompts = data.get("prompts", [])
        if not isinstance(prompts, list) or not all(isinstance(text, str) for text in prompts):
            raise self._file.damaged(Message('"prompts" is not a list of texts'))
        return prompts
