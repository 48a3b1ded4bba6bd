"""`jace doctor`: checks the settings, the model and the machine, and prints the features' findings too."""

import argparse
import asyncio
import codecs
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path

from msgspec.structs import astuple, replace
from rich.cells import cell_len, set_cell_size

from jace.agent_core.commands.launch import Finding, feature_findings
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.messages import Message, Request, ToolSchema
from jace.agent_core.llm import platforms
from jace.agent_core.llm.addresses import host_of, is_loopback
from jace.agent_core.llm.client import ModelClient
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.reply_filter import ReplyFilter
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.load import load
from jace.agent_core.settings.redact import redact
from jace.agent_core.text import language, local_duration, one_line, printable, tokens
from jace.agent_core.text.language import language_for, local, marked, plural, tr, tr_as, use_language
from jace.agent_core.workspace.programs import find_program, own_command
from jace.agent_core.workspace.search import find_ripgrep
from jace.app.theme_files import starting_theme
from jace.widgets.render.lines import text_of, wrap_text

FOR_PEOPLE = True
_KEYS = marked("API keys")
_STATES = {"warn": marked("warn"), "fail": marked("FAIL"), "skip": marked("skip")}


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", metavar="NAME", help=tr("try this model in place of the configured one"))
    add(
        "--timeout",
        type=seconds,
        default=60,
        metavar="SECONDS",
        help=tr("for the model, and for servers (default: 60)"),
    )


def seconds(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def run_unloaded(options: argparse.Namespace, origin: Origin) -> int:
    return asyncio.run(_examine(origin, options.timeout))


async def _examine(origin: Origin, timeout: float) -> int:
    config: Config | SettingsError
    try:
        config = load(origin)
        use_language(language_for(config.settings.ui.language, origin.environ))
    except SettingsError as error:
        config = error
    states = []
    async for finding in _findings(origin, config, timeout):
        states.append(finding.state)
        _show(finding, config.secrets if isinstance(config, Config) else frozenset())
    failures, warnings = states.count("fail"), states.count("warn")
    verdict = plural("{n} check failed.", "{n} checks failed.", failures) if failures else tr("Jace is ready.")
    print(
        "\n" + plural("{verdict} {n} warning.", "{verdict} {n} warnings.", warnings, verdict=verdict)
        if warnings
        else f"\n{verdict}"
    )
    return 1 if failures else 0


async def _findings(origin: Origin, config: Config | SettingsError, timeout: float) -> AsyncIterator[Finding]:
    if isinstance(config, SettingsError):
        yield Finding("fail", marked("settings"), config.local)
        for topic in (_KEYS, marked("model"), "MCP"):
            yield Finding("skip", topic, tr("Fix the settings first."))
    else:
        for finding in settings(config):
            yield finding
        window = None
        async for finding in model(config, timeout):
            window = finding.window or window
            yield finding
        async for finding in feature_findings(config, timeout, window):
            yield finding
    for check in (git, ripgrep, terminal):
        yield check(origin.environ)


def _show(finding: Finding, secrets: frozenset[str]) -> None:
    state = tr_as("health", "ok") if finding.state == "ok" else tr(_STATES[finding.state])
    head = set_cell_size(state, 6) + set_cell_size(tr(finding.topic), 10)
    told = tr("{text}\nFix: {fix}", text=finding.text, fix=finding.fix) if finding.fix else finding.text
    lines = printable(redact(told, secrets)).splitlines()
    if sys.stdout.isatty():
        room = max(20, shutil.get_terminal_size().columns - cell_len(head) - 1)

        lines = [part for line in lines for part in _wrapped(line, room)]
    text = head + f"\n{' ' * cell_len(head)}".join(lines)
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)


def _wrapped(line: str, room: int) -> list[str]:
    """The line in rows. A long path stays whole, but Chinese has no spaces to break at."""
    if cell_len(line) == len(line):
        return textwrap.wrap(line, room, break_long_words=False, break_on_hyphens=False)
    return [text_of(row) for row in wrap_text(line, room, None)]


