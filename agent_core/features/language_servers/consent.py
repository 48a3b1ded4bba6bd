"""Whether the user lets language servers run in a project. The question is also that of the checks, if it is open."""

import asyncio
from collections.abc import Iterable

from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.checks import consent as checks
from jace.agent_core.features.language_servers.server import Server, import_client
from jace.agent_core.settings.config import Config, Consent
from jace.agent_core.settings.trust import consent_for
from jace.agent_core.text.language import marked, tr
from jace.agent_core.tools.base import RunContext

_TITLE = marked("Let Jace run language servers in this project?")
_ALONE = marked(
    "After each edit they would tell the model of the errors that it has just made. A language server"
    " may run the project's code. The answer is kept for this project."
)
_WITH_CHECKS = marked(
    "Jace would run the checks after each turn that changes files, and language servers after each "
    "edit, and send new failures back to the model. They run the project's code, with the model's "
    "changes. The answer is kept for this project."
)


def consent_of(config: Config) -> Consent:
    return consent_for(checks.asked_for(config) / ".jace" / "language-servers", tr(_TITLE), {})


async def is_given(context: RunContext) -> bool:
    """`--yes` is a yes, and so is the sandboxed mode, unless the user has said no."""
    agreed = await checks.answer_to(consent_of(context.config), context.config)
    implied = context.asker.answers in ("yes", "yes-or-ask") or context.policy.mode == "sandboxed"
    return implied if agreed is None else agreed


async def ask_once(servers: Iterable[Server], context: RunContext) -> bool:
    """Ask, unless the user has answered before or nobody is there."""
    config, consent = context.config, consent_of(context.config)
    if not context.asker.attended or await checks.answer_to(consent, config) is not None:
        return False
    rows = "\n".join(
        dict.fromkeys(
            "  "
            + tr("{server}  (the language server for {language})", server=each.name, language=tr(each.language.name))
            for each in servers
        )
    )
    found = [] if checks.named_checks(context) else await checks.checks_of(context)
    if found and await checks.answer_to(theirs := checks.checks_consent(found, config), config) is None:
        question = Confirm(
            topic="checks", title=theirs.title, text=f"{checks.listed(found)}\n{rows}\n\n{tr(_WITH_CHECKS)}"
        )
        consents = [theirs, consent]
    else:
        question, consents = (
            Confirm(topic="language_servers", title=consent.title, text=f"{rows}\n\n{tr(_ALONE)}"),
            [consent],
        )
    # While the user reads, so that after a yes the first findings come within the step.
    agreed, _ = await asyncio.gather(checks.ask(question, consents, context), import_client())
    return agreed
