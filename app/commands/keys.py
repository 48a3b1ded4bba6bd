"""`/keys`."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report


async def keys(agent: Agent, what: str) -> Outcome:
    from jace.app.tui.keys import Keymap, catalogue

    if what.lower() not in ("", "ids"):
        raise JaceError(f"/keys takes nothing or ids, not {what!r}.")
    keymap = Keymap(agent.config.settings.ui.keys)
    rows = tuple((keymap.labels(binding), binding.description, key_id) for key_id, binding in catalogue().items())
    how = f'To rebind one, add a line such as "app.sidebar" = "f7" under [ui.keys] in {agent.config.file}.'
    text = "\n".join([how, *keymap.problems])
    report = Report(title="Keys of the full screen", text=text, columns=("Key", "Action", "Id"), rows=rows)
    return Outcome(report, action="" if what else "keys")


COMMANDS = (Command("keys", "Show the keys, or their ids for rebinding", keys, "[ids]", choices=lambda _: ("ids",)),)
