"""Reads the layers of settings: flags, environment, the project's files, the user's file."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.core_tables import Folders
from jace.agent_core.settings.env_file import EnvFile, read_env
from jace.agent_core.settings.extension_files import read_hook_files, read_mcp_files, read_prompt_files
from jace.agent_core.settings.keys import is_secret
from jace.agent_core.settings.layers import Entry, from_file, from_flags, from_variables, merge, resolve
from jace.agent_core.settings.project_config import (
    STATE_FOLDER,
    for_working_folder,
    project_env,
    project_file,
    rule_folders,
    same_place,
)
from jace.agent_core.settings.project_names import ProjectNames, unnamed_with_rules
from jace.agent_core.settings.project_top import project_folders, top_of
from jace.agent_core.settings.schema import Settings
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.settings.trust import Trust
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text.language import Message


def load(origin: Origin, *, draft: TomlFile | None = None, on_top: Sequence[Entry] = ()) -> Config:
    """Load the settings of a run. A bad one raises `SettingsError`.

    To try out a change, `draft` stands in for the user's file, and `on_top` overrides even the flags.
    """
    environ = {name: value for name, value in origin.environ.items() if value.strip()}
    home_env = read_env(origin.user_home / ".env", environ)
    variables = {**home_env.values, **environ}
    home = origin.expand_user(variables.get("JACE_HOME", "~/.jace").strip()).absolute()
    path = origin.config_file or home / "config.toml"
    user_file = draft or TomlFile(path, read_typed(path, missing_ok=origin.config_file is None))

    files = [from_file(user_file)]
    below = list(files[0])
    flags = [*from_flags(origin.flags), *on_top]
    # Only the user's own layers may say where the record of trust is.
    own = [*below, *_from_env(home_env, below), *from_variables(environ, below), *flags]
    state = [Entry(e.key, resolve(e, variables), e.source) for e in own if e.key == STATE_FOLDER][-1:]
    folder = state[0].value if state else Folders().state
    state_folder, folders = home / origin.expand_user(str(folder)), origin.project_folders
    for earlier in unnamed_with_rules(state_folder):
        _recognise(state_folder, project_folders(earlier, origin.user_home, origin.default_home), origin)
    names = _recognise(state_folder, folders, origin)
    trust = Trust(state_folder, names, folders[-1], origin.trust)

    mcp_files, wanted = read_mcp_files(home, folders, trust)
    local_envs = []
    for local in (local for local in folders if not same_place(local, origin.user_home)):
        local_path = local / ".jace" / "config.toml"
        is_users = same_place(local_path, path) or same_place(local_path.parent, home)
        if not is_users:
            files.append([replace(entry, folder=local) for entry in project_file(local_path, trust, below)])
            below += files[-1]
        if not same_place(local / ".env", home_env.path):
            needed = wanted - {*environ, "HOME", "PROJECT_DIR"}
            local_envs.append(project_env(local / ".env", variables, trust, needed, below))
    hook_files = read_hook_files(home, origin, trust)
    prompt_files = read_prompt_files(home, folders, trust)

    layers, variables = [*files, _from_env(home_env, below)], dict(home_env.values)
    for local_env in local_envs:
        layers.append([replace(entry, folder=local_env.path.parent) for entry in _from_env(local_env, below)])
        variables |= local_env.values
    layers += [from_variables(environ, below), flags]
    variables |= environ
    layers = [[e for e in for_working_folder(layer, origin, variables) if e.key != STATE_FOLDER] for layer in layers]
    merged = merge([*layers, state], variables)
    secrets = merged.secrets.union(_keys_in(environ), *(_keys_in(file.values) for file in (home_env, *local_envs)))
    config = Config(
        origin,
        _for_headless(merged.settings) if origin.headless else merged.settings,
        home,
        names,
        variables=variables,
        sources=merged.sources,
        pending=tuple(trust.pending),
        trusted=tuple(trust.trusted),
        secrets=frozenset(secrets),
        unresolved=merged.unresolved,
        mcp_files=mcp_files,
        hook_files=hook_files,
        prompt_files=prompt_files,
        rule_folders=rule_folders(list(chain(*layers)), origin, variables),
    )
    chosen = config.settings.models.get(config.settings.model)
    config.check_platform(chosen.platform if chosen else config.settings.model.partition("/")[0])
    return config


def _recognise(state: Path, folders: Sequence[Path], origin: Origin) -> ProjectNames:
    tops = {top_of(folders[:end], origin.default_home) for end in range(1, len(folders) + 1)}
    return ProjectNames.updated(state, folders[-1], tops)


def _from_env(file: EnvFile, weaker: Sequence[Entry]) -> list[Entry]:
    if file.problems:
        raise SettingsError(Message.joined("\n", file.problems))
    return from_variables(file.values, weaker, file)


def _for_headless(settings: Settings) -> Settings:
    if (limits := settings.limits).max_steps is not None:
        return settings
    return replace(settings, limits=replace(limits, max_steps=limits.headless_max_steps))


def _keys_in(variables: Mapping[str, str]) -> set[str]:
    return {
        value.strip()
        for name, value in variables.items()
        if name.endswith("_API_KEY") or (name.startswith("JACE_") and is_secret(name))
    }
