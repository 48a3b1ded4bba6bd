"""The prompt's buffer, with the history and the completion that the full screen has."""

import asyncio
from collections.abc import AsyncGenerator, Iterable

from prompt_toolkit import completion
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import History

from jace.agent_core.commands.prompt_history import PromptHistory
from jace.agent_core.events.client import Completions
from jace.agent_core.text import one_line, printable
from jace.app.console.conversation import Conversation


def prompt_buffer(conversation: Conversation) -> Buffer:
    return Buffer(
        completer=_Completer(conversation),
        history=_History(PromptHistory(conversation.config)),
        complete_while_typing=True,
        on_text_changed=lambda buffer: conversation.set_draft(buffer.text),
    )


class _History(History):
    def __init__(self, saved: PromptHistory) -> None:
        super().__init__()
        self._saved = saved

    def load_history_strings(self) -> Iterable[str]:
        return map(printable, reversed(self._saved.load()))

    def store_string(self, string: str) -> None:
        asyncio.get_running_loop().run_in_executor(None, self._saved.add, string)


class _Completer(completion.Completer):
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        """Required by the base class, though a buffer asks only asynchronously."""
        return ()

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        cursor = document.cursor_position
        found = await self._conversation.session.query("complete", Completions, text=document.text, cursor=cursor)
        for item in found.items:
            yield Completion(item.text, found.start - cursor, one_line(item.text), one_line(item.note, 60))
