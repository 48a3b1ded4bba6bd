"""What is timed, and the project and session in which it runs."""

import re
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from textual.binding import Binding
from transcript import SECTION

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import all_commands, run_command
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Reply, Usage
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from jace.app.commands import terminal_commands
from jace.app.tui.keys import BINDINGS
from support.every_feature import CALLS, LEAVING, LINES, filled

ENTRIES = 10_000
UNCOMPRESSED = 400
LONG = "".join(f"def price_{n}(item):\n    '''Rounds.'''\n    return round(item.cost * {n})\n\n\n" for n in range(1000))
KEYS = {"escape": "\x1b[27u", "shift+tab": "\x1b[Z", "ctrl+up": "\x1b[1;5A", "pageup": "\x1b[5~", "pagedown": "\x1b[6~"}
KEYS |= {f"f{n}": f"\x1b[{code}~" for n, code in enumerate((11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24), 1)}
PYTHON, JAVASCRIPT = ("*.py",), ("*.js", "*.ts")
JOIN = "/resume a live session"
COMING_AND_GOING = (JOIN, *(f"/{name}" for name in LEAVING))
TYPED = {"@ and a few letters": "@tes", "/ and a letter": "/c", "search the transcript": "\x06coupon"}


class Case(Struct):
    name: str
    line: str = ""
    call: tuple[str, dict[str, Any]] | None = None
    keys: str = ""


class Place(Struct):
    root: Path
    environ: dict[str, str]
    stop: float
    """The seconds after which each case is stopped."""
    session: str = ""


def git(root: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=root, encoding="utf-8", errors="replace")


def make_small(root: Path) -> None:
    root.mkdir()
    (root / "prices.py").write_text("def round_price(value):\n    return round(value, 2)\n")
    for n in range(30):
        (root / f"part{n}.py").write_text(
            f"from prices import round_price\n\n\ndef f{n}():\n    return round_price({n})\n"
        )
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "-c", "user.name=Jace", "-c", "user.email=jace@example.com", "commit", "-qm", "First")


def subjects(root: Path, kinds: tuple[str, ...] = (*PYTHON, *JAVASCRIPT)) -> dict[str, str]:
    """The values for the cases: of the long names that are defined once, the one that most of some files use."""
    files = git(root, "grep", "-lzF", "return ", "--", *kinds).split("\0")[:-1]
    defined = git(root, "grep", "-zoE", r"^(export )?(def|class|function) \w{8,}", "--", *kinds).splitlines()
    homes = {row.rpartition(" ")[2]: row.partition("\0")[0] for row in defined}
    times = Counter(row.rpartition(" ")[2] for row in defined)
    some = files[:: max(1, len(files) // 300)][:300]
    words = (set(re.findall(r"\w+", (root / name).read_text(errors="replace"))) for name in some)
    symbol = Counter(word for each in words for word in each if times[word] == 1).most_common(1)[0][0]
    return {"file": homes[symbol], "symbol": symbol, "many": shlex.join(some)}


def other_rename(root: Path, values: dict[str, str]) -> list[Case]:
    """A rename in the project's second language, if it has one."""
    with suppress(subprocess.CalledProcessError, IndexError):
        other = subjects(root, JAVASCRIPT if values["file"].endswith(".py") else PYTHON)
        arguments = filled(dict(CALLS)["rename_symbol"], **other)
        return [Case(f"rename_symbol {other['file']}", "Go", ("rename_symbol", arguments))]
    return []


async def fill(place: Place) -> tuple[list[str], list[str]]:
    """Store the session. Returns the names of the commands and tools that Jace has."""
    config = load(Origin(place.root, place.environ, {"snapshots.enabled": False}))
    async with Agent(config) as agent:
        for number in range(ENTRIES // 4):
            agent.runner.bus.publish(ev.TurnStarted(), turn=agent.runner.log.last_turn + 1)
            agent.emit(ev.UserMessage(text=f"Question {number}"))
            agent.emit(ev.AssistantMessage(reply=Reply(text=SECTION.format(number))))
            shown = Display(verb="Run", subject=f"make {number}", kind="command")
            agent.emit(
                ev.ToolFinished(call_id="user_1", tool="t", effect="shell", status="ok", text="ok", display=shown)
            )
            agent.emit(ev.Spent(model="scripted", platform="p", usage=Usage(input=9000), cost={"USD": 0.01}))
            agent.emit(ev.TurnEnded(summary=ev.Summary(status="success")))
            if number == (ENTRIES - UNCOMPRESSED) // 4:
                assert not (outcome := await run_command(agent, "/compress full")).failed, outcome
        place.session = agent.session_id
        commands = [*all_commands(agent), *(each.info for each in terminal_commands(config))]
        return [command.name for command in commands], [tool.name for tool in agent.tools]


def sequence(key: str) -> str:
    modifier, _, letter = key.rpartition("+")
    return KEYS.get(key) or {"ctrl": chr(ord(letter) & 31), "alt": f"\x1b{letter}"}[modifier]


def cases(commands: list[str], tools: list[str], values: dict[str, str], root: Path) -> list[Case]:
    if forgotten := set(tools) - {name for name, _ in CALLS}:
        sys.exit(f"tests/support/every_feature.py has no call of {', '.join(sorted(forgotten))}.")
    covered = {*LEAVING, *(line.split()[0][1:] for line in LINES)}
    lines = [*(f"/{name}" for name in commands if name not in covered), *LINES]
    keys = [each.key.split(",")[0] for each in BINDINGS if isinstance(each, Binding) and each.id != "app.interrupt"]
    calls = [
        Case(f"{name} {' '.join(map(str, given.values()))}".strip(), "Go", (name, filled(given, **values)))
        for name, given in CALLS
    ]
    calls += other_rename(root, values)
    # So often that each switch is back where it was.
    pressed = [Case(f"key {key}", keys=sequence(key)) for key in keys for _ in range(5 if key == "shift+tab" else 2)]
    typed = [Case(name, keys=keys) for name, keys in TYPED.items()]
    return [Case("open"), *calls, *pressed, *typed, *(Case(line, filled(line, **values)) for line in lines)]
