"""The `[web]` table of config.toml."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from jace.agent_core.settings.table import NonNegative, Positive, Table


class WebSettings(Table, frozen=True):
    """Web search and fetching."""

    table_name = "web"
    variables: ClassVar = {
        "SEARCH_PROVIDER": "search_provider",
        "SEARXNG_URL": "searxng_url",
        "SERPAPI_KEY": "serpapi_key",
        "ZHIPU_SEARCH_ENGINE": "zhipu_engine",
    }

    search_provider: Literal["auto", "zhipu", "serpapi", "searxng", "stepfun", "off"] = "auto"
    """The search service; auto picks one that is set up. Also SEARCH_PROVIDER."""
    zhipu_engine: str = ""
    """Also ZHIPU_SEARCH_ENGINE. By default search_std, or search-prime on z.ai."""
    serpapi_key: str = ""
    """The key for SerpAPI. Also SERPAPI_KEY."""
    serpapi_url: str = "https://serpapi.com"
    """Where SerpAPI is."""
    searxng_url: str = ""
    """A SearXNG server that allows the json format. Also SEARXNG_URL."""
    stepfun_url: str = ""
    """StepFun's MCP server. By default it is below the model's URL."""
    results: Annotated[int, Meta(ge=1, le=50)] = 5
    """How many results a search gives unless asked for more."""
    search_first: bool = False
    """Search, unasked, before the first request if a question is about recent events."""
    allow_hosts: tuple[str, ...] = ()
    """Your own servers, which may be fetched: localhost:3000, *.corp.example, 10.1.0.0/16."""
    proxy: str = ""
    """A proxy for fetching alone. Default: the environment's."""
    timeout: Positive[float] = 30
    """Seconds for a search, or a fetch with its redirects."""
    max_bytes: Positive[int] = 5 * 1024 * 1024
    """The most that is read, after decompression."""
    fetches_per_minute: Positive[int] = 30
    """For all agents of a session together."""
    redirects: NonNegative[int] = 10
    """The most that one fetch follows."""
    page_characters: Annotated[int, Meta(ge=200)] = 24_000
    """The most text in one result."""
    cache_seconds: NonNegative[float] = 600
    """How long a page is kept for reading on."""
