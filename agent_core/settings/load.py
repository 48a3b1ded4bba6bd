"""Reads the layers of settings: flags, environment, the project's file, the user's file."""

from pathlib import Path
from typing import Any

from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.schema import Settings


def load(origin: Origin) -> Config:
    values: dict[str, Any] = {
        key: origin.environ[name]
        for key in ("model", "base_url", "api_key", "context_window")
        if (name := f"JACE_{key.upper()}") in origin.environ
    }
    for key, value in origin.flags.items():
        table, _, name = key.rpartition(".")
        (values.setdefault(table, {}) if table else values)[name] = value
    home = Path(origin.environ.get("JACE_HOME") or Path(origin.environ["HOME"], ".jace"))
    return Config(origin, Settings.model_validate(values), home, variables=origin.environ)
