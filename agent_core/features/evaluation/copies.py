"""Clean copies of the project: each is a repository of one commit, which runs with the checkout's dependencies."""

import asyncio
import json
import os
import shutil
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import ToolError
from jace.agent_core.features.checks.early_exits import watching_node
from jace.agent_core.features.checks.running import Output, proven
from jace.agent_core.features.evaluation.history import History, Tree
from jace.agent_core.secrets.files import keys_in
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.settings.config import Config
from jace.agent_core.text import duration, one_line, printable
from jace.agent_core.text.decoding import readable
from jace.agent_core.workspace.dependencies import installed_folders, lend_dependencies, site_packages
from jace.agent_core.workspace.git import run_git
from jace.agent_core.workspace.shell import environment, shell_command
from jace.agent_core.workspace.walk import remove_folder
from jace.agent_core.workspace.workspace import Workspace

_GIT_SECONDS = 900
_OUTPUT_BYTES = 8_000_000
_SUBMODULE = "160000"
_HIDDEN_FOLDERS = ("state", "sessions", "evals", "snapshots", "worktrees", "index")
"""These hold later versions of the files. They need not be under JACE_HOME, which every sandbox hides."""
_OWN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"} | {
    f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in (("NAME", "Jace"), ("EMAIL", ""))
}


class Copy(Struct, frozen=True):
    top: Path
    config: Config
    """The user's settings, with the project's folder in this copy as the root."""
    variables: Mapping[str, str]
    confined: bool
    workspace: Workspace
    """Where `run` starts commands. Whoever calls that closes it."""

    async def run(self, command: str, seconds: float) -> Output:
        environ = environment(self.config) | dict(self.variables)

        async def run(line: str, folder: str, variables: Mapping[str, str]) -> Output:
            return await self._run(line, self.workspace.root / folder, environ | dict(variables), seconds)

        return await proven(await run(command, "", watching_node(command, self.workspace.root, environ)), command, run)

    async def _run(self, command: str, folder: Path, environ: dict[str, str], seconds: float) -> Output:
        workspace, printed = self.workspace, bytearray()

        def keep(data: bytes) -> None:
            printed.extend(data)
            del printed[:-_OUTPUT_BYTES]

        if self.confined:
            workspace.sandbox = await workspace.own_sandbox(self.config)
            workspace.sandbox.hidden = keys_in(self.config.origin.user_home)
            await asyncio.to_thread(workspace.sandbox.find_shared_files, workspace.root)
        environ = environ | {"PWD": str(folder)}
        started = time.monotonic()
        process = workspace.start(shell_command(command, environ, project=workspace.root), environ, keep, folder=folder)
        ended, took = await process.wait(seconds), time.monotonic() - started
        await process.stop()
        late = "" if ended else f"it was stopped after {duration(seconds)}"
        return Output(ended and process.code == 0, printable(readable(bytes(printed))), workspace.root, took, late)


