"""The prompt with its popup and the waiting messages, wired to the session."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import TYPE_CHECKING, ClassVar, Literal

from textual.actions import SkipAction
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup
from textual.message import Message
from textual.timer import Timer
from textual.worker import Worker

from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events import MAIN, Event, TurnEnded, Waiting
from jace.agent_core.events.client import is_command
from jace.agent_core.events.talk import TALK
from jace.agent_core.text.language import local, marked, tr
from jace.app.host.client import SILENT_SECONDS, is_frozen
from jace.app.tui.look import Look
from jace.themes.palette import Palette
from jace.widgets.editor import Editor, clean
from jace.widgets.prompt.inbox import Inbox
from jace.widgets.prompt.popup import Popup
from jace.widgets.prompt.prompt import Folds, Prompt
from jace.widgets.textual_fixes import after, spawn

if TYPE_CHECKING:
    from jace.app.tui.link import Link

_DRAFT_SECONDS = 0.25
_NO_ANSWER = marked("The session's host does not answer. If it stays so, /exit leaves.")


class Composer(VerticalGroup):
    """Where the user writes. An action that does not apply raises `SkipAction`, which passes its key on."""

    DEFAULT_CSS = "Composer { height: auto; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "complete", "Complete; while the agent works, queue for after the turn", id="prompt.complete"),
        Binding("alt+enter", "queue", "Queue for after the turn", id="prompt.queue"),
        Binding("up", "previous", "Take back a waiting message, or recall an older prompt", id="prompt.previous"),
        Binding("down", "next", "Recall a newer prompt", id="prompt.next"),
        Binding("ctrl+r", "search", "Search the history", id="prompt.search"),
        Binding("ctrl+g", "edit", "Write in $EDITOR", id="prompt.editor"),
        Binding("ctrl+v,alt+v", "paste", "Paste an image, or text, from the clipboard", id="prompt.paste"),
        Binding("escape", "close", "Close the popup or the search", id="prompt.close"),
        Binding("question_mark", "keys", "Show the keys, on an empty prompt", id="prompt.keys"),
    ]

    @dataclass
    class Command(Message):
        line: str

    class NeedsModel(Message):
        """A message stays in the prompt, because no model is set."""

    class Sent(Message):
        """A message or a command has left the prompt."""

    class KeysWanted(Message):
        pass

    class HintsChanged(Message):
        pass

    def __init__(self, look: Look, rebound: Mapping[str, str]) -> None:
        """Until `connect` it takes plain typing, and no other key."""
        super().__init__()
        self._rebound = rebound
        self.prompt = Prompt(look.prompt_lines, Folds(look.fold_lines, look.fold_characters))
        self.prompt.key_owners.insert(0, self)
        self.prompt.enter_pressed = self._enter
        self.inbox = Inbox()
        self.popup = Popup()
        self._connected = False
        self._sending = asyncio.Lock()
        self._completing: Worker[None] | None = None
        self._hints: list[tuple[str, str]] = []
        self._saved_draft: str | None = None
        """`None` until the session's draft has been fetched."""
        self._draft_timer: Timer | None = None

    def connect(self, link: "Link") -> None:
        from jace.app.tui.completion_popup import CompletionPopup
        from jace.app.tui.history_browser import HistoryBrowser

        self._link, self._session, self._connected = link, link.session, True
        self._completions = CompletionPopup(link.session, self.prompt, self.popup)
        self._history = HistoryBrowser(link.session, self.prompt, self.popup, self._warn)
        if self.is_mounted:
            self.on_text_area_changed()

    async def fetch_draft(self) -> None:
        """Show the text that was left unsent in this session. A line that was typed ahead is sent without it."""
        if draft := await self._session.draft():
            await self.prompt.catch_up()
            if draft.endswith(f"\n{self.prompt.message}"):  # A killed host had it, behind its unread messages.
                self.prompt.show(draft)
            elif draft not in self.prompt.message:
                self.restore([draft])
        self._saved_draft = draft
        await self.save_draft()

    async def save_draft(self) -> None:
        """Give the session the unsent text, if it changed here. Another client's draft is otherwise left alone."""
        self._draft_timer = None
        if self._saved_draft not in (None, self.prompt.message) and not self._history.searching:
            self._saved_draft = self.prompt.message
            await self._session.set_draft(self._saved_draft)

    @property
    def busy(self) -> bool:
        return self._connected and self._link.state.busy

    def compose(self) -> ComposeResult:
        yield from (self.inbox, self.popup, self.prompt)

    def apply(self, events: Sequence[Event]) -> None:
        self.prompt.apply(events)
        for event in events:
            if type(event) in TALK:
                continue
            self.inbox.apply([event])
            ended = isinstance(event, TurnEnded) and event.agent_id == MAIN and event.summary.status
            if ended and (ended != "success" or not self.busy) and self.inbox.waiting:
                self.call_later(self._take_back, self.inbox.waiting)
        self._announce_hints()

    def set_palette(self, palette: Palette) -> None:
        """Draw the prompt again. Its colours are the theme's variables."""
        self.prompt.notify_style_update()

    def insert(self, text: str) -> None:
        self.prompt.paste(clean(text))

    def restore(self, unsent: Sequence[str]) -> None:
        """Put messages back into the prompt, before whatever was typed since."""
        if unsent:
            self._end_search(accept=False)
            self.prompt.restore("\n".join(unsent))
            self._stop_completing()

    def hints(self) -> list[tuple[str, str]]:
        """The keys that matter at this moment, each with what it does."""
        key = self._key
        if self._connected and self._history.searching:
            return [("enter", tr("use")), (key("search"), tr("older")), (key("close"), tr("back"))]
        if self.popup.rows:
            return [(key("complete"), tr("autocomplete")), ("↑↓", tr("choose")), (key("close"), tr("close"))]
        if not self.prompt.text:
            if self.inbox.waiting:
                return [(key("previous"), tr("take back"))]
            return [] if self.busy else [("/", tr("commands")), (key("keys"), tr("keys"))]
        unfold = [(key("unfold"), tr("unfold"))] if self.prompt.has_folds else []
        if is_command(self.prompt.text):
            in_terminal = [("!!", tr("with the terminal"))] if self.prompt.text.lstrip()[:1] == "!" else []
            return [("enter", tr("run")), *in_terminal, *unfold]
        if self.busy:
            return [("enter", tr("steer")), (key("complete"), tr("queue")), *unfold]
        return [("enter", tr("send")), *unfold, (key("newline"), tr("new line"))]

    async def action_complete(self) -> None:
        if self._history.searching:
            self._end_search(accept=True)
            return
        await self._check_host()
        await self._completions.update()
        if not self._completions.accept() and not is_command(self.prompt.text) and (await self._session.state()).busy:
            self._send("turn")

    async def action_queue(self) -> None:
        await self._check_host()
        # Some terminals send Shift+Enter as Alt+Enter, so with no turn to wait for it breaks the line.
        if self._history.searching or not (await self._session.state()).busy:
            raise SkipAction
        self._send("turn")

    async def action_previous(self) -> None:
        if self.popup.rows or self._history.searching:
            self.popup.move(-1)
        elif not self.prompt.navigator.is_first_wrapped_line(self.prompt.cursor_location):
            raise SkipAction
        else:
            await self._check_host()
            if self.prompt.text or not await self._take_back(self.inbox.waiting[-1:]):
                await self._step(1)

    async def action_next(self) -> None:
        if self.popup.rows or self._history.searching:
            self.popup.move(1)
        elif self.prompt.navigator.is_last_wrapped_line(self.prompt.cursor_location):
            await self._check_host()
            await self._step(-1)
        else:
            raise SkipAction

    async def action_search(self) -> None:
        if self._history.searching:
            self._history.filter()
            self.popup.move(1)
        else:
            await self._check_host()
            self._stop_completing()
            await self._history.start_search()
            self._announce_hints()

    def action_close(self) -> None:
        if self._history.searching:
            self._end_search(accept=False)
        elif self.popup.rows:
            self._stop_completing()
        else:
            raise SkipAction

    def action_keys(self) -> None:
        if self.prompt.text or self._history.searching:
            raise SkipAction
        self.post_message(self.KeysWanted())

    async def action_paste(self) -> None:
        from jace.app.pasting import paste

        await self._check_host()
        try:
            self.insert(await paste(self._session, self.prompt.text[: self.prompt.cursor]))
        except JaceError as error:
            # What was copied inside Jace can be pasted even where the system's clipboard is out of reach.
            if self.app.clipboard:
                self.insert(self.app.clipboard)
            else:
                self._warn(local(error))

    async def action_edit(self) -> None:
        from jace.app.external_editor import edit, editor_command

        self._end_search(accept=False)
        try:
            command = editor_command(os.environ)
            # The agent works on meanwhile, and the batch keeps its output off the editor's screen.
            with self.app.batch_update(), self.app.suspend():
                try:
                    self.prompt.show(await edit(self.prompt.message, command, os.environ))
                except JaceError as error:  # `suspend` gives the terminal back only if its block ends well
                    self._warn(local(error))
        except (JaceError, SuspendNotSupported) as error:
            self._warn(local(error))
        self._stop_completing()

    def on_text_area_selection_changed(self) -> None:
        self.on_text_area_changed()

    def on_text_area_changed(self) -> None:
        if self._connected and self._draft_timer is None:
            self._draft_timer = after(self, _DRAFT_SECONDS, lambda: spawn(self, self.save_draft))
        if self._connected and self._history.searching:
            self._history.filter()
        elif self._connected and self._completions.stale and (self._completing is None or self._completing.is_finished):
            self._completing = self.run_worker(self._complete, exit_on_error=False)
        self._announce_hints()

    def on_popup_clicked(self) -> None:
        if self._history.searching:
            self._end_search(accept=True)
        else:
            self._completions.accept()
        self.prompt.focus()

    async def on_inbox_clicked(self, message: Inbox.Clicked) -> None:
        await self._take_back([message.item])
        self.prompt.focus()

    async def _complete(self) -> None:
        await self._completions.follow()
        self._announce_hints()

    def _stop_completing(self) -> None:
        if self._completing:
            self._completing.cancel()
        self._completing = None
        self._completions.close()
        self._announce_hints()

    def _enter(self) -> None:
        if self._history.searching:
            self._end_search(accept=True)
        elif not self._completions.takes_enter:
            self._send("step")
        else:
            chosen = self.popup.moved
            self._completions.accept()
            # A command or argument that the user picked runs, unless it waits for more.
            if chosen and is_command(self.prompt.text) and not self.prompt.text.endswith((" ", "/", '/"')):
                self._send("step")

    def _send(self, when: Literal["step", "turn"]) -> None:
        message = self.prompt.message.rstrip().lstrip("\n")
        if not message:
            return
        # By what shows: a folded paste that happens to start with `!` is no command.
        if is_command(self.prompt.text):
            self.post_message(self.Command(message))
        else:
            spawn(self, self._deliver, message, when)
        self._history.remember(message)
        self.prompt.clear()
        self._stop_completing()
        self.post_message(self.Sent())

    async def _deliver(self, message: str, when: Literal["step", "turn"]) -> None:
        overdue = after(self, SILENT_SECONDS, self._say_no_answer)
        try:
            async with self._sending:
                await self._session.send(message, when=when, as_message=True)
        except JaceError as error:
            self.restore([message])
            if isinstance(error, NoModel):
                self.post_message(self.NeedsModel())
            else:
                self._warn(local(error))
        finally:
            overdue.stop()

    async def _check_host(self) -> None:
        """Skip an action that would wait for a frozen host, since all later keys would wait with it."""
        if await is_frozen(self._session):
            self._say_no_answer()
            raise SkipAction

    def _say_no_answer(self) -> None:
        self.app.clear_notifications()
        self.app.notify(tr(_NO_ANSWER), severity="warning")

    async def _take_back(self, waiting: Iterable[Waiting]) -> bool:
        """Return to the prompt those that the agent has not read. Returns whether there were any."""
        texts = [text for item in waiting for text in await self._session.cancel(item.id)]
        self.restore(texts)
        return bool(texts)

    async def _step(self, back: int) -> None:
        if not await self._history.step(back):
            raise SkipAction
        self._stop_completing()

    def _end_search(self, accept: bool) -> None:
        if self._history.searching:
            self._history.end_search(accept)
            self._stop_completing()

    def _key(self, name: str) -> str:
        """The first key of one of the prompt's bindings, as the user may have rebound it."""
        bindings = [one for one in (*self.BINDINGS, *Prompt.BINDINGS, *Editor.BINDINGS) if isinstance(one, Binding)]
        default = next(binding.key for binding in bindings if binding.id == f"prompt.{name}")
        key = self._rebound.get(f"prompt.{name}", default).split(",")[0].strip()
        return {"escape": "esc", "question_mark": "?", "up": "↑"}.get(key, key)

    def _announce_hints(self) -> None:
        if (hints := self.hints()) != self._hints:
            self._hints = hints
            self.post_message(self.HintsChanged())

    def _warn(self, text: str) -> None:
        self.call_later(self._session.query, "notice", NoneType, text=text, level="warning")
