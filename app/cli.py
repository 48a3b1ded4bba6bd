"""`jace` and `jace-tui`: from the command line to a session and a front end."""

import argparse
import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jace.agent_core.errors import JaceError, SessionBusy, SessionError, SettingsError
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import language, language_for, marked, tr, use_language
from jace.app import flags, launch

if TYPE_CHECKING:
    from collections.abc import Callable

    from jace.agent_core.events.client import State
    from jace.agent_core.protocol import SessionProtocol
    from jace.agent_core.settings.config import Config, Origin
    from jace.app.host.start import StartedHost

_SETTINGS = {
    "model": "model",
    "limits.max_steps": "max_steps",
    "limits.max_cost": "max_cost",
    "checks.required": "check",
    "attempts.count": "attempts",
    "attempts.models": "attempt_model",
    "ui.front_end": "ui",
    "commands.sandbox": "sandbox",
    "permissions.allow": "allow",
    "permissions.deny": "deny",
}
"""The settings that flags give."""


def main() -> int:
    return _main("jace")


def main_tui() -> int:
    return _main("jace-tui")


def _main(program: str) -> int:
    launch.begin()
    if sys.platform == "win32":  # There Python writes to a pipe or a file in a code page, which lacks most letters.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
    options = _options(program)
    options.for_people = _is_for_people(options)
    try:
        return _run(options)
    except JaceError as error:
        print(f"jace: {printable(error.local)}", file=sys.stderr)
        return 2 if isinstance(error, SettingsError | SessionError) and not isinstance(error, SessionBusy) else 1
    except KeyboardInterrupt:
        return 130


def _options(program: str) -> argparse.Namespace:
    """Read the command line. At a terminal, help and bad usage take a second reading, in the user's language."""
    if _at_terminal() and "--version" not in sys.argv:
        with suppress(SystemExit), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return flags.parse(program, sys.argv[1:])
        _use_saved_language()
    return flags.parse(program, sys.argv[1:])


def _use_saved_language() -> None:
    """Follow `ui.language`, for a run that otherwise needs no settings."""
    from jace.agent_core.settings.load import load

    setting = "auto"
    with suppress(JaceError, OSError):
        setting = load(
            _origin(argparse.Namespace(working_dir=None, config=None, trust=False, subcommand=True))
        ).settings.ui.language
    use_language(language_for(setting, os.environ))


def _at_terminal() -> bool:
    return bool(sys.stdout and sys.stdout.isatty())


def _is_for_people(options: argparse.Namespace) -> bool:
    """Whether a person reads the output. Scripts may read that of `-p`, of `--json` and of a pipe."""
    if options.subcommand:
        read = getattr(options.subcommand, "FOR_PEOPLE", False) or _at_terminal()
        return read and not (options.in_english or getattr(options, "json", False))
    return options.prompt is None and _at_terminal()


def _run(options: argparse.Namespace) -> int:
    _choose_language(options, "auto")
    if hasattr(options.subcommand, "run_unloaded"):
        launch.settle()
        if options.for_people and _at_terminal():
            _use_saved_language()
        return int(options.subcommand.run_unloaded(options, _origin(options)))
    if not options.subcommand and options.demo:
        from jace.app.demo.run import demo_session

        with demo_session("yes-or-ask" if options.yes else "ask") as (session, config):
            return _front_end(_usable(options.ui or "full"))(session, config)

    if options.subcommand:
        config = load_config(options)
        launch.settle()
        return int(options.subcommand.run(options, config))
    return _converse(options) if options.prompt is None else _run_once(options)


def _run_once(options: argparse.Namespace) -> int:
    config = load_config(options)

    from jace.agent_core.events.client import is_command
    from jace.agent_core.session import Session
    from jace.app.headless import read_prompt, run_headless

    prompt = read_prompt(options.prompt)
    commands = []
    if is_command(prompt):
        from jace.app.commands import terminal_commands

        commands = terminal_commands(config)
    session = Session.create(config, answers="yes" if options.yes else "no", resume=options.resume, commands=commands)
    session.preload()
    return run_headless(session, config, prompt, options.output or "text", options.json_schema or "")


def _converse(options: argparse.Namespace) -> int:
    from jace.app.host.start import start_host

    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return _converse_here(options)
    started = start_host(options)
    if _usable(options.ui or "full") == "full":
        from jace.app.tui.run import load_screen, run_tui_in_host

        load_screen()

        import msgspec

        from jace.app.host.client import early_look
        from jace.app.tui.look import Look

        if (look := msgspec.convert(early_look(started), Look)).front_end == "full":
            _choose_language(options, look.language)
            app = run_tui_in_host(started, look)
            _say_how_to_return([view.session for view in app.sessions.views if view.connected])
            return app.return_code or 0
    return _console_in_host(started, load_config(options))