class Copies:
    """Makes copies. Git's objects are read from the user's repository, and nothing is ever written there."""

    def __init__(self, config: Config, history: History, confined: bool) -> None:
        self.confined = confined
        self._config, self._history = config, history
        self._top = history.repository.top.resolve()
        self._name = self._top.name or "project"

    async def open(self) -> None:
        self._objects, places = await self._history.places()
        self._generated = await self._history.generated_files()
        self._format = "sha1" if len(await self._history.repository.head()) == 40 else "sha256"
        self.installed = await asyncio.to_thread(
            lambda: list(
                dict.fromkeys(each for root in (self._config.root, self._top) for each in installed_folders(root))
            )
        )
        own = await asyncio.to_thread(list, _own_releases(self._config.root, self.installed))
        self._hidden = (*places, *own, *map(self._config.folder, _HIDDEN_FOLDERS))

    async def write(self, folder: Path, tree: Tree, more_objects: Sequence[Path] = ()) -> Path:
        """Make a repository in `folder` with these files and no other object. Returns its top."""
        await remove(folder)
        make_private_folder(top := folder / self._name)
        await self._git(top, "init", "--quiet", "--template=", f"--object-format={self._format}")
        blobs = "".join(dict.fromkeys(f"{blob}\n" for mode, blob in tree.values() if mode != _SUBMODULE))
        # Writing an object that an alternate has would touch its file there, so only this one command knows them.
        sources = os.pathsep.join(json.dumps(str(each), ensure_ascii=False) for each in (self._objects, *more_objects))
        pack = ("pack-objects", "--quiet", "--window=0", ".git/objects/pack/pack")
        await self._git(top, *pack, stdin=blobs, GIT_ALTERNATE_OBJECT_DIRECTORIES=sources)
        entries = "".join(f"{mode} {blob}\t{path}\0" for path, (mode, blob) in tree.items())
        await self._git(top, "update-index", "-z", "--index-info", stdin=entries)
        await self._git(top, "checkout-index", "--all", "--force", "--index")
        await self._git(top, "-c", "gc.auto=0", "commit", "--quiet", "--allow-empty", "--message=Start")
        return top

    async def at(self, folder: Path) -> Copy:
        """The copy that `write` made in `folder`, ready to run."""
        top = folder.resolve() / self._name
        root = top / self._history.repository.prefix
        variables = await asyncio.to_thread(self._lend, top, root)
        # Python would otherwise write its caches into the checkout's environment.
        environ = _without_git(self._config.origin.environ) | {"PYTHONDONTWRITEBYTECODE": "1"}
        config = replace(
            self._config,
            origin=replace(self._config.origin, root=root, environ=environ),
            sandbox_hides=self._hidden,
            sandbox_shows=(top, *self.installed),
        )
        return Copy(top, config, variables, self.confined, Workspace(root))

    @asynccontextmanager
    async def temporary(self, folder: Path, tree: Tree, more_objects: Sequence[Path] = ()) -> AsyncIterator[Copy]:
        try:
            await self.write(folder, tree, more_objects)
            copy = await self.at(folder)
            try:
                yield copy
            finally:
                await copy.workspace.close()
        finally:
            await remove(folder)

    async def work_in(self, copy: Copy, git_dir: Path) -> tuple[Tree, bytes]:
        """A copy's files as they are now, and their patch. `git_dir` is its `.git` from before anyone worked there."""
        (git_dir / "index.lock").unlink(missing_ok=True)
        git = ("--git-dir", str(git_dir), "--work-tree", ".")
        await self._git(copy.top, *git, "add", "--all", "--ignore-errors", fine=(0, 1))
        rows = os.fsdecode(await self._git(copy.top, *git, "ls-files", "-z", "--stage")).split("\0")[:-1]
        lent = tuple(f"{each.relative_to(self._top).as_posix()}/" for each in self.installed)
        entries = ((path, entry.split()) for entry, _, path in (row.partition("\t") for row in rows))
        tree = {path: (mode, blob) for path, (mode, blob, _) in entries if not f"{path}/".startswith(lent)}
        return tree, await self._git(copy.top, *git, "diff", "--cached", "--binary")

    def _lend(self, top: Path, root: Path) -> dict[str, str]:
        root.mkdir(parents=True, exist_ok=True)
        for path in self._generated:
            if not os.path.lexists(target := top / path) and target.parent.is_dir() and target.resolve() == target:
                shutil.copy2(self._top / path, target)
        environ = environment(self._config)
        variables = lend_dependencies(self._config.root, root, environ)
        return lend_dependencies(self._top, top, environ | variables) if root != top else variables

    async def _git(
        self, folder: Path, *arguments: str, stdin: str = "", fine: tuple[int, ...] = (0,), **variables: str
    ) -> bytes:
        environ = _without_git(environment(self._config)) | _OWN_GIT | variables
        done = await run_git(Workspace(folder), arguments, environ, stdin=os.fsencode(stdin), seconds=_GIT_SECONDS)
        if done.code not in fine:
            raise ToolError(
                "git failed in the copy at {folder}: {said}", folder=folder, said=one_line(readable(done.errors), 300)
            )
        return done.output


def _without_git(environ: Mapping[str, str]) -> dict[str, str]:
    """Under a git hook, variables such as GIT_DIR would lead a copy's git to the user's repository."""
    return {name: value for name, value in environ.items() if not name.startswith("GIT_")}


def _own_releases(project: Path, installed: Sequence[Path]) -> Iterator[Path]:
    """Installed copies of the project itself. They are newer than any task, so they hold its answer."""
    names = [path.parent.name for pattern in ("*/__init__.py", "src/*/__init__.py") for path in project.glob(pattern)]
    names += [path.name for path in (*project.glob("*.py"), *project.glob("src/*.py"))]
    for folder in installed:
        if folder.name == "node_modules":
            with suppress(OSError, ValueError, LookupError, TypeError):
                found = [folder / json.loads((project / "package.json").read_bytes())["name"].strip("./")]
                yield from (path for path in found if path != folder and not path.is_symlink())
        for packages in site_packages(folder):
            yield from (packages / name for name in names if not (packages / name).is_symlink())


async def remove(folder: Path) -> None:
    await asyncio.to_thread(remove_folder, folder)
