"""The `[search]` and `[graph]` tables of config.toml."""

from typing import ClassVar

from pydantic import Field

from jace.agent_core.settings.table import Table

_GENERATED = (
    *("node_modules/", "__pycache__/", ".*_cache/", ".tox/", ".next/", "*.egg-info/", "*.pyc", "*.min.js", "*.min.css"),
    *("*.map", "*.lock", "*-lock.json", "*-lock.yaml", "go.sum", "*_pb2.py", "*.pb.go", "*.po", "*.mo", "*.svg"),
    *("*.generated.*", "*.bundle.js", "LC_MESSAGES/"),
)


class SearchSettings(Table):
    """The code index and search."""

    table_name = "search"
    variables: ClassVar = {
        "EMBEDDING_PROVIDER": "embedding_provider",
        "EMBEDDING_MODEL": "embedding_model",
        "EMBEDDING_BASE_URL": "embedding_base_url",
        "EMBEDDING_API_KEY": "embedding_api_key",
    }

    exclude: tuple[str, ...] = Field(
        default=(), description="Left out of the index, written as in .gitignore.", examples=[["vendor/", "*.csv"]]
    )
    generated: tuple[str, ...] = Field(default=_GENERATED, description="Left out too, as made by programs.")
    max_file_bytes: int = Field(default=1_000_000, ge=1, description="A larger file is not indexed.")
    max_files: int = Field(default=100_000, ge=1, description="A folder with more files is not indexed.")
    watch_from: int = Field(
        default=500, ge=0, description="With this many files, Linux is asked what has changed. Else each is checked."
    )
    chunk_lines: int = Field(default=60, ge=5, description="A longer definition or section is cut into pieces.")
    parse_seconds: float = Field(default=20, gt=0, description="A file that takes longer to parse is cut by lines.")
    keep_days: float = Field(default=30, gt=0, description="A project unused for this long loses its index.")
    results: int = Field(default=10, ge=1, description="Hits that /search and jace search print.")
    small_window_hits: int = Field(default=5, ge=1, description="The most hits a model gets in a small window.")
    large_window_hits: int = Field(default=20, ge=1, description="The most hits a model gets in a large window.")

    # Plain text, as another program's EMBEDDING_PROVIDER must not keep Jace from starting.
    embedding_provider: str = Field(
        default="",
        description="local (a static model), ollama, openai (any compatible server) or off. "
        "Empty is local if a model is named, and else off. Also EMBEDDING_PROVIDER.",
    )
    embedding_model: str = Field(
        default="",
        description="A name, or for local a folder too. Empty is minishlab/potion-code-16M-v2, nomic-embed-text "
        "or text-embedding-3-small, by provider. Also EMBEDDING_MODEL.",
    )
    embedding_base_url: str = Field(default="", description="Empty is the provider's own. Also EMBEDDING_BASE_URL.")
    embedding_api_key: str = Field(default="", repr=False, description="The server's key. Also EMBEDDING_API_KEY.")
    embedding_batch: int = Field(default=64, ge=1, description="Chunks in one request; fewer if the server refuses.")
    embedding_seconds: float = Field(default=120, gt=0, description="How long one such request may take.")
    hub_seconds: float = Field(default=10, gt=0, description="How long the model hub has to answer before a download.")
    embedding_wait: float = Field(
        default=3, ge=0, description="Seconds that a search waits for vectors before it answers by text alone."
    )


class GraphSettings(Table):
    """The code graph. It leaves out the same files as search."""

    table_name = "graph"

    confirm_seconds: float = Field(
        default=3, ge=0, description="CPU time that jedi and libcst get for a question's guesses. 0 turns them off."
    )
    max_guesses: int = Field(default=5, ge=0, description="A call that could mean more symbols gets no edge to each.")
    max_matches: int = Field(default=10, ge=1, description="Symbols of one name that are followed; the rest are named.")
    max_depth: int = Field(default=10, ge=1, le=100, description="The most steps that a question follows.")
    max_edges: int = Field(default=2000, ge=1, description="Beyond the first step, it stops at this many edges.")
    test_depth: int = Field(default=3, ge=1, description="Through how many calls /diff looks for a symbol's tests.")
    outline_tokens: int = Field(default=1500, ge=50, description="An outline's budget, unless the model gives one.")
    result_characters: int = Field(default=16_000, ge=200, description="The most that the model gets from one call.")
