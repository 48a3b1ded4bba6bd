"""Checks the settings that have loaded, and the folder that holds Jace's state."""

import os
import tempfile
from collections.abc import Iterator

from jace.agent_core.settings.config import Config
from jace.app.doctor.finding import Finding
from jace.app.theme_files import starting_theme


def settings(config: Config) -> Iterator[Finding]:
    found = config.file.is_file()
    yield Finding("ok", "settings", str(config.file) if found else f"Valid. There is no {config.file} yet.")
    problems = [file.problem for files in (config.hook_files, config.prompt_files) for file in files]
    for problem in filter(None, (*problems, *config.unresolved.values(), starting_theme(config)[1])):
        yield Finding("warn", "settings", problem)
    for consent in config.pending:
        fix = "Read it. Then agree with /trust in jace-tui, or add --trust for one run."
        yield Finding("warn", "trust", f"{consent.path} is not trusted, so nothing in it is used but deny rules.", fix)
    yield _state(config)


def _state(config: Config) -> Finding:
    existing = next(folder for folder in (config.home, *config.home.parents) if os.path.lexists(folder))
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"jace")
    except OSError as error:
        text = f"{config.home} cannot be written ({error.strerror}), so sessions and snapshots are not saved."
        return Finding("fail", "state", text, "Make it writable, or set JACE_HOME to another folder.")
    return Finding("ok", "state", str(config.home))
