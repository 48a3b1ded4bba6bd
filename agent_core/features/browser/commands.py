"""`/browser`: shows or changes which browser the session uses."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said, save_and_apply
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.display import Report
from jace.agent_core.events.features import BrowserChosen
from jace.agent_core.features.browser.feature import Browser
from jace.agent_core.features.browser.settings import BrowserSettings
from jace.agent_core.settings.keys import Key
from jace.agent_core.text import one_line

USAGE = "[on | off | status | connect [PORT] | disconnect] [save]"


async def browser(agent: Agent, arguments: str) -> Outcome:
    feature, words = agent.feature(Browser), arguments.lower().split()
    saving = len(words) > 1 and words[-1] == "save"
    match words[:-1] if saving else words:
        case [] | ["status"] if not saving:
            return await _status(agent, feature)
        case ["on"]:
            choice = BrowserChosen(mode="isolated")
        case ["off"]:
            choice = BrowserChosen(mode="off")
        case ["connect"]:
            choice = BrowserChosen(mode="shared", port=agent.config.table(BrowserSettings).port)
        case ["connect", port]:
            if not (port.isdecimal() and len(port) <= 5 and 0 < int(port) < 65536):
                raise JaceError(f"{one_line(port, 40)!r} is not a port. Give a number from 1 to 65535.")
            choice = BrowserChosen(mode="shared", port=int(port))
        case ["disconnect"]:
            if feature.chosen.mode != "shared":
                return said(f"No browser of yours is connected. {_describe(feature.chosen)}")
            choice = feature.before_sharing
        case _:
            raise JaceError(f"Use: /browser {USAGE}")
    running = feature.tabs and feature.tabs.server.state == "ready"
    if not running or (choice.mode, choice.port) != (feature.chosen.mode, feature.chosen.port):
        if choice.mode != "off":
            agent.emit(Notice(text="Starting chrome-devtools-mcp. The first time, it is downloaded."))
        await feature.switch(choice)
    if saving:
        values: dict[Key, object] = {("browser", "mode"): choice.mode}
        await save_and_apply(agent, values | ({("browser", "port"): choice.port} if choice.port else {}))
        return said(f"{_describe(choice)} Saved as the default.")
    hint = "" if agent.attended else " That holds for this session; add `save` to make it the default."
    return said(_describe(choice) + hint)


def _describe(choice: BrowserChosen) -> str:
    return {
        "off": "The browser is off.",
        "isolated": "The browser is on: isolated, with an empty profile.",
        "shared": f"Your Chrome on port {choice.port} is shared: the model can read its tabs, signed in as you.",
    }[choice.mode]


async def _status(agent: Agent, feature: Browser) -> Outcome:
    from jace.agent_core.features.browser.tools import is_sensitive

    await feature.settled()
    if feature.problem:
        raise JaceError(f"The browser did not start. {feature.problem}")
    if not (tabs := feature.tabs):
        return said("The browser is off. /browser on starts an isolated one, and /browser connect shares your Chrome.")
    await tabs.refresh()
    rows = tuple(
        (
            str(page),
            one_line(url, 100),
            "Jace" if page in tabs.own or not tabs.shared else "you",
            "sensitive" if is_sensitive(url, agent.config.table(BrowserSettings)) else "",
        )
        for page, url in tabs.urls.items()
    )
    columns = ("Tab", "Page", "Opened by", "")
    return Outcome(Report(title="Browser", text=_describe(feature.chosen), columns=columns, rows=rows))


COMMANDS = (
    Command(
        "browser",
        "Run an isolated browser, or share your own",
        browser,
        USAGE,
        choices=lambda _: ("on", "off", "status", "connect", "disconnect"),
        topic="Extensions",
    ),
)
