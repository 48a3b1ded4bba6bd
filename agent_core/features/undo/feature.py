"""The undo feature: its hooks, which save files before each call, and the tool revert_turn."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, Unpack

from msgspec import Meta

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import MAIN, Emit, Event, Notice, SessionStarted, TurnStarted, UserMessage
from jace.agent_core.events.changes import FileChange, FilesChanged, Version
from jace.agent_core.events.display import Display
from jace.agent_core.events.features import JobEnded, JobStarted
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.features.undo.store import RESTORING, Store, store_folder
from jace.agent_core.features.undo.timeline import Selection, Timeline
from jace.agent_core.features.undo.worker import Worker
from jace.agent_core.text.language import Message, marked, plural, tr
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace import edit_journal
from jace.agent_core.workspace.files import reserved

if TYPE_CHECKING:
    from jace.agent_core.features.undo.attribution import WatchedCall
    from jace.agent_core.features.undo.reach import Reach
    from jace.agent_core.features.undo.revert import Revert, Reverted, Review
    from jace.agent_core.features.undo.tracker import Tracker
    from jace.agent_core.features.undo.write_turns import WriteTurns

OFF = marked("Snapshots are off (snapshots.enabled), so nothing was saved.")
# By then the first request is on its way, and does not have to share the processor with a snapshot.
_WARM_AFTER_SECONDS = 1
_NEXT_CHECK_SECONDS = 2
"""A check that starts this soon after another shares its snapshots. No turn waits for the one after its checks."""
_MOST_RESERVED = 50
"""The most files that one call reserves, since each holds a descriptor open."""

Span = tuple[str, Version | None, Version | None]
"""A path, with its first and its last version."""


class Options(TypedDict, total=False):
    """The options of a revert. `Revert` describes them."""

    preview: bool
    everything: bool
    skip_conflicts: bool
    any_branch: bool


class Undo(Feature):
    records_calls = True
    routine = (TurnStarted, UserMessage)

    def __init__(self) -> None:
        self.timeline = Timeline()
        self.last_review: dict[int, Review] = {}
        """The review that was shown last, under its id. A revert applies to it, not to a newer diff."""
        self.compared: dict[Span, FileChange] = {}
        """The net changes as last counted, so that an edit costs only its own file's diff."""
        self._session = ""
        self._emit: Emit | None = None
        self._worker: Worker | None = None
        self._warming: asyncio.TimerHandle | None = None
        self._turns: dict[Path, WriteTurns] = {}
        self._jobs: dict[str, str] = {}
        """By call, the agent whose command goes on in the background."""
        self._warned: set[str] = set()
        """The calls about which the user was told that they cannot be undone."""
        self._unsavable: dict[str, Message] = {}
        """By command line, why it was not run. The next try asks, since it may be what frees the disk."""
        self._editing = asyncio.Lock()
        self._last_check: WatchedCall | None = None

    def tools(self) -> Sequence[Tool[Any]]:
        return [RevertTurn(self)]

    def apply(self, event: Event) -> None:
        match event:
            case SessionStarted():
                if self._warming:
                    self._warming.cancel()
                if self._worker:
                    self._worker.abandon()
                self.timeline, self._session = Timeline(), event.session_id
                self._worker, self._warming, self._jobs = None, None, {}
            case JobStarted():
                self._jobs[event.call_id] = event.agent_id
            case JobEnded() if (agent_id := self._jobs.pop(event.call_id, None)) and self._worker:
                if not self._worker.closing.is_set():
                    self._worker.post(lambda tracker: tracker.end(agent_id, event.call_id))
        self.timeline.apply(event)

    async def start(self, context: RunContext) -> None:
        self._emit = context.emit
        if (store_folder(context.config) / f"{RESTORING}.note").exists():
            await self._recover(context)
        for note in edit_journal.notes(context.config):
            try:
                text = await asyncio.to_thread(edit_journal.recover, note, context.config)
            except OSError as error:
                text = tr("An edit of several files was cut short, and may be half made: {error}", error=error)
            if text:
                context.emit(Notice(level="warning", text=text))
        if self.timeline.turn:
            self.worker(context)

    async def _recover(self, context: RunContext) -> None:
        """Roll back an undo that was cut short, before anything reads the files."""
        from jace.agent_core.features.undo.reversal import recover

        try:
            text = await asyncio.to_thread(recover, Store(store_folder(context.config), context.config.root.resolve()))
        except (JaceError, OSError) as error:
            text = tr("An undo was cut short, and its files could not be put back: {error}", error=error)
        if text:
            context.emit(Notice(level="warning", text=text))

    async def stop(self) -> None:
        if self._warming:
            self._warming.cancel()
        if self._worker:
            await self._worker.close()

    def worker(self, context: RunContext) -> Worker:
        """The worker, made on first use. In a resumed session, it first records the calls that a crash cut short."""
        fresh = self._worker is None
        worker = self._worker = self._worker or Worker(context.config, self._session, self._emit or context.emit)
        worker.config, worker.turn = context.config, self.timeline.turn
        if not context.log_failure():
            worker.logged = self.timeline.token
        if fresh and context.config.table(SnapshotSettings).enabled:
            records = list(self.timeline.records)
            worker.post(lambda tracker: tracker.recover(records))
        return worker

    async def settled(self, context: RunContext) -> Timeline:
        """The timeline, once all that has changed so far is in it. Raises `JaceError` if snapshots are off."""
        if not (context.config.table(SnapshotSettings).enabled or self.timeline.records):
            raise JaceError(OFF)
        if self.timeline.turn:
            await self.worker(context).post(lambda tracker: tracker.catch_up())
        return self.timeline

    def expect_check(self, changed: Collection[str]) -> None:
        """Note that a check is about to start, and which paths differ from those before the turn."""
        if self._worker:
            self._worker.post(lambda tracker: tracker.expect_check(changed))

    async def review(self, context: RunContext, records: Sequence[FilesChanged]) -> "Review":
        """The net changes of some records from `settled`, as the files are now."""
        from jace.agent_core.features.undo.revert import review

        return await self.worker(context).run(lambda tracker: review(tracker.store, records))

    async def revert(
        self, context: RunContext, selection: Selection | None = None, *, agent_id: str = "", **options: Unpack[Options]
    ) -> "Reverted":
        """Take back a selection from `settled`, or all that one agent changed."""
        from jace.agent_core.features.undo.revert import Revert

        selection = selection or (await self.settled(context)).of_agent(agent_id)
        return await Revert(self.worker(context), context, selection, **options).run()

    async def before_request(self, run: Run) -> None:
        """Take the first snapshot, or the one after the checks, while the model's reply is awaited."""
        context = run.context
        if self._worker and self._last_check:
            _settle(self._worker, self._last_check)
            self._last_check = None
        if run.steps or self._warming:
            return
        if context.config.table(SnapshotSettings).enabled and _may_be_allowed_changes(context):
            folders = _writable_folders(context)
            self._warming = asyncio.get_running_loop().call_later(
                _WARM_AFTER_SECONDS, lambda: self.worker(context).post(lambda tracker: tracker.warm(folders))
            )

    async def must_ask(self, call: Call, context: RunContext) -> str | Message:
        """Says what a call would destroy that cannot be saved first."""
        action = call.action
        self._warned.discard(call.id)
        if not context.config.table(SnapshotSettings).enabled:
            return ""
        if not (action.command or (action.effect == "write" and action.paths)):
            return ""
        reach = await _reach(call, context)
        if _stays_in_worktree(call, reach, context):
            return ""
        lost = [*reach.beyond_files, self._unsavable.pop(action.command, Message(""))]
        if reach.removes_unknown or not action.command or any(map(os.path.lexists, reach.at_risk)):
            folders = _writable_folders(context)
            if problem := Store(store_folder(context.config), folders[0]).problem():
                why = Message.both(str(problem).removesuffix("."), problem.local.rstrip(".。"))
                lost.append(Message("nothing can be saved. {why}", why=why))
            elif action.command:
                lost.append(await self.worker(context).run(lambda tracker: tracker.losses(reach, folders)))
        if not any(lost):
            return ""
        self._warned.add(call.id)
        return Message("This cannot be undone: {lost}.", lost=Message.joined("; ", lost))

    @contextlib.asynccontextmanager
    async def around_tool(self, call: Call, context: RunContext) -> AsyncIterator[None]:
        """Record a call's changes. Calls that write one file take turns, lest one overwrite the other's change."""
        if not await _may_change_files(call, context):
            yield
            return
        reach = await _reach(call, context)
        few = reach.written if len(reach.written) <= _MOST_RESERVED else ()
        recorded = context.config.table(SnapshotSettings).enabled and not _stays_in_worktree(call, reach, context)
        async with (
            self._turn(call, reach, context),
            reserved([path for path in few if not os.path.isdir(path)]),  # noqa: PTH112
            self._recording(call, reach, context) if recorded else contextlib.nullcontext(),
        ):
            yield

    def _turn(self, call: Call, reach: "Reach", context: RunContext) -> contextlib.AbstractAsyncContextManager[None]:
        """A child's script could overwrite what another child writes meanwhile, so it has the folder to itself."""
        if context.agent_id == MAIN or not (call.action.command or call.action.paths):
            return contextlib.nullcontext()
        from jace.agent_core.features.undo.write_turns import WriteTurns, only_checks

        turns, line = self._turns.setdefault(context.workspace.root, WriteTurns()), call.action.command
        is_script = line and not reach.plain and not only_checks(line, context)
        return turns.alone() if is_script or len(reach.written) > _MOST_RESERVED else turns.together()

    @contextlib.asynccontextmanager
    async def _recording(self, call: Call, reach: "Reach", context: RunContext) -> AsyncIterator[None]:
        from jace.agent_core.features.undo.attribution import WatchedCall

        action, worker = call.action, self.worker(context)
        edit = not action.command and bool(reach.written) and not any(map(os.path.isdir, reach.written))
        watch = WatchedCall(call.id, context.agent_id, worker.turn, action.command or call.tool.name, edit=edit)
        # Two edits of one file at once would each be recorded with the other's change.
        async with self._editing if edit else contextlib.nullcontext():
            running = False
            try:
                await self._begin(watch, reach, call, context)
                running = True
                yield
            finally:
                job = call.id in self._jobs
                if watch.is_check and running and not job:
                    worker.post(lambda tracker: tracker.pause(watch.agent_id, call.id))
                    asyncio.get_running_loop().call_later(_NEXT_CHECK_SECONDS, _settle, worker, watch)
                    self._last_check = watch
                else:
                    ended = worker.post(lambda tracker: tracker.end(watch.agent_id, call.id, job))
                    if running:
                        await ended

    async def _begin(self, watch: "WatchedCall", reach: "Reach", call: Call, context: RunContext) -> None:
        """Save what the call would change. Raises `ToolError` if that fails, unless the user has agreed to go on."""
        from jace.agent_core.features.undo.tracker import NotSaved

        warned, folders = call.id in self._warned, _writable_folders(context)
        self._warned.discard(call.id)
        refusals: list[NotSaved] = []

        def begin(tracker: "Tracker") -> None:
            try:
                tracker.begin(watch, reach, folders, warned)
            except NotSaved as refusal:
                refusals.append(refusal)

        if watch.edit and not warned and (failure := context.log_failure()):
            refusals.append(
                NotSaved(
                    "{paths}: the session is not being saved ({failure})",
                    paths=", ".join(call.action.paths),
                    failure=Message.detail(failure),
                )
            )
        else:
            await self.worker(context).post(begin)
        if refusals:
            if call.action.command:
                self._unsavable[call.action.command] = Message.of(refusals[0])
            way = (
                Message("Tell the user to free some disk space.")
                if watch.edit
                else Message("Run it again, and the user is asked.")
            )
            raise ToolError("Not run, because it could not be undone: {reason}. {way}", reason=refusals[0], way=way)

    async def after_turn(self, context: RunContext) -> None:
        if self._worker:
            self.worker(context).post(lambda tracker: tracker.end_turn())


