"""The project's `.jace/config.toml` and `.env`, as far as the user has agreed to them."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.env_file import EnvFile, is_relevant, read_env
from jace.agent_core.settings.redact import redact
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.settings.trust import Trust, consent_for
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text import revealed

# These say where the record of trust is, so a project that could set them could trust itself.
STATE_FOLDER = ("folders", "state")
_NOT_FOR_PROJECTS = ("JACE_HOME", "JACE_FOLDERS__STATE")


def project_file(path: Path, trust: Trust) -> TomlFile | None:
    title, text = f"This project's settings{trust.where(path.parents[1])}", ""
    try:
        text = read_typed(path, missing_ok=True)
        file = TomlFile(path, text)
        if not file.values:
            return None
    except SettingsError as error:
        if trust.allows(replace(consent_for(path, title, {"broken": text}), text=revealed(str(error)))):
            raise
        return None
    consent = consent_for(path, title, file.values)
    if isinstance(folders := file.values.get("folders"), dict) and "state" in folders:
        consent = replace(consent, text=f"{consent.text}\n(folders.state is ignored in a project)")
    return file if trust.allows(consent) else None


def project_env(path: Path, variables: Mapping[str, str], trust: Trust, wanted: Collection[str]) -> EnvFile:
    """Only Jace's own variables and those `wanted` by MCP servers: the rest belong to the application."""
    file = read_env(path, variables)
    shown = {
        name: value
        for name, value in file.written.items()
        if value and (is_relevant(name) or name in wanted) and name not in _NOT_FOR_PROJECTS
    }
    if not shown and not file.problems:
        return EnvFile(path)
    consent = consent_for(path, f"Variables in this project's .env{trust.where(path.parent)}", shown)
    text = "\n".join(filter(None, [redact(consent.text) if shown else "", *map(revealed, file.problems)]))
    if not trust.allows(replace(consent, text=text)):
        return EnvFile(path)
    return replace(file, values={name: value for name, value in file.values.items() if name in shown})


def same_place(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
