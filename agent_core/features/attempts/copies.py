"""The worktrees of a round. Each is deleted when its turn ends, once its work is saved with the session."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import Notice, ToolFinished
from jace.agent_core.events.attempts import attempt_name
from jace.agent_core.features.attempts.feature import open_rounds
from jace.agent_core.features.worktrees.checkout import Capture
from jace.agent_core.features.worktrees.feature import Merges
from jace.agent_core.features.worktrees.pending import uncancelled
from jace.agent_core.features.worktrees.worktrees import Worktree, Worktrees
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.storage.blobs import Blobs
from jace.agent_core.storage.codec import read_events
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.text import some_message
from jace.agent_core.text.language import tr

_SAVED = "refs/worktree/saved"
"""A ref of the worktree's own, which goes with it."""


class Copies:
    """An attempt's work is saved as a git bundle of one commit, whose parent has the files that it began with."""

    def __init__(self, runner: Runner, worktrees: Worktrees, round_id: str, blobs: Blobs | None = None) -> None:
        self.worktrees = worktrees
        self.staying: set[str] = set()
        """The worktrees that the user has been sent to, which outlast the round."""
        self.passed_over: set[str] = set()
        """Those that lost to another, and so go even with files that git cannot keep."""
        self._unused: set[str] = set()
        """Those in which no attempt has begun."""
        self._unchanged: set[str] = set()
        """Those that ended with nothing to save."""
        self._runner, self._merger = runner, runner.feature(Merges).merger
        self._blobs = blobs or runner.log.blobs
        self._prefix = attempt_name(round_id, "")
        self._note = StateFile(open_rounds(runner.config) / f"{round_id}.json")
        self._lock = FileLock(self._note.path.with_suffix(".held"), thread_local=False, blocking=False)
        self._one_at_a_time = asyncio.Lock()
        """Git can fail on a worktree while it makes or removes another."""

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Surrounds all use of the worktrees. If Jace is killed within, the next start tidies up."""
        make_private_folder(self._note.path.parent)
        with self._lock:
            with self._note.edit() as data:
                data["blobs"] = str(self._blobs.folder)
            try:
                yield
            finally:
                await uncancelled(self._tidy())

    async def recover(self) -> bool:
        """Tidy up after a Jace that was killed. Returns False if the round is still running."""
        with suppress(Timeout), self._lock:
            await uncancelled(self._tidy())
            return True
        return False

    async def make(self, name: str, start: Capture) -> None:
        self._merger.in_use.add(name)
        async with self._one_at_a_time:
            tree = await self.worktrees.new(name, start=start)
        self._unused.add(name)
        await self._merger.equip(self.worktrees, tree)
        self._unused.discard(name)

    async def restore(self, name: str) -> None:
        """Make an attempt's worktree again from what was saved, unless it has stayed."""
        if name in await self.worktrees.all():
            return
        saved, main = await self._saved(name), self.worktrees.main
        base = await main.find(f"{saved}^")
        await self.make(name, Capture(base, await main.withheld(base)))
        await self.worktrees.checkout(await self.worktrees.get(name)).git("reset", "-q", "--keep", saved)

    async def save(self, name: str) -> Capture | None:
        """Stop what runs in a worktree, and save its work. Returns None if that was done when the attempt ended."""
        await self._runner.leave(self.worktrees.root(name))
        tree = (await self.worktrees.all()).get(name)
        if not tree or name in self._unchanged or self._bundle(name).exists() or not self.worktrees.root(name).is_dir():
            return None
        checkout, now = self.worktrees.checkout(tree), await self.worktrees.now(tree)
        if await checkout.find(files := f"{now.commit}^{{tree}}") == await checkout.find(f"{tree.base}^{{tree}}"):
            self._unchanged.add(name)
            return now
        commit = await checkout.git("commit-tree", "--no-gpg-sign", "-m", name, "-p", tree.base, files)
        await checkout.git("update-ref", _SAVED, commit)
        known = [f"^{head}"] if (head := await self.worktrees.main.find("HEAD")) else []
        make_private_folder(self._blobs.folder)
        self._blobs.path(f"{name}.bundle.lock").unlink(missing_ok=True)  # A kill may have left it.
        await checkout.git("bundle", "create", "-q", str(self._bundle(name)), _SAVED, *known)
        return now

    async def patch(self, name: str) -> str:
        """What an attempt changed, with its secrets masked."""
        main = self.worktrees.main
        if tree := (await self.worktrees.all()).get(name):
            return await self.worktrees.patch(tree)
        if not self._bundle(name).exists():
            return ""
        saved = await self._saved(name)
        return await asyncio.to_thread(main.secrets.mask, await main.patch(f"{saved}^", saved))

    def _bundle(self, name: str) -> Path:
        return self._blobs.path(f"{name}.bundle")

    async def _saved(self, name: str) -> str:
        """Put an attempt's commit into the repository, on no branch, and return its id."""
        return (await self.worktrees.main.git("bundle", "unbundle", str(self._bundle(name)))).split()[0]

    async def _tidy(self) -> None:
        folders = await asyncio.to_thread(lambda: [each.name for each in self.worktrees.folder.iterdir()])
        trees = await self.worktrees.all()
        names = sorted({each for each in (*trees, *folders) if each.startswith(self._prefix)})
        await asyncio.gather(*(self._remove(name, trees.get(name)) for name in names))
        await asyncio.to_thread(self._forget)

    async def _remove(self, name: str, tree: Worktree | None) -> None:
        try:
            now = await self.save(name) if (used := name not in self._unused) else None
            if name in self.staying:
                return
            if tree and used and name not in self.passed_over and (unsaved := await self._unsaved(tree, now)):
                raise ToolError(
                    "Git cannot keep {paths}, in {folder}.",
                    paths=some_message(unsaved, 5),
                    folder=self.worktrees.root(name),
                )
            async with self._one_at_a_time:
                await self.worktrees.discard(name)
        except (JaceError, OSError) as error:
            text = tr("The worktree {name} stays. {error} /worktree remove {name} deletes it.", name=name, error=error)
            self._runner.bus.publish(Notice(level="warning", text=text))
        finally:
            self._merger.in_use.discard(name)

    async def _unsaved(self, tree: Worktree, now: Capture | None) -> list[str]:
        """The work that no commit holds. Of ignored files, only those that the attempt wrote itself are work."""
        if not (paths := await self.worktrees.uncommittable(tree, now)):
            return []
        ignored = await self.worktrees.ignored(tree)
        written = await asyncio.to_thread(self._written, tree.name)
        return [path for path in paths if path not in ignored or any(each.startswith(path) for each in written)]

    def _written(self, agent_id: str) -> Collection[str]:
        calls = (each for each in read_events(self._blobs.folder.parent / LOG_FILE) if isinstance(each, ToolFinished))
        edits = (call for call in calls if (call.agent_id, call.effect, call.status) == (agent_id, "write", "ok"))
        return {self.worktrees.prefix + file.path for edit in edits for file in edit.display.by_file()}

    def _forget(self) -> None:
        for file in self._note.path.parent.glob(f"*{self._note.path.stem}.*"):
            with suppress(OSError):
                file.unlink()


async def recover(runner: Runner) -> None:
    """Save and delete the worktrees of the rounds whose Jace was killed."""
    for path in sorted(open_rounds(runner.config).glob("*.json")):
        try:
            note, worktrees = StateFile(path), await Worktrees.open(runner.config)
            if not (data := note.read()):
                continue
            blobs = Blobs(Path(note.shaped(data.get("blobs"), str)))
            if await Copies(runner, worktrees, path.stem, blobs).recover():
                session = blobs.folder.parent.name
                if session == runner.log.id:
                    text = tr("Jace was killed during attempts. Their work is saved, and /attempts compares it.")
                else:
                    text = tr(
                        "Jace was killed during attempts. Their work is saved, and /attempts compares it, after "
                        "/resume {session}.",
                        session=session,
                    )
                runner.bus.publish(Notice(level="warning", text=text))
        except (JaceError, OSError) as error:
            text = tr(
                "The worktrees of some attempts were left behind; /worktree list shows them. {error}", error=error
            )
            runner.bus.publish(Notice(level="warning", text=text))