def _settle(worker: Worker, watch: "WatchedCall") -> None:
    if not worker.closing.is_set():
        worker.post(lambda tracker: tracker.settle(watch))


def _may_be_allowed_changes(context: RunContext) -> bool:
    policy = context.policy
    if policy.mode == "ask" and context.asker.answers == "no":
        return any(rule.kind == "allow" for rule in policy.rules())
    return policy.mode != "read-only"


def _writable_folders(context: RunContext) -> tuple[Path, ...]:
    return (context.workspace.root, *context.policy.folders)


def _stays_in_worktree(call: Call, reach: "Reach", context: RunContext) -> bool:
    """Whether a call changes only a worktree. That needs no record: git holds the work, and its merge is recorded."""
    root, project = context.workspace.root, context.config.root.resolve()
    if root == project:
        return False
    beyond = [path for path in reach.written if not path.is_relative_to(root)]
    return not (any(path.is_relative_to(project) for path in beyond) if call.action.command else beyond)


async def _reach(call: Call, context: RunContext) -> "Reach":
    from jace.agent_core.features.undo.reach import Reach, reach

    action = call.action
    if action.command:
        return await reach(action.command, context.workspace.resolve(action.cwd), context)
    return Reach(set(map(context.workspace.resolve, action.paths if action.effect == "write" else ())))


