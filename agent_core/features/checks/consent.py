"""Which checks a project has, and whether the user lets Jace run them."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jace.agent_core.errors import SettingsError
from jace.agent_core.events import Notice
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.settings.config import Config, Consent
from jace.agent_core.settings.project_top import main_checkout
from jace.agent_core.settings.trust import Trust, consent_for, decide
from jace.agent_core.text import revealed
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import Check, find_checks, named_check
from jace.agent_core.workspace.shell import environment

if TYPE_CHECKING:
    from jace.agent_core.features.checks.record import Record

_TITLE = marked("Let Jace run this project's checks?")
_EXPLAINED = marked(
    "Jace would run them after each turn that changes files, and send new failures back to the model."
    " They run the project's code, with the model's changes. The answer is kept for this project."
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
    return bool(await answer_to(checks_consent(checks, config), config))


async def refusal(
    checks: Sequence[Check], context: RunContext, ask_again: bool = False, record: "Record | None" = None
) -> str | Message:
    """Why these checks may not run, or nothing if they may. Outside the sandboxed mode the user is asked once."""
    if named_checks(context):
        return ""
    consent = checks_consent(checks, context.config)
    if agreed := await answer_to(consent, context.config):
        return ""
    if ask_again or agreed is None:
        if context.policy.mode == "sandboxed":
            return ""
        if context.asker.answers == "no":
            return Message("allow it with --check or --yes")
        shown = await _listed_by_need(checks, record) if record else listed(checks)
        question = Confirm(topic="checks", title=consent.title, text=f"{shown}\n\n{tr(_EXPLAINED)}")
        if await ask(question, [consent], context):
            return ""
    return Message("/verify allows it")


def asked_for(config: Config) -> Path:
    """The folder that an answer is kept for. One of Jace's own worktrees counts as the project that it came from."""
    is_own = config.project.parent.parent == config.folder("worktrees").resolve()
    main = main_checkout(config.project) if is_own else None
    return main / config.root.resolve().relative_to(config.project) if main else config.root


def checks_consent(checks: Sequence[Check], config: Config) -> Consent:
    commands = {"commands": [check.command for check in checks]}
    return consent_for(asked_for(config) / ".jace" / "checks", tr(_TITLE), commands)


def listed(checks: Sequence[Check]) -> str:
    return "\n".join(
        f"  {revealed(check.command)}" + (f"  ({check.script})" if check.script else "") for check in checks
    )


async def _listed_by_need(checks: Sequence[Check], record: "Record") -> str:
    """The checks, with those that have just passed set apart."""
    now = await record.states.take()
    passed = [check for check in checks if (result := record.at(check.command, now)) and result.ran.passed]
    if not passed:
        return listed(checks)
    groups = {
        tr("To run now:"): [check for check in checks if check not in passed],
        tr("Already passed, so only after later changes:"): passed,
    }
    return "\n".join(f"{heading}\n{listed(group)}" for heading, group in groups.items() if group)


async def answer_to(consent: Consent, config: Config) -> bool | None:
    """What the user answered before, or `None` if they were never asked."""
    trust = Trust(config.folder("state"), config.names, config.root)
    if await asyncio.to_thread(trust.allows, consent):
        return True
    return False if trust.pending[0].declined else None


async def ask(question: Confirm, consents: Sequence[Consent], context: RunContext) -> bool:
    """Ask one question for all of these, and keep a person's answer."""
    answer = await context.asker.ask(question, context.emit)
    try:
        for consent in consents if answer.by == "user" else ():
            await asyncio.to_thread(decide, context.config, consent, answer.choice == "yes")
    except SettingsError as error:
        context.emit(Notice(level="warning", text=tr("Your answer holds for this turn only. {error}", error=error)))
    return answer.choice == "yes"
