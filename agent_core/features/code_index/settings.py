"""The `[search]` and `[graph]` tables of config.toml."""

from typing import Annotated, ClassVar

from msgspec import Meta

from jace.agent_core.settings.table import NonNegative, Positive, Table

_GENERATED = (
    *("node_modules/", "__pycache__/", ".*_cache/", ".tox/", ".next/", "*.egg-info/", "*.pyc", "*.min.js", "*.min.css"),
    *("*.map", "*.lock", "*-lock.json", "*-lock.yaml", "go.sum", "*_pb2.py", "*.pb.go", "*.po", "*.mo", "*.svg"),
    *("*.generated.*", "*.bundle.js", "LC_MESSAGES/"),
)


class SearchSettings(Table, frozen=True):
    """The code index and search."""

    table_name = "search"
    variables: ClassVar = {
        "EMBEDDING_PROVIDER": "embedding_provider",
        "EMBEDDING_MODEL": "embedding_model",
        "EMBEDDING_BASE_URL": "embedding_base_url",
        "EMBEDDING_API_KEY": "embedding_api_key",
    }

    exclude: tuple[str, ...] = ()
    """Left out of the index, written as in .gitignore. Example: `["vendor/", "*.csv"]`"""
    generated: tuple[str, ...] = _GENERATED
    """Left out too, as made by programs."""
    max_file_bytes: Positive[int] = 1_000_000
    """A larger file is not indexed."""
    max_files: Positive[int] = 100_000
    """A folder with more files is not indexed."""
    watch_from: NonNegative[int] = 500
    """With this many files, Linux is asked what has changed. Else each is checked."""
    chunk_lines: Annotated[int, Meta(ge=5)] = 60
    """A longer definition or section is cut into pieces."""
    parse_seconds: Positive[float] = 20
    """A file that takes longer to parse is cut by lines."""
    keep_days: Positive[float] = 30
    """A project unused for this long loses its index."""
    results: Positive[int] = 10
    """Hits that /search and jace search print."""
    small_window_hits: Positive[int] = 5
    """The most hits a model gets in a small window."""
    large_window_hits: Positive[int] = 20
    """The most hits a model gets in a large window."""

    # Plain text, as another program's EMBEDDING_PROVIDER must not keep Jace from starting.
    embedding_provider: str = ""
    """local (a static model), ollama, openai (any compatible server) or off. Empty is local if a model is named, and
    else off. Also EMBEDDING_PROVIDER."""
    embedding_model: str = ""
    """A name, or for local a folder too. Empty is minishlab/potion-code-16M-v2, nomic-embed-text or
    text-embedding-3-small, by provider. Also EMBEDDING_MODEL."""
    embedding_base_url: str = ""
    """Empty is the provider's own. Also EMBEDDING_BASE_URL."""
    embedding_api_key: str = ""
    """The server's key. Also EMBEDDING_API_KEY."""
    embedding_batch: Positive[int] = 64
    """Chunks in one request; fewer if the server refuses."""
    embedding_seconds: Positive[float] = 120
    """How long one such request may take."""
    hub_seconds: Positive[float] = 10
    """How long the model hub has to answer before a download."""
    embedding_wait: NonNegative[float] = 3
    """Seconds that a search waits for vectors before it answers by text alone."""


class GraphSettings(Table, frozen=True):
    """The code graph. It leaves out the same files as search."""

    table_name = "graph"

    confirm_seconds: NonNegative[float] = 3
    """CPU time that jedi and libcst get for a question's guesses. 0 turns them off."""
    max_guesses: NonNegative[int] = 5
    """A call that could mean more symbols gets no edge to each."""
    max_matches: Positive[int] = 10
    """Symbols of one name that are followed; the rest are named."""
    max_depth: Annotated[int, Meta(ge=1, le=100)] = 10
    """The most steps that a question follows."""
    max_edges: Positive[int] = 2000
    """Beyond the first step, it stops at this many edges."""
    test_depth: Positive[int] = 3
    """Through how many calls /diff looks for a symbol's tests."""
    outline_tokens: Annotated[int, Meta(ge=50)] = 1500
    """An outline's budget, unless the model gives one."""
    result_characters: Annotated[int, Meta(ge=200)] = 16_000
    """The most that the model gets from one call."""
