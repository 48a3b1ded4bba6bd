"""What features add to a run of Jace outside any session: checks at launch, background work, subcommands, findings.

A feature's `launch.py` may have `check(config)` and the context manager `running(config)`. Its `subcommands.py` has
`SUBCOMMANDS`, by name, and its `doctor.py` has the async generator `findings(config, seconds, window)`.
"""

import argparse
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from msgspec import Struct

from jace.agent_core.settings.config import Config
from jace.agent_core.settings.feature_list import feature_modules


class Subcommand(Struct, frozen=True):
    """A subcommand, run as `jace NAME ...`. `run` returns the exit code."""

    arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace, Config], int]


class Finding(Struct, frozen=True):
    """What one check of `jace doctor` found."""

    state: Literal["ok", "warn", "fail", "skip"]
    """With `warn` Jace works, but less well. `skip` is a check that another's failure prevents."""
    topic: str
    text: str
    fix: str = ""
    window: int | None = None
    """The model's context window, from the check that learns it."""


def check_settings(config: Config) -> None:
    """Raise `SettingsError` if a feature could not keep to these settings during a turn."""
    for module in feature_modules("launch"):
        if hasattr(module, "check"):
            module.check(config)


@contextmanager
def serving(config: Config) -> Iterator[Callable[[], bool]]:
    """Surrounds a front end that stays open: checks the settings, then runs the features' background work.

    It yields a function that says whether leaving now would cut that work short. Each `running` may yield one too.
    """
    check_settings(config)
    with ExitStack() as stack:
        modules = [module for module in feature_modules("launch") if hasattr(module, "running")]
        tests = [stack.enter_context(module.running(config)) for module in modules]
        yield lambda: any(is_busy() for is_busy in tests if is_busy)


def forget_session(config: Config, session_id: str) -> None:
    """Drop what a deleted session left with the features. It writes files, so call it in a thread."""
    from jace.agent_core.engine.feature import feature_classes

    for feature in feature_classes():
        feature.forget_session(config, session_id)


async def feature_findings(config: Config, seconds: float, window: int | None) -> AsyncIterator[Finding]:
    for module in feature_modules("doctor"):
        async for finding in module.findings(config, seconds, window):
            yield finding


def warn_of_untrusted(config: Config) -> None:
    for consent in config.pending:
        print(consent.warning, file=sys.stderr)
