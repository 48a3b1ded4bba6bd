"""The model that an agent talks to. It can be changed between any two requests."""

from collections.abc import Callable
from dataclasses import replace

from jace.agent_core.bus import Emit
from jace.agent_core.errors import NoModel
from jace.agent_core.llm.client import ModelClient
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.messages import Reply, Request
from jace.agent_core.settings.config import Config


class CurrentModel:
    def __init__(self, read_blob: Callable[[str], bytes]) -> None:
        self.problem = ""
        """Why there is no model, while there is none."""
        self._read_blob = read_blob
        self._client: ModelClient | None = None
        self._endpoint: Endpoint | None = None
        self._retired: list[ModelClient] = []

    def choose(self, config: Config, name: str = "") -> None:
        """Raises `SettingsError`, and changes nothing, if the model cannot be used. Having none at all is allowed."""
        try:
            endpoint = resolve(config, name)
        except NoModel as error:
            if name:
                raise
            endpoint, self.problem = None, str(error)
        if self._client:
            self._retired.append(self._client)
        self._endpoint = endpoint
        self._client = ModelClient(endpoint, config, self._read_blob) if endpoint else None

    @property
    def chosen(self) -> Endpoint | None:
        return self._endpoint

    @property
    def endpoint(self) -> Endpoint:
        if self._endpoint is None:
            raise NoModel(self.problem)
        return self._endpoint

    async def complete(self, request: Request, emit: Emit) -> Reply:
        if self._client is None:
            raise NoModel(self.problem)
        return await self._client.complete(request, emit)

    async def prepare(self, emit: Emit) -> None:
        pass

    def for_role(self, role: str) -> "CurrentModel":
        return self

    def learn_window(self, tokens: int) -> None:
        self._endpoint = replace(self.endpoint, context_window=tokens)

    async def close(self) -> None:
        for client in filter(None, (*self._retired, self._client)):
            await client.close()
