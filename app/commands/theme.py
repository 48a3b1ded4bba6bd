"""`/theme`."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.events.display import Report
from jace.app.preferences import prefer
from jace.app.theme_files import load_theme, theme_files, theme_names


async def theme(agent: Agent, name: str) -> Outcome:
    config = agent.config
    if name:
        palette = load_theme(config, name)
        caveat = await prefer(agent, "theme", palette.name)
        return Outcome(Report(text=f"The theme is {palette.name}. {caveat}".strip()), action="theme", data=palette)
    files = theme_files(config)
    rows = tuple(
        ("●" if known == config.settings.ui.theme else "", known, str(files.get(known, "built in")))
        for known in theme_names(config)
    )
    text = f"/theme NAME switches. Your own go in {config.folder('themes')}."
    return Outcome(Report(title="Themes", text=text, rows=rows), action="theme")


COMMANDS = (
    Command("theme", "Preview and choose the colours", theme, "[NAME]", choices=lambda a: theme_names(a.config)),
)
