"""One session on the screen: composes its panes, feeds them its events, and passes on what the user does."""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace
from textual import on, work
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.events import DescendantFocus

from jace.agent_core.errors import HostLost, JaceError, SessionClosed
from jace.agent_core.events import (
    MAIN,
    AssistantMessage,
    Event,
    InboxChanged,
    QuestionAsked,
    StatusChanged,
    Summary,
    TurnEnded,
)
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.client import Result, joined
from jace.agent_core.events.display import Report
from jace.agent_core.events.search import IndexProgress
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.text import one_line
from jace.agent_core.text.language import local, tr
from jace.app import launch
from jace.app.notifications import news, notification
from jace.app.tui import panels
from jace.app.tui.composer import Composer
from jace.app.tui.keyboard import hints, tips
from jace.widgets.session_strip import Standing, Tab
from jace.widgets.status_bar import StatusBar
from jace.widgets.textual_fixes import after, write_to_terminal
from jace.widgets.welcome import Welcome

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp
    from jace.app.tui.link import Link
    from jace.widgets.activity import Activity
    from jace.widgets.agents.strip import AgentStrip
    from jace.widgets.questions.modal import QuestionModal
    from jace.widgets.questions.queue import QuestionQueue
    from jace.widgets.sidebar import Sidebar
    from jace.widgets.transcript import Transcript

_LIVE_SETTINGS = ("theme", "notify", "mouse", "sidebar", "sidebar_from", "status_bar")
_SIDEBAR_LAG = 0.04
_NEWS_SECONDS = 60
"""A resumed session's older events are not news."""


def _import_panes() -> None:
    """For a thread, so that keys echo meanwhile."""
    for name in ("transcript", "agents.strip", "activity", "questions.queue", "sidebar"):
        import_module(f"jace.widgets.{name}")


class _Conversation(Vertical):
    BLANK = True


