"""Says each problem with the user's own files once, however often they are read."""

from collections.abc import Iterable

from jace.agent_core.events import Notice
from jace.agent_core.tools.base import RunContext

_SHOWN = 10


class Warnings:
    def __init__(self) -> None:
        self._said: set[str] = set()

    def say(self, problems: Iterable[str], context: RunContext) -> None:
        news = [problem for problem in dict.fromkeys(problems) if problem not in self._said]
        self._said.update(news)
        if len(news) > _SHOWN + 1:
            news[_SHOWN:] = [f"There are {len(news) - _SHOWN} more problems like these."]
        for problem in news:
            context.emit(Notice(level="warning", text=problem))
