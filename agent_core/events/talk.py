"""The kinds of event that make up nearly all of a log. A reader that skips them early opens a log sooner."""

from jace.agent_core import events as ev

TALK: frozenset[type[ev.Event]] = frozenset({ev.UserMessage, ev.AssistantMessage, ev.ToolStarted, ev.ToolFinished})
ROUTINE: frozenset[type[ev.Event]] = TALK | {ev.TurnStarted, ev.Spent, ev.TurnEnded}
