"""The files that run without a question: what hooks, formatters, MCP servers and git start, and what those load."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from jace.agent_core.errors import ToolError
from jace.agent_core.policy.rule_set import file_stamp
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import marked
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.dependencies import is_installed
from jace.agent_core.workspace.git import GitSettings
from jace.agent_core.workspace.programs import candidates, steps

if TYPE_CHECKING:
    from jace.agent_core.policy.shell.line import Command

_HOOK = marked("a hook")
_CONFINED = (_HOOK, marked("a formatter"), marked("a linter"))
_MAX_SCRIPTS = 200
_SCRIPT_BYTES = 100_000
_OWN_PROGRAMS = ("git", "rg", "bash", "bwrap")
# In the home folder.
_START_FILES = (
    *(".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".zshenv", ".zprofile"),
    *(".zshrc", ".zlogin", ".config/fish", ".config/autostart", ".config/systemd/user", "Library/LaunchAgents"),
    *(".gitconfig", ".config/git/config", ".ssh/config", ".ssh/rc"),
)
_PROJECT = regex(r"\$\{?((CLAUDE|JACE)_)?PROJECT_DIR(:-[^}]*)?\}?|\$\(git rev-parse --show-toplevel\)")
_CODE = regex(r".*\.(sh|bash|zsh|py|[cm]?[jt]s|rb|pl|php|lua|ps1|bat|cmd|awk|jar|mk)")
_PYTHON_IMPORT = regex(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+\(?\s*([\w., ]+)")
_NODE_IMPORT = regex(r"""(?:from|import|require)\s*\(?\s*["'](\.[^"']*)["']""")
_NODE_RUNNERS = ("npm", "npx", "pnpm", "yarn", "bun", "bunx")
# By program, the files in any folder that tell it what code to run.
_RECIPES = {
    **dict.fromkeys(_NODE_RUNNERS, "package.json .npmrc .yarnrc* .pnpmfile.cjs"),
    **dict.fromkeys(("uv", "poetry", "pdm"), "pyproject.toml uv.toml setup.py"),
    "make": "makefile gnumakefile *.mk",
    "just": "justfile .justfile",
    "prettier": "prettier.config.* .prettierrc* package.json",
    "eslint": "eslint.config.* .eslintrc* package.json",
    "stylelint": "stylelint.config.* .stylelintrc* package.json",
    "pre-commit": ".pre-commit-config.yaml",
    "mypy": "mypy.ini .mypy.ini pyproject.toml setup.cfg",
    "pylint": "pylintrc .pylintrc pyproject.toml setup.cfg",
    "flake8": ".flake8 setup.cfg tox.ini",
    "rubocop": ".rubocop.yml",
    "cargo": "build.rs rust-toolchain rust-toolchain.toml",
}
# By a word in one of git's hooks, the file that says what the hook runs.
_HOOK_RECIPES = {"pre-commit.com": ".pre-commit-config.yaml", "lefthook": "lefthook*.y*ml"}


class Autorun:
    """The files that run without a question. They are found once, so make a new one when it is `outdated`."""

    def __init__(self, config: Config, environ: Mapping[str, str]) -> None:
        self._config, self._environ = config, environ
        self._paths: dict[Path, str] = {}
        """Files and whole folders, each with what runs it."""
        self.files: set[Path] = set()
        """The same as they are spelled, less the installed packages of programs that the sandbox confines too."""
        self._names: dict[str, str] = {}
        self._python_folders: dict[Path, str] = {}
        """Where a file named after a standard module would be imported in its place."""
        self._stamps: dict[Path, object] = {}
        self._followed: set[Path] = set()
        here = tuple(dict.fromkeys([config.root, *config.project_folders]))
        for hooks in config.hook_files:
            self._entries(hooks.events, here, _HOOK)
        for servers in config.mcp_files:
            self._entries(servers.servers, here, marked("an MCP server"))
        tools = config.settings.tools
        for by, table in ((marked("a formatter"), tools.formatters), (marked("a linter"), tools.linters)):
            for line in table.values():
                self._line(line, here, by)
        if start := environ.get("BASH_ENV"):
            self._script(config.root / start, here, marked("every shell"))
        for name in _START_FILES:
            self._add(config.origin.user_home / name, marked("your login, shell, git or ssh"))
        for name in _OWN_PROGRAMS:
            for path in candidates(name, environ, config.root):
                if not os.path.isdir(path):  # noqa: PTH112
                    self._add(path, "Jace")
        if sys.prefix != sys.base_prefix:
            self._add(Path(sys.prefix), "Jace")
        self._git()

    def outdated(self, config: Config, environ: Mapping[str, str]) -> bool:
        changed = any(file_stamp(path) != stamp for path, stamp in self._stamps.items())
        return changed or config is not self._config or environ != self._environ

    def runner_of(self, path: Path, *, below: bool = False) -> str:
        """What runs this file by itself, such as "a hook". With `below`, a file in this folder counts too."""
        lowered = _lowered(path)
        found = [self._paths.get(each, "") for each in (lowered, *lowered.parents)]
        found += [by for pattern, by in self._names.items() if fnmatchcase(lowered.name, pattern)]
        module = lowered.parent if lowered.stem == "__init__" else lowered
        if lowered.suffix in (".py", ".pyc") and module.stem in sys.stdlib_module_names:
            found.append(self._python_folders.get(module.parent, ""))
        if below:
            inside = (each for each in self._paths if each.is_relative_to(lowered))
            found += [self._paths[each] for each in inside if os.path.lexists(path / each.relative_to(lowered))]
        return next(filter(None, found), "")

    def _add(self, path: Path, by: str) -> None:
        """Record a path and the links on its way. Links to folders are left out: a folder covers all in it."""
        for step in steps(path):
            if os.path.islink(step) and os.path.isdir(step):  # noqa: PTH112, PTH114
                continue
            if not self._config.root.is_relative_to(step):
                self._paths.setdefault(_lowered(step), by)
                if by not in _CONFINED or not any(map(is_installed, (step, *step.parents))):
                    self.files.add(step)

    def _entries(self, value: object, folders: tuple[Path, ...], by: str) -> None:
        """Follow each `command`, with its `args`, at any depth of a hook or server file. A hook may be a string."""
        if isinstance(value, Mapping) and isinstance(command := value.get("command"), str):
            if isinstance(cwd := value.get("cwd"), str):
                folders += tuple(folder / self._config.origin.expand_user(_PROJECT.sub(".", cwd)) for folder in folders)
            if isinstance(arguments := value.get("args"), list):
                command = shlex.join(_PROJECT.sub(".", str(word)) for word in (command, *arguments))
            self._line(command, folders, by)
        elif isinstance(value, Mapping):
            self._entries([item for key, item in value.items() if key != "matcher"], folders, by)
        elif isinstance(value, list):
            for item in value:
                self._entries(item, folders, by)
        elif isinstance(value, str) and by == _HOOK:
            self._line(value, folders, by)

    def _line(self, text: str, folders: tuple[Path, ...], by: str) -> None:
        from jace.agent_core.policy.shell.parser import parse

        for command in parse(_PROJECT.sub(".", text), folders[0]).commands:
            places = map(Path, filter(None, command.folders))
            entered = (os.path.relpath(each, folders[0]) if each.drive == folders[0].drive else each for each in places)
            # After a `cd`, a path from $CLAUDE_PROJECT_DIR still starts at the top.
            starts = tuple(dict.fromkeys(folder / way for way in (*entered, ".") for folder in folders))
            if command.words:
                self._command(command, starts, by)

    def _command(self, command: "Command", folders: tuple[Path, ...], by: str) -> None:
        from jace.agent_core.policy.shell import programs

        # What a script finds by `$(dirname "$0")/lib.sh` or `$HERE/lib.sh` is looked for in each of the folders.
        name, *words = (re.sub(r"^.*[$`][^/]*/", "./", word.text) for word in command.words)
        for folder in folders:
            for path in candidates(name, self._environ, folder):
                self._program(path, folders, by)
        if command.program in programs.HARMLESS | programs.WRITERS | {"git"}:
            return
        for program in (
            command.program,
            *command.values("-m"),
            *(words[:2] if command.program in _NODE_RUNNERS else ()),
        ):
            self._names |= dict.fromkeys(_RECIPES.get(program, "").split(), by)
        for folder in folders:
            if command.program in _NODE_RUNNERS:
                self._add(folder / "node_modules", by)
                self._package_scripts(folder, words, by)
            if command.program.startswith("python") and command.has_argument("-[mc].*"):
                self._python_folders[_lowered(folder)] = by
                for module in command.values("-m"):
                    self._module(folder, f"{module}.__main__", by)
            for word in words:
                path = folder / word.rpartition("=")[2]
                if "\0" not in word and (_CODE.fullmatch(word) or os.path.isfile(path)):  # noqa: PTH113
                    self._script(path, folders, by)

    def _program(self, path: Path, folders: tuple[Path, ...], by: str) -> None:
        if os.path.isdir(path):  # noqa: PTH112
            return
        # An installed program loads the packages that were installed with it.
        installed = path.parent.name == ".bin" or os.path.lexists(path.parent.parent / "pyvenv.cfg")
        if installed and os.path.lexists(path):
            self._add(path.parent.parent, by)
        self._script(path, folders, by)

    def _script(self, path: Path, folders: tuple[Path, ...], by: str) -> None:
        self._add(path, by)
        path = Path(os.path.realpath(path))
        near = any(map(path.is_relative_to, (*self._config.project_folders, self._config.origin.user_home)))
        installed = {"node_modules", "site-packages"} & set(path.parts)
        if path in self._followed or installed or not near or not (text := self._read(path)):
            return
        self._followed.add(path)
        launcher = text.partition("\n")[0] if text.startswith("#!") else ""
        if len(self._followed) > _MAX_SCRIPTS:
            return
        if path.suffix == ".py" or "python" in launcher:
            self._python_folders[_lowered(path.parent)] = by
            for package, names in _PYTHON_IMPORT.findall(text):
                start = path.parent.joinpath(*[".."] * (len(package) - len(package.lstrip(".")) - 1))
                for folder in dict.fromkeys([start, *folders]):
                    for each in filter(None, map(str.split, names.split(","))):
                        self._module(folder, f"{package}.{each[0]}", by)
        elif re.fullmatch(r"\.[cm]?[jt]s", path.suffix) or "node" in launcher:
            for target in _NODE_IMPORT.findall(text):
                for ending in ("", ".js", ".ts", ".cjs", ".mjs", "/index.js", "/index.ts"):
                    if not os.path.isdir(module := path.parent / f"{target}{ending}"):  # noqa: PTH112
                        self._script(module, folders, by)
        elif path.suffix in (".sh", ".bash", ".zsh") or "sh" in launcher or not (path.suffix or launcher):
            self._line(text, tuple(dict.fromkeys([*folders, path.parent])), by)

    def _module(self, folder: Path, dotted: str, by: str) -> None:
        """Follow the files that Python may run for an import."""
        path = folder
        for part in filter(None, dotted.split(".")):
            path /= part
            self._script(path.with_name(f"{part}.py"), (folder,), by)
            self._script(path / "__init__.py", (folder,), by)

    def _package_scripts(self, folder: Path, names: list[str], by: str) -> None:
        with suppress(ValueError, AttributeError, RecursionError):
            scripts = json.loads(self._read(folder / "package.json")).get("scripts")
            for name in names:
                if isinstance(line := scripts.get(name), str) and folder / name not in self._followed:
                    self._followed.add(folder / name)
                    self._line(line, (folder,), by)

    def _git(self) -> None:
        """Record git's hooks, and its files of settings outside `.git`."""
        for folder in self._config.project_folders:
            self._stamps[folder / ".git/config"] = file_stamp(folder / ".git/config")
        if not any(os.path.lexists(folder / ".git") for folder in self._config.project_folders):
            return
        with suppress(ToolError, OSError):
            git = GitSettings.read(self._config.root, self._environ, self._config.root)
            files = {setting.file for setting in git.settings if setting.file}
            for setting in git.named(r"(?s)include(if\..*)?\.path"):
                files.add((setting.file or git.folder).parent / self._config.origin.expand_user(setting.value))
            for file in files:
                self._stamps[file] = file_stamp(file)
                self._add(file, "git")
            for setting in git.named(r"(?s)core\.fsmonitor|diff\.external|(diff|filter|merge|hook)\..*\.\w+"):
                for word in setting.value.split():
                    if os.path.isfile(path := git.folder / word.strip("'\"")):  # noqa: PTH113
                        self._add(path, "git")
            if git.hooks:
                self._stamps[git.hooks] = file_stamp(git.hooks)
                # Husky keeps stubs in .husky/_, which run the files beside that folder.
                self._add(git.hooks.parent if git.hooks.name == "_" else git.hooks, "git")
                for hook in (hook for hook in git.hooks.iterdir() if hook.suffix != ".sample" and hook.is_file()):
                    self._add(hook, "git")
                    text = self._read(hook)
                    self._names |= {recipe: "git" for word, recipe in _HOOK_RECIPES.items() if word in text}

    def _read(self, path: Path) -> str:
        """A file's text. Empty for one that is missing, large or binary."""
        self._stamps[path] = file_stamp(path)
        with suppress(OSError, ValueError):
            if path.is_file() and path.stat().st_size <= _SCRIPT_BYTES and b"\0" not in (data := path.read_bytes()):
                return data.decode("utf-8-sig", "replace")
        return ""


def _lowered(path: Path) -> Path:
    """The path in lower case, since the file systems of macOS and Windows ignore case."""
    return Path(os.path.normpath(path).lower())