def _converse_here(options: argparse.Namespace) -> int:
    config = load_config(options)

    import asyncio

    from jace.agent_core.commands.launch import serving
    from jace.agent_core.session import Session
    from jace.app.commands import terminal_commands

    with serving(config):
        session = Session.create(
            config,
            answers="yes-or-ask" if options.yes else "ask",
            resume=options.resume,
            commands=terminal_commands(config),
        )
        code = _front_end(name := _usable(config.settings.ui.front_end))(session, config)
    _say_how_to_continue(asyncio.run(session.state()), name)
    return code


def _console_in_host(started: "StartedHost", config: "Config") -> int:
    from jace.app.host.client import connect

    run = _front_end(name := _usable(config.settings.ui.front_end))
    code = run(session := connect(started), config)
    if session.last_state and not session.goes_on:
        _say_how_to_continue(session.last_state, name)
    return code


def _say_how_to_return(sessions: "list[SessionProtocol]") -> None:
    from jace.app.host.client import RemoteSession
    from jace.app.way_back import way_back

    for session in sessions:
        if isinstance(session, RemoteSession) and (state := session.last_state):
            name = f"“{one_line(state.title, 40)}”" if state.title else tr("The session")
            join = way_back(f"--resume {state.session_id}", state.status.folder)
            if session.left_frozen:
                _say(printable(session.frozen_farewell))
            elif session.goes_on:
                _say(tr("{name} goes on. Join it with: {command}", name=name, command=join))
            elif len(sessions) == 1:
                _say_how_to_continue(state, "full")
            elif state.turns:
                _say(tr("Carry on {name} with: {command}", name=name, command=join))


def _say_how_to_continue(state: "State", front_end: str) -> None:
    from jace.app.way_back import way_back

    if state.turns:
        _say(tr("Carry on with: {command}", command=way_back("--continue", state.status.folder, front_end)))


def _say(text: str) -> None:
    with suppress(OSError):  # After a hang-up there is no terminal to print to.
        print(text, flush=True)


def _usable(front_end: str) -> str:
    terminal = sys.stdin and sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return front_end if terminal else "plain"


def _front_end(name: str) -> "Callable[[SessionProtocol, Config], int]":
    if name == "plain":
        from jace.app.console.plain.run import run_plain

        launch.settle()
        return run_plain
    if name == "inline":
        from jace.app.console.inline.run import run_inline

        launch.settle()
        return run_inline
    from jace.app.tui.run import run_tui

    return run_tui


def _origin(options: argparse.Namespace) -> "Origin":
    from jace.agent_core.settings.config import Origin

    flag = vars(options).get
    given = {key: flag(name) for key, name in _SETTINGS.items()}
    given["permissions.add_dirs"] = [str(_folder(name, "--add-dir")) for name in flag("add_dir") or ()] or None
    return Origin(
        root=_folder(options.working_dir or ".", marked("The project")),
        environ=dict(os.environ),
        flags={key: value for key, value in given.items() if value is not None},
        config_file=Path(options.config).expanduser().absolute() if options.config else None,
        trust=options.trust,
        headless=bool(options.subcommand) or options.prompt is not None,
    )


def load_config(options: argparse.Namespace) -> "Config":
    from jace.agent_core.settings.debug_log import start_debug_log
    from jace.agent_core.settings.load import load

    _choose_language(options, "auto")
    config, of_locale = load(_origin(options)), language()
    _choose_language(options, config.settings.ui.language)
    if language() != of_locale:
        config = load(config.origin)  # Loading words the questions of trust, and the problems of files.
    start_debug_log(config)
    return config


def _choose_language(options: argparse.Namespace, setting: str) -> None:
    use_language(language_for(setting, os.environ) if vars(options).get("for_people") else "en")


def _folder(name: str, what: str) -> Path:
    try:
        path = Path(name).expanduser().resolve()
        if path.is_dir():
            return path
    except (OSError, RuntimeError, ValueError):
        pass
    hint = ""
    if what == "The project":
        from difflib import get_close_matches

        near = get_close_matches(name.lower(), flags.SUBCOMMANDS, 1, 0.75)
        hint = (
            " " + tr("Did you mean: jace {name}", name=near[0])
            if near
            else " " + tr("To run a prompt, use: jace -p PROMPT")
        )
    raise SettingsError("{what} must be a folder, and {name!r} is not one.{hint}", what=tr(what), name=name, hint=hint)
