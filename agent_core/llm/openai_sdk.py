"""The `openai` SDK's client, for listing models and for embeddings. Importing it is slow, so no turn waits for that."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import openai

from jace.agent_core.events.data import parse_json
from jace.agent_core.llm.connection import check_key, headers_for_host, refusal, transport_failure
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.proxies import Transport
from jace.agent_core.text.language import Message


class Client(openai.OpenAI):
    """An SDK client on Jace's proxies. It sends no other host the headers that the SDK takes from `OPENAI_*`."""

    def __init__(self, url: str, api_key: str, seconds: float, retries: int = 0) -> None:
        check_key(api_key)
        base, _, query = url.partition("?")
        self._sent, self._seconds = headers_for_host(url, api_key), seconds
        super().__init__(
            api_key=api_key or "none",
            admin_api_key="",
            base_url=base,
            default_query=dict(parse_qsl(query)),
            max_retries=retries,
            timeout=seconds,
            http_client=httpx2.Client(transport=Transport()),
        )

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {"Authorization": openai.Omit(), **self._sent}

    def page(self, path: str, headers: Mapping[str, str] | None = None) -> Any:
        """Get the JSON at a path. Raises `Failure`."""
        try:
            sent = {**self.default_headers, **(headers or {})}
            return parse_json(self.get(path, cast_to=httpx2.Response, options={"headers": sent}).text)
        except openai.APIStatusError as error:
            raise refusal(error.status_code, error.response.headers, error.response.text) from None
        except openai.APIError as error:
            raise transport_failure(error.__cause__ or error, self._seconds, self._seconds) from None
        except ValueError:
            raise Failure(Message("its answer is not JSON, so it is no model server"), kind="unreachable") from None
