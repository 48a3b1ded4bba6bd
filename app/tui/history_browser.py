"""Brings earlier prompts back: one by one, or by a search in which the prompt is the query."""

from collections.abc import Callable

from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.text.language import plural, tr
from jace.widgets.prompt.popup import Popup
from jace.widgets.prompt.prompt import Prompt
from jace.widgets.textual_fixes import spawn

_LEAD = 30


class HistoryBrowser:
    def __init__(self, session: SessionProtocol, prompt: Prompt, popup: Popup, warn: Callable[[str], None]) -> None:
        self.searching = False
        self._session = session
        self._prompt = prompt
        self._popup = popup
        self._warn = warn
        self._warned = False
        self._entries: list[str] = []
        """While the user looks back: the draft, then the history from newest to oldest. Edits to them are kept."""
        self._at = 0
        self._matches: list[int] = []
        self._query: str | None = None
        self._placeholder = prompt.placeholder

    def remember(self, message: str) -> None:
        self._entries, self._at = [], 0
        spawn(self._prompt.app, self._save, message)

    async def _save(self, message: str) -> None:
        self._report(await self._session.query("remember_prompt", str, text=message))

    async def step(self, back: int) -> bool:
        """Show the next older prompt, or with -1 the next newer. Returns whether there was one."""
        if back > 0 and not (self._at and self._prompt.text):
            await self._load()
        if not 0 <= self._at + back < len(self._entries):
            return False
        self._entries[self._at] = self._prompt.message or self._entries[self._at]
        self._go(self._at + back)
        return True

    async def start_search(self) -> None:
        await self._load()
        self.searching, self._query = True, None
        self._prompt.clear()
        self._prompt.placeholder = tr("Type to search what you sent before")
        self.filter()

    def filter(self) -> None:
        """List the prompts that hold every word of the query."""
        if self._query == self._prompt.text:
            return
        self._query = self._prompt.text
        words = self._query.lower().split()
        texts = [entry.lower() for entry in self._entries]
        self._matches = [at for at in range(1, len(texts)) if all(word in texts[at] for word in words)]
        starts = [texts[at].find(words[0]) if words else 0 for at in self._matches]
        self._popup.offer([_row(self._entries[at], start) for at, start in zip(self._matches, starts, strict=True)])
        self._prompt.border_subtitle = plural("history: {n} match", "history: {n} matches", len(self._matches))

    def end_search(self, accept: bool) -> None:
        """End the search, with the marked match in the prompt or else the draft again."""
        self.filter()
        self._go(self._matches[self._popup.index] if accept and self._matches else 0)
        self.searching = False
        self._prompt.placeholder, self._prompt.border_subtitle = self._placeholder, None
        self._popup.offer(())

    async def _load(self) -> None:
        saved, problem = await self._session.query("prompts", tuple[list[str], str])
        draft = self._prompt.message or (self._entries[0] if self._at else "")
        self._entries, self._at = [draft, *reversed(saved)], 0
        self._report(problem)

    def _go(self, at: int) -> None:
        self._at = at
        self._prompt.show(self._entries[at])

    def _report(self, problem: str) -> None:
        if problem and not self._warned:
            self._warned = True
            self._warn(tr("Prompt history is not being saved. {problem}", problem=problem))


def _row(entry: str, match: int) -> tuple[str, str]:
    """A row of the popup. A long entry is shown from just before its match."""
    start = match - _LEAD if match > 2 * _LEAD else 0
    return ("…" if start else "") + entry[start : start + 300], ""
