"""The `[web]` table of config.toml."""

from typing import ClassVar, Literal

from pydantic import Field

from jace.agent_core.settings.table import Table


class WebSettings(Table):
    """Web search and fetching."""

    table_name = "web"
    variables: ClassVar = {
        "SEARCH_PROVIDER": "search_provider",
        "SEARXNG_URL": "searxng_url",
        "SERPAPI_KEY": "serpapi_key",
        "ZHIPU_SEARCH_ENGINE": "zhipu_engine",
    }

    search_provider: Literal["auto", "zhipu", "serpapi", "searxng", "stepfun", "off"] = Field(
        default="auto", description="The search service; auto picks one that is set up. Also SEARCH_PROVIDER."
    )
    zhipu_engine: str = Field(
        default="", description="Also ZHIPU_SEARCH_ENGINE. By default search_std, or search-prime on z.ai."
    )
    serpapi_key: str = Field(default="", repr=False, description="The key for SerpAPI. Also SERPAPI_KEY.")
    serpapi_url: str = Field(default="https://serpapi.com", description="Where SerpAPI is.")
    searxng_url: str = Field(default="", description="A SearXNG server that allows the json format. Also SEARXNG_URL.")
    stepfun_url: str = Field(default="", description="StepFun's MCP server. By default it is below the model's URL.")
    results: int = Field(default=5, ge=1, le=50, description="How many results a search gives unless asked for more.")
    search_first: bool = Field(
        default=False, description="Search, unasked, before the first request if a question is about recent events."
    )
    allow_hosts: tuple[str, ...] = Field(
        default=(), description="Your own servers, which may be fetched: localhost:3000, *.corp.example, 10.1.0.0/16."
    )
    proxy: str = Field(default="", description="A proxy for fetching alone. Default: the environment's.")
    timeout: float = Field(default=30, gt=0, description="Seconds for a search, or a fetch with its redirects.")
    max_bytes: int = Field(default=5 * 1024 * 1024, ge=1, description="The most that is read, after decompression.")
    fetches_per_minute: int = Field(default=30, ge=1, description="For all agents of a session together.")
    redirects: int = Field(default=10, ge=0, description="The most that one fetch follows.")
    page_characters: int = Field(default=24_000, ge=200, description="The most text in one result.")
    cache_seconds: float = Field(default=600, ge=0, description="How long a page is kept for reading on.")
