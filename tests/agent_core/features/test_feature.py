from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from msgspec.structs import asdict

from jace.agent_core.agent import Agent
from jace.agent_core.engine.runner import Runner
from jace.agent_core.events.talk import ROUTINE
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.storage.codec import read_events
from support.stored_home import FIXTURES


def state(value, seen):
    """All that Jace's own objects hold, short of the runner that they share."""
    if isinstance(value, Mapping):
        return [(key, state(item, seen)) for key, item in value.items()]
    if isinstance(value, list | tuple | set):
        return [state(item, seen) for item in value]
    if isinstance(value, Struct):
        return state(asdict(value), seen)
    if not type(value).__module__.startswith("jace.") or not hasattr(value, "__dict__"):
        return repr(value)
    if id(value) in seen or isinstance(value, Runner):
        return None
    seen.add(id(value))
    return state(vars(value), seen)


async def test_no_feature_would_have_been_changed_by_an_event_that_it_is_spared(make_config):
    spared = set()
    for log in FIXTURES.glob("*/sessions/*/log.jsonl"):
        runner = Agent(make_config()).runner
        runner.load_features()
        for event in read_events(log):
            for feature in runner.features:
                before = feature.wants_event(type(event)) or state(feature, set())
                feature.apply(event)
                if not feature.wants_event(type(event)):
                    spared.add(type(event))
                    assert state(feature, set()) == before, (feature, event)
    assert spared >= ROUTINE


def test_threads_that_want_a_feature_at_once_get_the_same(make_config):
    agent = Agent(make_config())
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(agent.feature, [Undo] * 8))) == 1
