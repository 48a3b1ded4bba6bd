"""The sessions of one screen: opens them, switches between them, and lets go of them."""

import argparse
import asyncio
import select
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from jace.agent_core.errors import JaceError
from jace.agent_core.protocol import FRAME, SessionProtocol
from jace.agent_core.task_set import TaskSet
from jace.agent_core.text.language import local, tr
from jace.app.host.client import RemoteSession, connect, is_frozen, join
from jace.app.host.start import StartedHost, start_host
from jace.app.tui.session_view import SessionView
from jace.widgets.session_strip import SessionStrip
from jace.widgets.textual_fixes import spawn

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp

Opening = Callable[[], Awaitable[SessionProtocol]]

_PATIENCE = 3
"""Seconds that quitting waits for a host to answer, or for a cancelled turn to end."""
_CLOSE_SECONDS = 15


async def connected(started: StartedHost) -> RemoteSession:
    # Waiting here, and not in the thread, lets a quit overtake a host that is slow to start.
    if sys.platform == "win32":  # Its loop cannot watch a socket without reading it.
        while not select.select([started.connection], [], [], 0)[0]:
            await asyncio.sleep(FRAME)
    else:
        loop, greeted = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(number := started.connection.fileno(), greeted.set)
        try:
            await greeted.wait()
        finally:
            loop.remove_reader(number)
    return await asyncio.to_thread(connect, started)


