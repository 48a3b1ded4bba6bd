"""The slash commands that concern the terminal, and so run in the front end: keys, layout, colours and clipboard."""

import os
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from jace.agent_core.commands.command import Outcome, on_or_off
from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import CommandInfo, Places
from jace.agent_core.events.display import Report
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.text.language import marked, tr
from jace.app.theme_files import load_theme, theme_files, theme_names

if TYPE_CHECKING:
    from jace.agent_core.session import ClientCommand
    from jace.agent_core.settings.config import Config

_SWITCHES = (
    ("sidebar", "sidebar", marked("Show or hide the sidebar")),
    ("statusbar", "status_bar", marked("Show or hide the status bar")),
    ("mouse", "mouse", marked("Take the mouse, or release it to the terminal")),
)
_SESSIONS = {
    "new": marked("Start another session beside this one"),
    "close": marked("End this session, and keep the others"),
}


def terminal_commands(config: "Config") -> "list[ClientCommand]":
    """The `commands` to open a session with."""
    from jace.agent_core.session import ClientCommand

    copy_summary = marked("Copy the last answer, an earlier one, the last code block or the session")
    return [
        ClientCommand(
            CommandInfo(
                name="keys", summary=marked("Show the keys, or their ids for rebinding"), usage="[ids]", topic="Basics"
            ),
            _keys,
            lambda: ("ids",),
        ),
        ClientCommand(
            CommandInfo(name="copy", summary=copy_summary, usage="[N|code|all]", topic="Basics"),
            _copy,
            lambda: ("code", "all"),
        ),
        ClientCommand(
            CommandInfo(
                name="theme", summary=marked("Preview and choose the colours"), usage="[NAME]", topic="Settings"
            ),
            _theme,
            partial(theme_names, config),
        ),
        *(
            ClientCommand(CommandInfo(name=name, summary=summary, topic="Sessions"), partial(_on_screen, name), tuple)
            for name, summary in _SESSIONS.items()
        ),
        *(
            ClientCommand(
                CommandInfo(name=name, summary=summary, usage="[on|off]", topic="Settings"),
                partial(_switch, name, setting),
                lambda: ("on", "off"),
            )
            for name, setting, summary in _SWITCHES
        ),
    ]


async def run_terminal_command(session: SessionProtocol, name: str, text: str) -> Outcome:
    """Run one of them by its name, as a host asks of the client that typed it."""
    switches = {name: partial(_switch, name, setting) for name, setting, _ in _SWITCHES}
    runs: dict[str, Callable[[SessionProtocol, str], Awaitable[Outcome]]]
    runs = {"keys": _keys, "copy": _copy, "theme": _theme, **switches}
    runs |= {name: partial(_on_screen, name) for name in _SESSIONS}
    return await runs[name](session, text)


async def _ui_setting(session: SessionProtocol, name: str) -> Any:
    return (await session.query("settings", dict[str, Any], table="ui"))[name]


async def _on_screen(name: str, _: SessionProtocol, text: str) -> Outcome:
    if text:
        raise JaceError("/{name} takes no arguments.", name=name)
    text = tr("Only the full screen holds several sessions. Here, /session new starts one in place of this.")
    return Outcome(Report(text=text), action=name)


async def _keys(session: SessionProtocol, what: str) -> Outcome:
    from jace.app.tui.keys import Keymap, catalogue

    if what.lower() not in ("", "ids"):
        raise JaceError("/keys takes nothing or ids, not {what!r}.", what=what)
    keymap = Keymap(await _ui_setting(session, "keys"))
    rows = tuple((keymap.labels(binding), tr(binding.description), key_id) for key_id, binding in catalogue().items())
    file = (await session.query("places", Places)).file
    how = tr('To rebind one, add a line such as "app.sidebar" = "f7" under [ui.keys] in {file}.', file=file)
    text = "\n".join([how, *keymap.problems])
    report = Report(title=tr("Keys of the full screen"), text=text, columns=(tr("Key"), tr("Action"), "Id"), rows=rows)
    return Outcome(report, action="" if what else "keys")


async def _copy(session: SessionProtocol, what: str) -> Outcome:
    from jace.widgets.clipboard import copy, write_osc52

    text = await session.query("text_to_copy", str, what=what.lower() or "1")
    takes_codes = await _ui_setting(session, "front_end") != "plain" and os.environ.get("TERM") != "dumb"
    at_terminal = sys.__stderr__ is not None and sys.__stderr__.isatty()
    outcome = await copy(text, write_osc52 if takes_codes and at_terminal else None)
    return Outcome(Report(text=outcome.message, failed=not outcome.sent))


async def _theme(session: SessionProtocol, name: str) -> Outcome:
    places = await session.query("places", Places)
    if name:
        name = load_theme(places, name).name
        caveat = await session.query("prefer", str, name="theme", value=name)
        return Outcome(
            Report(text=tr("The theme is {name}. {caveat}", name=name, caveat=caveat).strip()),
            action="theme",
            data=name,
        )
    files, current = theme_files(places), await _ui_setting(session, "theme")
    rows = tuple(
        ("●" if known == current else "", known, str(files.get(known, tr("built in")))) for known in theme_names(places)
    )
    text = tr("/theme NAME switches. Your own go in {folder}.", folder=places.folder("themes"))
    return Outcome(Report(title=tr("Themes"), text=text, rows=rows), action="theme")


async def _switch(name: str, setting: str, session: SessionProtocol, state: str) -> Outcome:
    """Switch a part of the screen. With no state, the full screen flips it, and others only say how it is set."""
    wanted = on_or_off(name, state)
    caveat = "" if wanted is None else await session.query("prefer", str, name=setting, value=wanted)
    now = tr("on") if await _ui_setting(session, setting) else tr("off")
    report = Report(text=tr("ui.{setting} is {state}. {caveat}", setting=setting, state=now, caveat=caveat).strip())
    return Outcome(report, action="layout", data=(setting, wanted, caveat))
