"""The command palette: every command and every action of the App, by search."""

from textual.binding import Binding

from jace.agent_core.commands.command import Outcome
from jace.agent_core.commands.dispatch import listed
from jace.agent_core.events.client import by_topic
from jace.agent_core.events.questions import Option
from jace.app.tui.app import JaceApp
from jace.app.tui.keys import BINDINGS
from jace.widgets.overlay import Overlay
from jace.widgets.picker import Picker

_ONLY_AS_KEYS = ("app.palette", "app.interrupt", "app.page_up", "app.page_down")


class CommandPalette(Overlay):
    def on_picker_picked(self, message: Picker.Picked) -> None:
        self.action_close(message.option.value)


async def show(app: JaceApp, outcome: Outcome) -> None:
    commands = {f"/{command.name}": command for command in listed(app.agent)}
    options = [
        Option(value=f"/{command.name}", label=f"/{command.name}", note=command.summary, group=topic)
        for topic, group in by_topic(commands.values()).items()
        for command in group
    ]
    options += [
        Option(value=binding.action, label=binding.description, note=app.keymap.label(binding.id), group="Actions")
        for binding in BINDINGS
        if isinstance(binding, Binding) and binding.id and binding.id not in _ONLY_AS_KEYS
    ]
    picked = await app.push_screen_wait(CommandPalette("Commands and actions", "enter run", Picker(options)))
    if picked is None:
        return
    if picked not in commands:
        app.call_later(app.run_action, picked)
    elif commands[picked].usage[:1] in ("", "["):
        app.action_command(picked)
    else:
        app.composer.insert(f"{picked} ")
