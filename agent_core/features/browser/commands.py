"""`/browser`: shows or changes which browser the session uses."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.commands.saving import save_and_apply
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.display import Report
from jace.agent_core.events.features import BrowserChosen
from jace.agent_core.features.browser.feature import Browser
from jace.agent_core.features.browser.settings import BrowserSettings
from jace.agent_core.settings.keys import Key
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr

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
                raise JaceError("{port!r} is not a port. Give a number from 1 to 65535.", port=one_line(port, 40))
            choice = BrowserChosen(mode="shared", port=int(port))
        case ["disconnect"]:
            if feature.chosen.mode != "shared":
                return said(tr("No browser of yours is connected. {describe}", describe=_describe(feature.chosen)))
            choice = feature.before_sharing
        case _:
            raise JaceError("Use: /browser {usage}", usage=USAGE)
    running = feature.tabs and feature.tabs.server.state == "ready"
    if not running or (choice.mode, choice.port) != (feature.chosen.mode, feature.chosen.port):
        if choice.mode != "off":
            agent.emit(Notice(text=tr("Starting chrome-devtools-mcp. The first time, it is downloaded.")))
        await feature.switch(choice)
    if saving:
        values: dict[Key, object] = {("browser", "mode"): choice.mode}
        await save_and_apply(agent, values | ({("browser", "port"): choice.port} if choice.port else {}))
        return said(tr("{describe} Saved as the default.", describe=_describe(choice)))
    hint = "" if agent.attended else tr(" That holds for this session; add `save` to make it the default.")
    return said(_describe(choice) + hint)


def _describe(choice: BrowserChosen) -> str:
    return {
        "off": tr("The browser is off."),
        "isolated": tr("The browser is on: isolated, with an empty profile."),
        "shared": tr(
            "Your Chrome on port {port} is shared: the model can read its tabs, signed in as you.", port=choice.port
        ),
    }[choice.mode]


async def _status(agent: Agent, feature: Browser) -> Outcome:
    from jace.agent_core.features.browser.tools import is_sensitive

    await feature.settled()
    if feature.problem:
        raise JaceError("The browser did not start. {problem}", problem=feature.problem)
    if not (tabs := feature.tabs):
        return said(
            tr("The browser is off. /browser on starts an isolated one, and /browser connect shares your Chrome.")
        )
    await tabs.refresh()
    rows = tuple(
        (
            str(page),
            one_line(url, 100),
            "Jace" if page in tabs.own or not tabs.shared else tr("you"),
            tr("sensitive") if is_sensitive(url, agent.config.table(BrowserSettings)) else "",
        )
        for page, url in tabs.urls.items()
    )
    columns = (tr("Tab"), tr("Page"), tr("Opened by"), "")
    return Outcome(Report(title=tr("Browser"), text=_describe(feature.chosen), columns=columns, rows=rows))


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
