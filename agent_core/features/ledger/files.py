"""What each session of a project has cost, kept apart from the sessions so that deleting one changes no total."""

import msgspec

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.ledger import Bill
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.storage.store import project_name

ByModel = dict[str, Bill]


class LedgerFiles:
    """A small file for each session, with figures only. A session is open in one process, so each has one writer."""

    def __init__(self, config: Config) -> None:
        self._project = project_name(config.root)
        self._folder = config.folder("state") / "ledger" / config.project_key

    def write(self, session_id: str, bills: ByModel) -> None:
        with StateFile(self._folder / f"{session_id}.json").edit() as page:
            page.update(project=self._project, models=msgspec.to_builtins(bills))

    def read(self) -> tuple[dict[str, ByModel], list[str]]:
        """By session id; and what is wrong with each file that had to be left out."""
        sessions, problems = {}, []
        for path in self._folder.glob("*.json"):
            file = StateFile(path)
            try:
                sessions[path.stem] = file.shaped(file.read().get("models"), ByModel)
            except SettingsError as error:
                problems.append(str(error))
        return sessions, problems
