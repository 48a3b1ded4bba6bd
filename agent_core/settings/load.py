"""Reads the layers of settings: flags, environment, the project's file, the user's file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.entries import Entry, from_file, from_flags, from_variables
from jace.agent_core.settings.env_file import EnvFile, read_env
from jace.agent_core.settings.hook_files import read_hook_files
from jace.agent_core.settings.keys import is_secret
from jace.agent_core.settings.mcp_files import read_mcp_files
from jace.agent_core.settings.merge import merge, resolve
from jace.agent_core.settings.project import STATE_FOLDER, project_env, project_file, same_place
from jace.agent_core.settings.prompt_files import read_prompt_files
from jace.agent_core.settings.sections.state import Folders
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.settings.trust import Trust
from jace.agent_core.settings.typed_file import read_typed


def load(origin: Origin, *, draft: TomlFile | None = None, on_top: Sequence[Entry] = ()) -> Config:
    """A bad setting raises `SettingsError`. To try out a change, `draft` stands in for the user's file."""
    environ = {name: value for name, value in origin.environ.items() if value.strip()}
    home_env = read_env(origin.user_home / ".env", environ)
    variables = {**home_env.values, **environ}
    home = origin.expand_user(variables.get("JACE_HOME", "~/.jace").strip()).absolute()
    path = origin.config_file or home / "config.toml"
    user_file = draft or TomlFile(path, read_typed(path, missing_ok=origin.config_file is None))

    below = from_file(user_file)
    flags = [*from_flags(origin.flags), *on_top]
    own = [*below, *_from_env(home_env, below), *from_variables(environ, below), *flags]
    state = [Entry(e.key, resolve(e, variables), e.source) for e in own if e.key == STATE_FOLDER][-1:]
    folder = state[0].value if state else Folders.model_fields["state"].default
    trust = Trust(home / origin.expand_user(str(folder)), origin.trust)

    root = Path(os.path.realpath(origin.root))
    local_path, local_env = root / ".jace" / "config.toml", EnvFile(root / ".env")
    mcp_files, wanted = read_mcp_files(home, root, trust)
    if not same_place(root, origin.user_home):
        is_users = same_place(local_path, path) or same_place(local_path.parent, home)
        if not is_users and (local_file := project_file(local_path, trust)):
            below += from_file(local_file)
        if not same_place(local_env.path, home_env.path):
            local_env = project_env(local_env.path, variables, trust, wanted - {*environ, "HOME", "PROJECT_DIR"})
    hook_files = read_hook_files(home, origin.user_home, root, trust)
    prompt_files = read_prompt_files(home, root, trust)

    entries = [*below, *_from_env(home_env, below), *_from_env(local_env, below)]
    entries += [*from_variables(environ, below), *flags]
    variables = {**home_env.values, **local_env.values, **environ}
    merged = merge([entry for entry in entries if entry.key != STATE_FOLDER] + state, variables)
    secrets = merged.secrets.union(*map(_keys_in, (home_env.values, local_env.values, environ)))
    config = Config(
        origin,
        merged.settings,
        home,
        variables=variables,
        sources=merged.sources,
        pending=tuple(trust.pending),
        trusted=tuple(trust.trusted),
        secrets=frozenset(secrets),
        unresolved=merged.unresolved,
        mcp_files=mcp_files,
        hook_files=hook_files,
        prompt_files=prompt_files,
    )
    chosen = config.settings.models.get(config.settings.model)
    config.check_platform(chosen.platform if chosen else config.settings.model.partition("/")[0])
    return config


def _from_env(file: EnvFile, weaker: Sequence[Entry]) -> list[Entry]:
    if file.problems:
        raise SettingsError("\n".join(file.problems))
    return from_variables(file.values, weaker, file)


def _keys_in(variables: Mapping[str, str]) -> set[str]:
    return {
        value.strip()
        for name, value in variables.items()
        if name.endswith("_API_KEY") or (name.startswith("JACE_") and is_secret(name))
    }
