"""The end of a stored conversation, to print when it is resumed."""

from collections import deque

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.storage.log import standing
from jace.agent_core.text import count


def recap(agent: Agent) -> list[ev.Event]:
    turns: deque[list[ev.Event]] = deque([[]], maxlen=agent.config.settings.console.recent_turns)
    total = 0
    for event in standing(agent.stored):
        if isinstance(event, ev.Cleared | ev.SessionStarted):
            turns, total = deque([[]], turns.maxlen), 0
        elif isinstance(event, ev.TurnStarted) and event.agent_id == ev.MAIN:
            turns.append([event])
            total += 1
        else:
            turns[-1].append(event)
    shown = [event for turn in turns for event in turn]
    if total > len(turns):
        shown.insert(0, ev.Notice(text=f"{count(total - len(turns), 'earlier turn')} not shown."))
    return shown
