"""Offers the web tools and, where the user has asked for that, searches before the first request."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from jace.agent_core.context.history import History
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.events import MAIN, Notice, Reminder, UserMessage
from jace.agent_core.features.web.services import Service, searchers
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.features.web.tools import WebFetch, WebSearch
from jace.agent_core.policy.asking import Asker
from jace.agent_core.text.language import tr
from jace.agent_core.tools.base import RunContext, Tool
from jace.agent_core.tools.executor import Executor
from jace.agent_core.tools.registry import Registry


class Web(Feature):
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._search = WebSearch(runner)
        self._fetch = WebFetch(runner)
        self._question = ""
        """The query to search for before the next request."""

    def tools(self) -> Sequence[Tool[Any]]:
        return [self._search, self._fetch] if self.searchers() else [self._fetch]

    def searchers(self) -> list[Service]:
        return searchers(self._runner.config, self._runner.model.chosen)

    def reconfigured(self) -> None:
        """Offer or withdraw search, which another model, a saved key or new trust can change."""
        if self.searchers():
            self._runner.tools.add(self._search)
        else:
            self._runner.tools.remove(self._search.name)

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        if context.agent_id != MAIN or self._search.name not in self._runner.tools:
            return message
        if history.prompt and self._search.name not in history.prompt.system and "web" not in history.reminded:
            context.emit(Reminder(topic="web", text=f"One more tool is there for use_tool: {self._search.signature}"))
        if context.config.table(WebSettings).search_first and not message.steering:
            from jace.agent_core.features.web.services import is_about_recent_events

            self._question = message.text if is_about_recent_events(message.text) else ""
        return message

    async def before_request(self, run: Run) -> None:
        question, self._question = self._question, ""
        if not question:
            return
        run.context.emit(Notice(text=tr("Searching the web first, since web.search_first is on.")))
        # The setting is the user's approval. Deny rules, hooks and the audit apply as to any call.
        context = replace(run.context, asker=Asker("yes", by="user"))
        executor = Executor(Registry([self._search]), context, run.spec.hooks)
        attempt, result = await executor.call("web", self._search.name, {"query": question})
        if attempt.started and not result.failed:
            text = f"Jace searched the web for the user's question.\n{result.text}"
            run.context.emit(Reminder(topic="search", text=text))

    async def after_turn(self, context: RunContext) -> None:
        self._question = ""
