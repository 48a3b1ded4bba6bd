"""What the front ends show of a call written as text, of unopened reasoning and of a loop."""

import pytest

from jace.app.acp.updates import Updates
from jace.app.console.inline.scrollback import Scrollback
from jace.app.console.plain.printer import Printer
from jace.app.server.routes.chat import ChatEvents
from jace.themes.palette import PALETTES
from jace.widgets.transcript.entry import DrawStyle
from support.habits import SENTENCE, written
from support.model_server import Say
from support.sessions import WiredSession
from support.transcript import Host

NOTE = "was the model's reasoning"


@pytest.fixture
async def turn(make_agent, server, project):
    (project / "a.txt").write_text("alpha")
    server.script(
        Say(f"Let me look.\n\n{written('qwen', 'read_file', path='a.txt')}", piece=3),
        Say(reasoning=SENTENCE * 300),
        Say("Pondering.\n\nMore of it.\n\nEnough.\n</think>\n\nIt says alpha.", piece=3),
    )
    agent = await make_agent()
    with agent.events() as subscription:
        await agent.send("go")
        return agent, subscription.ready()


def check(shown):
    assert "<" not in shown
    assert shown.count("Let me look.") == shown.count("It says alpha.") == 1
    assert shown.index("Enough.") < shown.index(NOTE) < shown.index("It says alpha.")


async def test_the_plain_printer_and_an_editor_show_no_markup_and_mark_what_was_reasoning(turn, capsys):
    agent, events = turn
    printer, updates = Printer(agent.read_blob, lambda: None), Updates(await WiredSession(agent).state())
    for event in events:
        printer.show(event)
    chunks = [update for event in events for update in updates.live(event)]

    check(capsys.readouterr().out)
    check("".join(each.content.text for each in chunks if each.session_update == "agent_message_chunk"))


async def test_the_chat_stream_voids_what_was_reasoning(turn):
    stream = ChatEvents("id", asking=False)
    named = [(name, data) for event in turn[1] for name, data in stream.of(event)]

    check("".join(data.get("text") or data["message"] for name, data in named if name in ("text_delta", "retry")))


async def test_the_inline_screen_marks_reasoning_that_it_has_printed(turn):
    draw_style = DrawStyle(100, PALETTES["dark"])
    scrollback, lines = Scrollback(draw_style, str), []
    for event in turn[1]:
        scrollback.apply([event])
        lines += scrollback.finished(draw_style)
    shown = "\n".join("".join(segment.text for segment in line) for line in lines)

    assert "<" not in shown
    assert shown.index("Pondering.") < shown.index(NOTE) < shown.index("It says alpha.")


async def test_the_full_screen_keeps_only_the_answer(turn):
    async with (app := Host()).run_test(size=(120, 30)):
        await app.feed(*turn[1], see="It says alpha.")

        assert "Let me look." in app.text
        assert not any(text in app.text for text in ("<", "Pondering", SENTENCE * 2))
