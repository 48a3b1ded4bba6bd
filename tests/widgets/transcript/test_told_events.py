"""What the transcript tells of reviews and of compression."""

import asyncio

from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.events.board import BoardSet, TaskChanged
from jace.agent_core.events.context import Compacted, Compacting, Masked
from jace.agent_core.events.tasks import Task
from support.transcript import Host, answer


async def test_a_review_is_told_with_its_feedback():
    plan = BoardSet(board="p", kind="team", goal="", tasks=(Task(id="1", title="[b]Model\x1b[2J"),))
    steps = ("running", ""), ("reviewing", ""), ("running", "No tests."), ("reviewing", ""), ("done", "Tests added.")
    changes = [TaskChanged(board="p", task="1", state=state, note=note) for state, note in steps]
    app = Host()
    async with app.run_test() as pilot:
        await app.feed(plan, *changes, answer("Chatter", agent_id="p-1"), see="✓ 1 [b]Model  approved")
        await app.sees("Team plan: 1 task", "in review", "sent back", "No tests.")
        assert "Chatter" not in app.text
        assert "Tests added." not in app.text
        await pilot.click(offset=(8, app.row_of("approved")))
        await app.sees("Tests added.")


async def test_a_card_leads_back_through_every_compression():
    def card(summary, since, until):
        return Compacted(level="full", since=since, until=until, summary=summary, text="", before=9000, after=900)

    said = [ev.UserMessage(text=word) for word in ("Oldest", "Middle", "Newest")]
    events = [*said[:2], card("First summary", 1, 2), said[2], card("Second summary", 3, 4)]
    stored = [replace(event, seq=seq) for seq, event in enumerate(events, 1)]
    app = Host(read_log=lambda: asyncio.sleep(0, stored))
    async with app.run_test() as pilot:
        await app.feed(Compacting(active=True), see="Compressing")
        masked = Masked(cause="micro", replacements=(), before=900, after=800)
        await app.feed(Compacting(active=False), stored[-1], masked, see="900 → 800 tokens")
        assert "Compressing" not in app.text
        for summary, shown in (("Second summary", "Middle"), ("First summary", "Oldest")):
            await pilot.click(offset=(8, app.row_of("Compressed: 9.0K → 900 tokens")))
            await app.sees(summary)
            await pilot.click(offset=(8, app.row_of("what it replaced")))
            await app.sees(shown)
            assert "Newest" not in app.text
