"""The code index, search and the code graph."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section

_GENERATED = (
    *("node_modules/", "__pycache__/", ".*_cache/", ".tox/", ".next/", "*.egg-info/", "*.pyc", "*.min.js", "*.min.css"),
    *("*.map", "*.lock", "*-lock.json", "*-lock.yaml", "go.sum", "*_pb2.py", "*.pb.go", "*.po", "*.mo", "*.svg"),
    *("*.generated.*", "*.bundle.js", "LC_MESSAGES/"),
)


class Search(Section):
    """The code index, search and the code graph."""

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
        default="local",
        description="local (a static model), ollama, openai (any compatible server) or off. Also EMBEDDING_PROVIDER.",
    )
    embedding_model: str = Field(
        default="",
        description="A name, or for local a folder too. Empty is minishlab/potion-code-16M-v2, nomic-embed-text "
        "or text-embedding-3-small, by provider. Also EMBEDDING_MODEL.",
    )
    embedding_base_url: str = Field(default="", description="Empty is the provider's own. Also EMBEDDING_BASE_URL.")
    embedding_api_key: str = Field(default="", repr=False, description="Also EMBEDDING_API_KEY.")
    embedding_batch: int = Field(default=64, ge=1, description="Chunks in one request; fewer if the server refuses.")
    embedding_seconds: float = Field(default=120, gt=0, description="How long one such request may take.")
    hub_seconds: float = Field(default=10, gt=0, description="How long the model hub has to answer before a download.")
    embedding_wait: float = Field(
        default=3, ge=0, description="Seconds that a search waits for vectors before it answers by text alone."
    )