def settings(config: Config) -> Iterator[Finding]:
    found = config.file.is_file()
    yield Finding(
        "ok", "settings", str(config.file) if found else tr("Valid. There is no {file} yet.", file=config.file)
    )
    problems = [file.problem for files in (config.hook_files, config.prompt_files) for file in files]
    for problem in map(local, filter(None, (*problems, *config.unresolved.values(), starting_theme(config)[1]))):
        yield Finding("warn", "settings", problem)
    for consent in config.pending:
        fix = tr("Read it. Then agree with /trust in jace-tui, or add --trust for one run.")
        yield Finding(
            "warn",
            marked("trust"),
            tr("{path} is not trusted, so nothing in it is used but deny rules.", path=consent.path),
            fix,
        )
    yield _state(config)


def _state(config: Config) -> Finding:
    existing = next(folder for folder in (config.home, *config.home.parents) if os.path.lexists(folder))
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"jace")
    except OSError as error:
        text = tr(
            "{home} cannot be written ({reason}), so sessions and snapshots are not saved.",
            home=config.home,
            reason=language.Message.detail(error),
        )
        return Finding("fail", marked("state"), text, tr("Make it writable, or set JACE_HOME to another folder."))
    return Finding("ok", "state", str(config.home))


_TRIAL_TOKENS = 2048
"""The output limit of the trial request, which is enough for a model that thinks first."""
_PING = ToolSchema(
    name="ping",
    description="Send a word to the user's program.",
    parameters={"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
_TRIAL = Request(system="", messages=(Message(role="user", text="Call ping with the word: ready"),), tools=(_PING,))


async def model(config: Config, seconds: float) -> AsyncIterator[Finding]:
    try:
        endpoint = resolve(config)
    except JaceError as error:
        yield Finding("fail", _KEYS, tr("There is no model with an address and, where it needs one, a key."))
        yield Finding(
            "fail", "model", local(error), tr("{jace} --demo shows Jace without a model.", jace=own_command("jace-tui"))
        )
        return
    for finding in _keys(config, endpoint):
        yield finding
    client = ModelClient(replace(endpoint, output_cap=endpoint.output_cap or _TRIAL_TOKENS), config, lambda _: b"")
    try:
        async with asyncio.timeout(seconds):
            findings = [await _tool_call(client), await _window(client)]
    except JaceError as error:
        findings = [Finding("fail", "model", local(error))]
    except TimeoutError:
        fix = tr("Check the server at {host}, or wait longer with --timeout SECONDS.", host=host_of(endpoint.base_url))
        findings = [
            Finding(
                "fail", "model", tr("{name} gave no answer in {seconds:g} s.", name=endpoint.name, seconds=seconds), fix
            )
        ]
    finally:
        await client.close()
    for finding in findings:
        yield finding


def _keys(config: Config, endpoint: Endpoint) -> Iterator[Finding]:
    held = (
        tr("{setting} is set", setting=endpoint.key_setting)
        if endpoint.api_key
        else tr("no key is set. If it needs one, set {setting}", setting=endpoint.key_setting)
    )
    yield Finding("ok", _KEYS, f"{endpoint.platform}: {held}")
    for name, place in platforms.usable(config).items():
        if name != endpoint.platform and place.api_key:
            yield Finding(
                "ok",
                _KEYS,
                tr("{name}: {setting} is set; --model {name} tries it", name=name, setting=place.key_setting),
            )
    for name in filter(None, (*endpoint.fallbacks, *astuple(config.settings.roles))):
        try:
            resolve(config, name)
        except JaceError as error:
            yield Finding(
                "warn",
                _KEYS,
                tr("{name}, a fallback or a role's model, cannot be used. {error}", name=name, error=error),
            )


async def _tool_call(client: ModelClient) -> Finding:
    name, began = client.endpoint.name, time.monotonic()
    sent = await client.complete(_TRIAL, lambda event: event, retries=0)
    reply = ReplyFilter(_TRIAL, lambda event: event).finish(sent)
    if any(call.name == _PING.name for call in reply.tool_calls):
        how = "" if sent.tool_calls else tr(". It came as text, which Jace reads")
        return Finding(
            "ok",
            "model",
            tr(
                "{name} made a tool call in {time}{how}",
                name=name,
                time=local_duration(time.monotonic() - began),
                how=how,
            ),
        )
    text = tr(
        "{name} answered, but called no tool, so it cannot read, edit or run. It said: {text}",
        name=name,
        text=one_line(sent.text, 80),
    )
    fix = tr("Pick a model with tool calling. llama.cpp needs --jinja, and vLLM --enable-auto-tool-choice.")
    return Finding("fail", "model", text, fix)


async def _window(client: ModelClient) -> Finding:
    window = client.endpoint.context_window or (await client.served_window()).window
    if not window and not is_loopback(client.endpoint.base_url):
        window = (await client.listed()).window
    if window:
        return Finding("ok", marked("window"), tr("{count} tokens", count=tokens(window)), window=window)
    text = tr("Neither the settings nor the server say how much context the model takes.")
    return Finding("warn", "window", text, tr("Set JACE_CONTEXT_WINDOW, or context_window in config.toml."))


_SECONDS = 10
_COLUMNS, _LINES = 80, 24


def git(environ: Mapping[str, str]) -> Finding:
    if version := _version(find_program("git", environ, outside=Path.cwd())):
        return Finding("ok", "git", version)
    fix = tr("Install git with your package manager or from git-scm.com, and put it on the PATH.")
    return Finding("fail", "git", tr("It is missing or does not run, so there is no undo and no git tool."), fix)


def ripgrep(environ: Mapping[str, str]) -> Finding:
    if version := _version(find_ripgrep(environ, Path.cwd())):
        return Finding("ok", "ripgrep", version)
    fix = tr("Install ripgrep with your package manager, and put rg on the PATH.")
    return Finding("warn", "ripgrep", tr("It is missing or does not run, so grep_code does not work."), fix)


def terminal(environ: Mapping[str, str]) -> Finding:
    name, (columns, lines) = environ.get("TERM", ""), shutil.get_terminal_size()
    if not sys.stdout.isatty():
        text, fix = tr("The output is not a terminal."), tr("To check one, run jace doctor in it with no pipe.")
        return Finding("skip", marked("terminal"), text, fix)
    if name == "dumb":
        text, fix = tr("TERM is dumb, so Jace uses --ui plain."), tr("For the full screen, set TERM=xterm-256color.")
    elif codecs.lookup(sys.stdout.encoding).name != "utf-8":
        text, fix = (
            tr("Its encoding is {encoding}, which lacks borders and signs.", encoding=sys.stdout.encoding),
            tr("Set LANG=C.UTF-8."),
        )
    elif columns < _COLUMNS or lines < _LINES:
        text, fix = (
            tr("It is {columns}x{lines}.", columns=columns, lines=lines),
            tr("Enlarge it to {columns}x{lines}, or use --ui inline.", columns=_COLUMNS, lines=_LINES),
        )
    else:
        return Finding("ok", "terminal", f"{name or tr('unnamed')}, {columns}x{lines}, UTF-8, {_colours(environ)}")
    return Finding("warn", "terminal", text, fix)


def _colours(environ: Mapping[str, str]) -> str:
    if environ.get("NO_COLOR"):
        return tr("no colour (NO_COLOR)")
    if environ.get("COLORTERM", "").lower() in ("truecolor", "24bit"):
        return tr("true colour")
    return tr("256 colours") if "256" in environ.get("TERM", "") else tr("16 colours, which /theme terminal suits")


def _version(program: str | None) -> str:
    if not program:
        return ""
    try:
        ran = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return one_line(ran.stdout.decode(errors="replace").partition("\n")[0])
