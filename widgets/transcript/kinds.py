"""The events that each become one entry. To show another, add its row."""

from collections.abc import Callable
from typing import Any

from jace.agent_core import events as ev
from jace.agent_core.events.context import Compacted, Masked
from jace.widgets.transcript.compaction import Card, masked_note
from jace.widgets.transcript.entry import Entry
from jace.widgets.transcript.notes import Reported, notice_note, retry_note
from jace.widgets.transcript.talk import Said

ENTRY_FOR: dict[type[ev.Event], Callable[[Any], Entry]] = {
    ev.UserMessage: Said,
    ev.Notice: notice_note,
    ev.Retrying: retry_note,
    ev.CommandRan: lambda event: Reported(event.report, event.line),
    Compacted: Card,
    Masked: masked_note,
}