class SessionView(Vertical):
    """While another session is shown, this one only keeps its events and its state."""

    BLANK = True

    link: "Link"

    def __init__(self, app: "JaceApp", welcome: bool = True) -> None:
        """Until `connect` it takes plain typing."""
        super().__init__()
        self._jace = app
        self.connected = False
        self.lost = False
        """Its host has died, or was stopped."""
        self.leaving: Literal["exit", "detach"] = "detach"
        """What becomes of the session when the screen lets go of it."""
        look = app.look
        self.welcome = Welcome(look.version, tips(app.keymap))
        self.welcome.display = welcome
        self.composer = Composer(look, app.keymap.changes)
        self.prompt = self.composer.prompt
        self.status_bar = StatusBar()
        self._conversation = _Conversation(self.welcome)
        self._readers: list[Callable[[Sequence[Event]], None]] = []
        self._settings: dict[str, Any] = {name: getattr(look, name) for name in _LIVE_SETTINGS}
        self._unread: list[Event] = []
        self._for_sidebar: list[Event] = []
        self._in_view = asyncio.Event()
        self._in_view.set()
        self._caught_up = asyncio.Event()

    @cached_property
    def transcript(self) -> "Transcript":
        return self.transcript_of(MAIN)

    @cached_property
    def agents(self) -> "AgentStrip":
        from jace.widgets.agents.strip import AgentStrip

        return AgentStrip(self._jace.keymap.label("sidebar.plan"), self._jace.keymap.label("app.agents"))

    @cached_property
    def questions(self) -> "QuestionQueue":
        from jace.widgets.questions.queue import QuestionQueue

        app, names = self._jace, self.agents.progress.roster.name
        return QuestionQueue(
            self.prompt, app.palette, self._is_open, names, app.look.typing_pause, app.look.answer_delay
        )

    @cached_property
    def sidebar(self) -> "Sidebar":
        from jace.widgets.sidebar import Sidebar

        return Sidebar(self._jace.keymap.label)

    @cached_property
    def activity(self) -> "Activity":
        from jace.widgets.activity import Activity

        return Activity(self.sidebar.in_short)

    @property
    def has_panes(self) -> bool:
        """Whether the panes above are in use. Asking for one sooner would hold up the first frame."""
        return bool(self._readers)

    def compose(self) -> ComposeResult:
        """Only what the first frame needs. Textual draws every container again for each frame, so there are few."""
        yield from (self._conversation, self.composer, self.status_bar)

    def expect(self, model: str, folder: str) -> None:
        """Show what the settings say, until the session reports."""
        status = StatusChanged(model=model, platform="", mode="", permissions="", folder=folder)
        self.welcome.apply([status])
        self.status_bar.apply([status])

    @property
    def session(self) -> SessionProtocol:
        return self.link.session

    @property
    def tab(self) -> Tab:
        if not self.connected:
            return Tab("", "new", self._jace.look.folder)
        state = self.link.state
        ended: Standing = "failed" if state.failed or self.lost else "done" if state.turns else "new"
        standing: Standing = "needs you" if state.questions else "running" if state.busy else ended
        return Tab(state.title, standing, state.status.folder, state.branch)

    async def connect(self, session: SessionProtocol) -> None:
        """Follow a session. Returns once the panes have had all its events so far."""
        await asyncio.to_thread(_import_panes)
        from jace.app.tui.link import Link

        self.link = Link(session, await session.state())
        await self._mount_panes()
        self.composer.connect(self.link)
        if self.link.state.turns:  # Reading a resumed session needs its features.
            await session.start()
        self._follow()
        await self._caught_up.wait()
        self.connected = True
        self._jace.sessions.show_tabs()

    async def _mount_panes(self) -> None:
        panes = (
            self.welcome,
            self.transcript,
            self.agents,
            self.activity,
            self.questions,
            self.composer,
            self.status_bar,
        )
        self._readers = [pane.apply for pane in panes]
        self._readers += [self._feed_sidebar, self._show_progress, lambda _: self.show_hints()]
        self._jace.arrangement.follow_settings()
        self._jace.load_dialog_styles()
        with self.app.batch_update():
            await asyncio.gather(
                # What is in the conversation gives way to a question.
                self._conversation.mount(self.transcript, self.agents, self.activity)(),
                self.mount(self.questions, before=self.composer)(),
                self.mount(self.sidebar)(),
            )

    async def get_ready(self) -> None:
        """Wait for the session's start, and then ask for what it still needs."""
        with suppress(HostLost, SessionClosed):
            await self.composer.fetch_draft()
            try:
                await self.session.start()
            finally:
                launch.settle()
            await self.session.start(ask_trust=True)
            await self._reread_settings()
            if not (await self.session.state()).status.model:
                self.open_panel("setup")

    def hide(self) -> None:
        self._in_view.clear()
        self.display = False

    def reveal(self) -> None:
        self.display = True
        self.screen.set_focus(self.prompt)
        self.questions.show_anew()
        # The panes need their sizes.
        self.call_after_refresh(self._read_on)

    def transcript_of(self, agent_id: str) -> "Transcript":
        """An empty transcript for an agent, to be given the events."""
        from jace.widgets.transcript import Transcript

        return Transcript(
            self._jace.palette,
            lambda name: self.link.blobs.text(name),
            blob_path=lambda name: self.link.blobs.path(name),
            read_log=lambda: self.link.read_log(),
            agent_id=agent_id,
            copy_on_select=self._jace.look.copy_on_select,
        )

    def show_error(self, text: str) -> None:
        self.transcript.show(Report(text=text, failed=True))

    # Commands

    async def run_command(self, line: str) -> Result:
        """Run a command, and open its view if it has one, as soon as this session is shown."""
        result = await self.session.command(line, views=tuple(panels.VIEWS))
        if result.view in ("exit", "detach"):
            self._jace.exit()
            return result
        await self._reread_settings()
        if result.unsent:
            self.composer.restore([result.unsent])
        if result.view:
            await self._in_view.wait()
            await panels.show(self._jace, result.view, result)
        return result

    @work(group="commands")
    async def start_command(self, line: str) -> None:
        if line.lower().split() in (["/exit"], ["/quit"]):
            self._jace.sessions.quit()
        elif self.lost and line.strip().lower() == "/close":
            self._jace.sessions.close()
        else:
            try:
                await self.run_command(line)
            except JaceError as error:
                self.show_error(local(error))

    @work(group="commands")
    async def open_panel(self, name: str) -> None:
        await self._in_view.wait()
        if self._jace.at_home:
            await panels.show(self._jace, name)

    def cancel(self) -> None:
        self.workers.cancel_group(self, "commands")
        self._cancel_turn()

    @work
    async def _cancel_turn(self) -> None:
        self.composer.restore(await self.session.cancel())

    async def _reread_settings(self) -> None:
        """Fetch the settings that take effect at once, since a command or a trusted file may have changed them."""
        ui = await self.session.query("settings", dict[str, Any], table="ui")
        # What has not changed here may since have been switched in another session.
        changed = {name: ui[name] for name in _LIVE_SETTINGS if ui[name] != self._settings[name]}
        self._settings |= changed
        self._jace.look = replace(self._jace.look, **changed)

    # Events

    @work
    async def _follow(self) -> None:
        from jace.widgets.render.markdown import parser
        from jace.widgets.transcript.sheet_view import FRAME_SECONDS

        try:
            async with aclosing(self.session.events(pace=FRAME_SECONDS)) as batches:
                async for batch in batches:
                    if batch.more and batch.state.turns:
                        # Loading it, with a batch of old events and their first frame, would hold the keys too long.
                        await asyncio.to_thread(parser)
                    self.link.state = batch.state
                    self._take(list(joined(batch.events)))
                    if not batch.more:
                        self._caught_up.set()
            self._lose(tr("Another Jace has ended this session."))
        except HostLost:
            self._lose(tr("The session's host died, and its commands with it. All that you see here is saved."))
        finally:
            self._caught_up.set()

    def _take(self, events: Sequence[Event]) -> None:
        self._unread += events
        if self._in_view.is_set():
            self._read_on()
        self._jace.sessions.show_tabs()
        if self.connected and not (self.display and self.app.app_focus):
            self._notify_user(events)

    def _read_on(self) -> None:
        """Pass the unread events to each pane. One that fails stops no other."""
        if not self.display:
            return
        events, self._unread = self._unread, []
        self._in_view.set()
        for read in self._readers:
            try:
                read(events)
            except Exception as error:
                self._jace.survive(error)

    def _feed_sidebar(self, events: Sequence[Event]) -> None:
        """The end of a reply resizes its panels. That lays out the whole screen, so the last words are drawn first."""
        waiting = bool(self._for_sidebar)
        self._for_sidebar += events
        if waiting:
            return
        if self.connected and any(isinstance(event, AssistantMessage) for event in events):
            after(self, _SIDEBAR_LAG, self._flush_sidebar)
        else:
            self._flush_sidebar()

    def _flush_sidebar(self) -> None:
        events, self._for_sidebar = self._for_sidebar, []
        if self.sidebar.apply(events):
            self.activity.refresh()
        if any(type(event) is FilesChanged for event in events):
            self._count_net_changes()

    @work(exclusive=True, group="net changes")
    async def _count_net_changes(self) -> None:
        with suppress(JaceError):
            self.sidebar.changes.show_net(await self.session.query("net_changes", dict[str, tuple[int, int]]))
            self.activity.refresh()

    def _notify_user(self, events: Sequence[Event]) -> None:
        fresh = [event for event in events if news(event) and time.time() - event.time < _NEWS_SECONDS]
        if not fresh:
            return
        if not self.display:
            self._jace.flash(
                f"{one_line(self.link.state.title, 24) or tr('New session')}: {one_line(news(fresh[-1]), 50)}"
            )
        if isinstance(fresh[-1], QuestionAsked) or not self.app.app_focus:
            write_to_terminal(self.app, notification(fresh[-1], self._jace.look.notify, os.environ))

    def _lose(self, why: str) -> None:
        """Show that the session has ended, since the events that would say so will not come."""
        state, self.lost = self.link.state, True
        self.link.state = replace(state, busy=False, commands=0, questions=(), inbox=())
        ending: list[Event] = [InboxChanged(waiting=())]
        self.activity.forget_commands()
        if state.busy:
            ending.append(
                TurnEnded(summary=Summary(status="failed", reason=tr("The turn was cut off.")), time=time.time())
            )
        self._take(ending)
        self.composer.restore([item.text for item in state.inbox])
        self._explain(why)

    @work
    async def _explain(self, why: str) -> None:
        await self._in_view.wait()
        self.show_error(tr("{why} Press Enter to resume it.", why=why))

    def _is_open(self, question_id: str) -> bool:
        return self.link.state.is_open(question_id)

    def _show_progress(self, batch: Sequence[Event]) -> None:
        if texts := [event.text for event in batch if isinstance(event, IndexProgress)]:
            self.status_bar.progress = texts[-1] and tr(
                "{progress} · {key} stops", progress=texts[-1], key=self._jace.keymap.label("app.cancel")
            )

    # What the user does

    def on_composer_command(self, message: Composer.Command) -> None:
        self.start_command(message.line)

    def on_composer_sent(self) -> None:
        self.transcript.action_scroll_end()

    def on_composer_needs_model(self) -> None:
        self.open_panel("setup")

    def on_composer_keys_wanted(self) -> None:
        self.start_command("/keys")

    def on_agent_strip_opened(self, message: "AgentStrip.Opened") -> None:
        self.start_command(message.command)

    def on_question_queue_changed(self) -> None:
        self.show_hints()

    async def on_question_modal_answered(self, message: "QuestionModal.Answered") -> None:
        await self.session.answer(message.question_id, message.answer)

    @on(Composer.HintsChanged)
    @on(DescendantFocus)
    def show_hints(self) -> None:
        self.status_bar.hint(hints(self, self._jace.keymap))