class Sessions:
    def __init__(self, app: "JaceApp", options: argparse.Namespace | None) -> None:
        """`options` is the command line, with which further hosts start. Without it, there is only one session."""
        self._app, self.options = app, options
        self.current = SessionView(app, welcome=options is not None and not options.resume)
        if app.look.model:
            self.current.expect(app.look.model, app.look.folder)
        self.views = [self.current]
        self.strip = SessionStrip(app.keymap.label("app.next_session"))
        self.failure: Exception | None = None
        """Why the first session could not start."""
        self._hanging_up = TaskSet()
        self._quitting = self._resuming = False

    def show(self, view: SessionView) -> None:
        if view is not self.current:
            self.current.hide()
            self.current = view
            view.reveal()
            self._app.arrangement.follow_settings()
        self.show_tabs()

    def step(self, by: int) -> None:
        if len(self.views) == 1:
            self._app.flash(tr("This is the only session. /new starts another"))
        self.show(self.views[(self.views.index(self.current) + by) % len(self.views)])

    def show_tabs(self) -> None:
        self.strip.show([view.tab for view in self.views], self.views.index(self.current))

    # Opening

    def open(self, view: SessionView, opening: Opening, problems: tuple[str, ...] = ()) -> None:
        """Connect a view to the session that `opening` gives, and then show the `problems` in it."""
        spawn(view, self._open, view, opening, problems)

    async def new(self, folder: Callable[[], Awaitable[str]]) -> None:
        """Show a new session at once, so that it gets what is typed while its folder is made."""

        async def opening() -> SessionProtocol:
            assert self.options
            return await connected(start_host(self.options, resume=None, working_dir=await folder()))

        self.open(await self._add(len(self.views)), opening)

    async def join(self, session_id: str) -> bool:
        """Show a live session, in place of this one if that is unused. Returns False if it is no longer live."""
        old = self.current
        for view in self.views:
            if view.connected and not view.lost and view.link.state.session_id == session_id:
                self.show(view)
                return True
        assert isinstance(old.session, RemoteSession)
        if not (session := await asyncio.to_thread(join, old.session.home, session_id)):
            return False
        await self._open_beside(old, session)
        if not (old.link.state.turns or old.link.state.jobs or old.prompt.text):
            spawn(self._app, self._remove, old)
        return True

    def resume(self) -> None:
        """Open the session again whose host has gone."""
        if self.options and not self._resuming:
            self._resuming = True
            spawn(self._app, self._resume, self.current, self.options)

    async def _resume(self, old: SessionView, options: argparse.Namespace) -> None:
        state = old.link.state
        self._app.flash(tr("Resuming…"))
        try:
            resume = state.session_id if isinstance(old.session, RemoteSession) and old.session.stored else None
            session = await connected(start_host(options, resume=resume, working_dir=state.status.folder))
            view = await self._open_beside(old, session)
            view.prompt.show(old.prompt.message)
            await self._remove(old)
        except (JaceError, OSError) as error:
            old.show_error(local(error))
        finally:
            self._resuming = False

    async def _open_beside(self, old: SessionView, session: SessionProtocol) -> SessionView:
        view = await self._add(self.views.index(old) + 1, welcome=False)
        self.open(view, lambda: asyncio.sleep(0, session))
        return view

    async def _add(self, at: int, welcome: bool = True) -> SessionView:
        view = SessionView(self._app, welcome)
        view.hide()
        await self._app.screen_stack[0].mount(view)
        self.views.insert(at, view)
        self.show(view)
        return view

    async def _open(self, view: SessionView, opening: Opening, problems: tuple[str, ...]) -> None:
        try:
            await view.connect(await opening())
            for problem in problems:
                view.show_error(problem)
            await self._app.keyboard.release()
            await view.get_ready()
        except (JaceError, OSError) as error:
            self._app.keyboard.forget()
            if len(self.views) == 1:
                self.failure = error
                self._app.exit()
            else:
                spawn(self._app, self._remove, view, tr("The session could not start. {error}", error=error))

    # Leaving

    def quit(self, *, stopping: bool = False) -> None:
        """End every session and exit. With `stopping`, the turn in view has just been cancelled."""
        spawn(self._app, self._quit, list(self.views), stopping)

    def close(self) -> None:
        """End the session in view. With the last one, the screen exits."""
        spawn(self._app, self._quit, [self.current], False)

    def leave_frozen(self) -> None:
        """Hang up on hosts that do not answer. The screen cannot close while one of its panes waits for one."""

        async def hang_up(session: SessionProtocol) -> None:
            if await is_frozen(session):
                await session.detach()

        for view in self.views:
            if view.connected:
                self._hanging_up.start(hang_up(view.session))

    async def leave(self) -> None:
        """Let go of all sessions, once the screen has closed."""
        await asyncio.gather(self._hanging_up.settle(), *map(self._let_go, self.views))

    async def _quit(self, views: list[SessionView], stopping: bool) -> None:
        if self._quitting:
            return
        self._quitting, first = True, self.current
        try:
            # Asked together, frozen hosts cost one wait.
            await asyncio.gather(*(is_frozen(view.session) for view in views if view.connected))
            if stopping and first.connected and not await is_frozen(first.session):
                with suppress(TimeoutError, JaceError):
                    await asyncio.wait_for(first.session.settle(), _PATIENCE)
            choices = {}
            for view in sorted(views, key=lambda view: view is not first):
                choices[view] = await self._ask_to_end(view)
                if not choices[view]:
                    return
        finally:
            self._quitting = False
        for view, choice in choices.items():
            view.leaving = "exit" if choice == "exit" else "detach"
        if all(view in views for view in self.views):
            self._app.exit()
        else:
            await self._remove(views[0])

    async def _ask_to_end(self, view: SessionView) -> str:
        """`exit`, `detach`, or nothing if the user stays. A host asks while its session has work."""
        if not view.connected:
            return "detach"
        showing = asyncio.create_task(self._show_when_asking(view))
        try:
            return (await view.session.command("/exit")).view
        except JaceError:
            return "detach"
        finally:
            showing.cancel()

    async def _show_when_asking(self, view: SessionView) -> None:
        while not view.link.state.questions:
            await asyncio.sleep(FRAME)
        for _ in self._app.screen_stack[1:]:
            await self._app.pop_screen()
        self.show(view)

    async def _remove(self, view: SessionView, error: str = "") -> None:
        if view is self.current:
            self.step(-1 if self.views.index(view) else 1)
        self.views.remove(view)
        self.show_tabs()
        if error:
            self.current.show_error(error)
            self.current.composer.restore([view.prompt.message] if view.prompt.message else [])
        if view.connected and await is_frozen(view.session):
            await view.session.detach()
        await view.remove()
        if view.has_panes:
            view.transcript.release()
        await self._let_go(view)

    async def _let_go(self, view: SessionView) -> None:
        if not hasattr(view, "link"):
            return
        with suppress(TimeoutError, JaceError):
            if self.options and not await is_frozen(view.session):
                await asyncio.wait_for(view.composer.save_draft(), _PATIENCE)
            async with asyncio.timeout(_CLOSE_SECONDS if self.options else None):
                await (view.session.close() if view.leaving == "exit" else view.session.detach())
