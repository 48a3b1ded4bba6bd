"""`jace doctor`."""

import argparse
import asyncio
import shutil
import sys
import textwrap
from collections.abc import AsyncIterator

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.load import load
from jace.agent_core.settings.redact import redact
from jace.agent_core.text import count, printable
from jace.app.doctor import machine
from jace.app.doctor.finding import Finding
from jace.app.doctor.model import model
from jace.app.doctor.servers import servers
from jace.app.doctor.settings import settings
from jace.app.doctor.unused import unused


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", metavar="NAME", help="try this model in place of the configured one")
    add("--timeout", type=seconds, default=60, metavar="SECONDS", help="for the model, and for servers (default: 60)")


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
    except SettingsError as error:
        config = error
    states = []
    async for finding in _findings(origin, config, timeout):
        states.append(finding.state)
        _show(finding, config.secrets if isinstance(config, Config) else frozenset())
    failures, warnings = states.count("fail"), states.count("warn")
    verdict = f"{count(failures, 'check')} failed." if failures else "Jace is ready."
    print(f"\n{verdict}" + f" {count(warnings, 'warning')}." * bool(warnings))
    return 1 if failures else 0


async def _findings(origin: Origin, config: Config | SettingsError, timeout: float) -> AsyncIterator[Finding]:
    if isinstance(config, SettingsError):
        yield Finding("fail", "settings", str(config))
        for topic in ("keys", "model", "MCP"):
            yield Finding("skip", topic, "Mend the settings first.")
    else:
        for finding in settings(config):
            yield finding
        window = None
        for slow in (model, servers):
            async for finding in slow(config, timeout):
                window = finding.window or window
                yield finding
        for finding in unused(config, window):
            yield finding
    for check in (machine.git, machine.ripgrep, machine.terminal):
        yield check(origin.environ)


def _show(finding: Finding, secrets: frozenset[str]) -> None:
    head = f"{finding.state.upper() if finding.state == 'fail' else finding.state:<6}{finding.topic:<10}"
    lines = printable(redact(finding.text + f"\nFix: {finding.fix}" * bool(finding.fix), secrets)).splitlines()
    if sys.stdout.isatty():
        room = max(20, shutil.get_terminal_size().columns - len(head) - 1)
        wrapper = textwrap.TextWrapper(room, break_long_words=False, break_on_hyphens=False)
        lines = [part for line in lines for part in wrapper.wrap(line)]
    text = head + f"\n{' ' * len(head)}".join(lines)
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)
