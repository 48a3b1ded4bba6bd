"""Which checks a project has, and whether the user lets Jace run them."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.events import Notice
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.settings.config import Consent
from jace.agent_core.settings.trust import Trust, consent_for, decide
from jace.agent_core.text import revealed
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import Check, find_checks, named_check
from jace.agent_core.workspace.shell import environment

_TITLE = "Let Jace run this project's checks?"
_EXPLAINED = (
    "Jace would run them after each turn that changes files, and send new failures back to the model. "
    "They run the project's code, with the model's changes. The answer is kept for this project."
)


def named_checks(context: RunContext) -> list[Check]:
    settings = context.config.table(CheckSettings)
    commands = dict.fromkeys(filter(str.strip, (*settings.commands, *settings.required)))
    return list(map(named_check, commands))


async def checks_of(context: RunContext) -> list[Check]:
    """The checks that the user has named, or else those that the project's files show."""
    if (named := named_checks(context)) or not context.config.table(CheckSettings).enabled:
        return named

    def may_read(path: Path) -> bool:
        return context.policy.may_read(str(path))

    return await asyncio.to_thread(find_checks, context.workspace.root, may_read, environment(context.config))


async def may_run_unasked(checks: Sequence[Check], context: RunContext) -> bool:
    config = context.config
    if named_checks(context) or context.asker.answers == "yes":
        return True
    trust = Trust(config.folder("state"), config.names, config.root)
    return await asyncio.to_thread(trust.allows, _consent(checks, context))


def _consent(checks: Sequence[Check], context: RunContext) -> Consent:
    commands = [check.command for check in checks]
    return consent_for(context.config.root / ".jace" / "checks", _TITLE, {"commands": commands})


async def refusal(checks: Sequence[Check], context: RunContext, ask_again: bool = False) -> str:
    """Why these checks may not run, or nothing if they may. The user is asked once for the same commands."""
    if named_checks(context):
        return ""
    config, consent = context.config, _consent(checks, context)
    trust = Trust(config.folder("state"), config.names, config.root)
    if await asyncio.to_thread(trust.allows, consent):
        return ""
    if ask_again or not trust.pending[0].declined:
        if context.asker.answers == "no":
            return "allow it with --check or --yes"
        listed = "\n".join(
            f"  {revealed(check.command)}" + (f"  ({check.script})" if check.script else "") for check in checks
        )
        answer = await context.asker.ask(
            Confirm(topic="checks", title=_TITLE, text=f"{listed}\n\n{_EXPLAINED}"), context.emit
        )
        if answer.by == "user":
            try:
                await asyncio.to_thread(decide, config, consent, answer.choice == "yes")
            except SettingsError as error:
                context.emit(Notice(level="warning", text=f"Your answer holds for this turn only. {error}"))
        if answer.choice == "yes":
            return ""
    return "/verify allows it"
