import pytest

from jace.agent_core import events as ev
from jace.agent_core.engine.bus import Bus
from jace.agent_core.storage.log import SessionLog


@pytest.fixture
def bus(tmp_path):
    bus = Bus(SessionLog(tmp_path / "session"))
    yield bus
    bus.journal.close()


async def test_a_subscriber_that_falls_behind_catches_up_with_nothing_lost_or_repeated(bus):
    slow, seen = bus.subscribe(capacity=5), []
    published = []
    for number in range(300):
        kind = ev.TextDelta if number % 3 else ev.UserMessage
        published.append(bus.publish(kind(text=str(number))))
        if number % 47 == 0:
            seen += slow.ready()
    bus.close()

    assert seen + [event async for event in slow] == published


async def test_events_are_numbered_and_name_their_agents_previous_entry(bus):
    first = bus.publish(ev.UserMessage(text="a"))
    other = bus.publish_as("worker", ev.UserMessage(text="b"))
    bus.publish(ev.TextDelta(text="c"))
    last = bus.publish(ev.UserMessage(text="d"))

    assert (first.seq, other.parent, other.agent_id, last.seq, last.parent) == (1, 0, "worker", 4, 1)
    assert [event.text for event in bus.subscribe(after=2).ready()] == ["c", "d"]
