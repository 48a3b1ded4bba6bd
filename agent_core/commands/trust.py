"""`/trust`: review, grant or revoke the use of a project's own settings."""

import asyncio
import os
from pathlib import Path

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.display import Report
from jace.agent_core.settings.config import Config, Consent
from jace.agent_core.settings.load import load
from jace.agent_core.settings.trust import decide


async def trust(agent: Agent, arguments: str) -> Outcome:
    verb, _, name = arguments.partition(" ")
    if verb.lower() not in ("", "grant", "revoke"):
        raise JaceError(f"/trust takes grant or revoke, and then perhaps a file, not {verb!r}.")
    config = await asyncio.to_thread(load, agent.config.origin)
    files = [*config.trusted, *config.pending]
    if not verb:
        if not files:
            return said("This project has no settings of its own, so there is nothing to trust.")
        hint = "/trust grant [FILE] uses them, and /trust revoke [FILE] stops that."
        text = "\n\n".join([*(_describe(consent, config) for consent in files), hint])
        return Outcome(Report(title="Trust", text=text))
    if config.origin.trust:
        raise JaceError("--trust holds for the whole of this run. Start Jace without it to change what is trusted.")
    agreed = verb.lower() == "grant"
    chosen = _named(files or [*agent.config.trusted], name.strip(), config)
    if agreed and (changed := _unseen(chosen, agent.config)):
        # What the user agrees to must be what they were shown.
        agent.configure(config)
        shown = "\n\n".join(_describe(consent, config) for consent in changed)
        raise JaceError(f"This has changed since Jace read it. Look it over, then repeat the command.\n\n{shown}")
    before = agent.config
    await asyncio.to_thread(_decide, config, chosen, agreed)
    try:
        agent.configure(await asyncio.to_thread(load, config.origin))
    except SettingsError:
        # A trusted file with a mistake in it would stop every later start.
        await asyncio.to_thread(_decide, config, chosen, False)
        raise
    parts = [*(_describe(consent, agent.config) for consent in chosen), agent.config.delayed_since(before)]
    return said("\n\n".join(filter(None, parts)))


def _named(files: list[Consent], name: str, config: Config) -> list[Consent]:
    path = Path(os.path.normpath(config.root / name))
    chosen = [file for file in files if name in ("", file.path.name) or path == file.path]
    if not chosen:
        raise JaceError(f"This project has no {name or 'file'} that needs trust. /trust lists them.")
    return chosen


def _unseen(consents: list[Consent], loaded: Config) -> list[Consent]:
    seen = {consent.digest for consent in (*loaded.trusted, *loaded.pending)}
    return [consent for consent in consents if consent.digest not in seen]


def _decide(config: Config, consents: list[Consent], agreed: bool) -> None:
    for consent in consents:
        decide(config, consent, agreed)


def _describe(consent: Consent, config: Config) -> str:
    trusted = any(other.path == consent.path for other in config.trusted)
    state = "not trusted" if not trusted else "trusted for this run" if config.origin.trust else "trusted"
    return "\n  ".join([f"{consent.path}: {state}", *consent.text.splitlines()])


COMMANDS = (
    Command(
        "trust",
        "Review, grant or revoke trust in this project's settings",
        trust,
        "[grant|revoke [FILE]]",
        choices=lambda _: ("grant", "revoke"),
        topic="Permissions",
    ),
)