async def _may_change_files(call: Call, context: RunContext) -> bool:
    action = call.action
    if action.effect == "read" and not action.command:
        return False
    if action.command:
        return (await asyncio.to_thread(context.policy.judge, action)).risk != "safe"
    return action.effect in ("write", "shell", "commit") and not isinstance(call.tool, RevertTurn)


class RevertArguments(Arguments, frozen=True):
    n: Annotated[int, Meta(description="How many; 1 by default")] | None = None


class RevertTurn(Tool[RevertArguments]):
    name = "revert_turn"
    description = (
        "Undo the file changes of the last n turns that changed files, this one included. The user's edits stay."
    )
    arguments = RevertArguments
    effect = "write"
    on_demand = main_only = True

    def __init__(self, undo: "Undo") -> None:
        self._undo = undo

    async def preview(self, arguments: RevertArguments, context: RunContext) -> Display:
        revert = await self._revert(arguments, context)
        reversal = await revert.dry_run()
        files, shown = reversal.files, reversal.displays
        parts = [f"{each.verb} {each.subject}  {each.note}\n{each.body}".rstrip("\n") for each in shown]
        parts += [tr("Change {path}", path=change.path) for change in files[len(shown) :]]
        note = plural("{n} file", "{n} files", len(files))
        return Display(verb=marked("Revert"), note=note, kind="diff", body="\n".join(parts)).worded(
            subject=revert.selection.what
        )

    async def run(self, arguments: RevertArguments, context: RunContext) -> ToolResult:
        reverted = await (await self._revert(arguments, context)).run()
        return ToolResult.saying(
            Message.joined("\n", [reverted.text, Message("Read these files again before you change them.")])
        )

    async def _revert(self, arguments: RevertArguments, context: RunContext) -> "Revert":
        from jace.agent_core.features.undo.revert import Revert

        selection = (await self._undo.settled(context)).last(1 if arguments.n is None else arguments.n)
        return Revert(self._undo.worker(context), context, selection, preview=False)
