"""Names the language servers that are installed, and those that the project lacks. It starts none."""

import os
from collections.abc import AsyncIterator

from jace.agent_core.commands.launch import Finding
from jace.agent_core.features.language_servers.languages import LANGUAGES, programs_for
from jace.agent_core.features.language_servers.settings import LanguageServerSettings
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import marked, tr
from jace.agent_core.workspace.shell import environment

_TOPIC = marked("Languages")


async def findings(config: Config, seconds: float, window: int | None) -> AsyncIterator[Finding]:
    if not config.table(LanguageServerSettings).enabled:
        yield Finding("ok", _TOPIC, tr("Language servers are turned off."))
        return
    programs = {language: programs_for(language, environment(config), config.root) for language in LANGUAGES}
    if found := [
        tr("{program} for {language}", program=each[0].name, language=tr(language.name))
        for language, each in programs.items()
        if each
    ]:
        yield Finding("ok", _TOPIC, tr("Servers on hand: {servers}.", servers=", ".join(found)))
    for language in (language for language, each in programs.items() if not each):
        if any(os.path.lexists(config.root / name) for name in language.project_files if name != "Makefile"):
            lack = tr(
                "{language} has no language server, so only syntax errors are found after an edit.",
                language=tr(language.name),
            )
            yield Finding("warn", _TOPIC, lack, tr(language.install))
