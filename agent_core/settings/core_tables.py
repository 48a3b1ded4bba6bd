"""The tables of config.toml that belong to the core and the front ends. A feature's is in its own folder."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from jace.agent_core.settings.table import Table
from jace.agent_core.text.language import Message

Effort = Literal["auto", "off", "low", "medium", "high", "max"]
WireName = Literal["chat", "responses", "messages"]
Wire = Literal["auto", WireName]


class Platform(Table):
    """A place that serves models."""

    series: str = Field(default="", description="Which provider's dialect it speaks. Default: the table's own name.")
    base_url: str = Field(default="", description="Default: the series' own address.")
    api_key: str = Field(
        default="", repr=False, description="Default, on the provider's own hosts: its variable, such as GLM_API_KEY."
    )
    wire: Wire = Field(default="auto", description="Chat Completions, OpenAI's Responses or Anthropic's Messages API.")


class Model(Table):
    """A model on a platform, under a name of your choice."""

    id: str = Field(default="", description="What the platform calls it. Default: the table's own name.")
    platform: str = Field(
        default="",
        validate_default=True,
        description="A table under [platforms], or a series. Without one, this adjusts the model of the same name.",
    )
    context_window: int | None = Field(
        default=None, gt=0, description="The context window, in tokens.", examples=[128_000]
    )
    max_output: int | None = Field(default=None, gt=0, description="Tokens in one reply. Default: the server's choice.")
    vision: bool | None = Field(default=None, description="Whether it accepts images.")
    tools: bool | None = Field(default=None, description="Turn off to chat with a model that cannot call tools.")
    thinking: Effort = Field(default="auto", description="Its own effort, in place of the top-level one.")
    wire: Wire = Field(default="auto", description="Its own API, in place of its platform's.")
    fallbacks: tuple[str, ...] = Field(default=(), description="Models to use, in order, while it is failing.")
    input_price: float | None = Field(
        default=None, ge=0, description="The price of a million input tokens.", examples=[0.5]
    )
    output_price: float | None = Field(
        default=None, ge=0, description="The price of a million output tokens.", examples=[2.0]
    )
    cached_price: float | None = Field(
        default=None, ge=0, description="The price of cache reads. Default: input_price."
    )
    cache_write_price: float | None = Field(
        default=None, ge=0, description="The price of cache writes. Default: input_price."
    )
    currency: str = Field(default="USD", min_length=1, description="The currency of the prices.")
    extra_body: dict[str, Any] = Field(default_factory=dict, description="Fields to add to every request.")

    @field_validator("platform")
    @classmethod
    def _id_needs_platform(cls, platform: str, info: ValidationInfo) -> str:
        if info.data.get("id") and not platform:
            raise PydanticKnownError("missing")
        return platform

    @model_validator(mode="after")
    def _whole_price(self) -> Self:
        needed = (self.input_price, self.output_price)
        if None in needed and any(each is not None for each in (*needed, self.cached_price, self.cache_write_price)):
            raise ValueError(Message("a price needs both input_price and output_price"))
        return self


class Roles(Table):
    """Models for single jobs, named as `model` is. Default: the main model."""

    planner: str = Field(default="", description="Writes plans.")
    reviewer: str = Field(default="", description="Reviews a team's work.")
    summariser: str = Field(default="", description="Writes the summaries that compress a conversation.")
    judge: str = Field(default="", description="Decides whether a goal is met.")


class Requests(Table):
    """Requests to the model."""

    stream: bool = Field(default=True, description="Turn off for a server that cannot stream.")
    connect_timeout: float = Field(default=10, gt=0, description="Seconds to reach the server.")
    chunk_timeout: float = Field(default=300, gt=0, description="Seconds of silence before a request is given up.")
    retries: int = Field(default=5, ge=0, description="Further tries after throttling, a 5xx or a broken stream.")
    backoff: float = Field(default=1, ge=0, description="Seconds before the first retry; it doubles each time.")
    max_wait: float = Field(
        default=120, ge=0, description="The longest wait for a retry, in seconds. A longer Retry-After ends the turn."
    )
    failover_retries: int = Field(default=1, ge=0, description="Further tries before a fallback takes over.")
    failover_seconds: float = Field(default=300, ge=0, description="How long until a failed model is tried again.")
    window_timeout: float = Field(default=3, gt=0, description="Seconds for a server to tell a model's window.")


class Limits(Table):
    """Budgets and guards for one turn, and the spending cap."""

    max_steps: int | None = Field(default=None, gt=0, description="The most requests to the model.", examples=[100])
    headless_max_steps: int = Field(
        default=200, gt=0, description="The same for `jace -p` or a detached session, where max_steps is not set."
    )
    max_tokens: int | None = Field(
        default=None, gt=0, description="The most input plus output tokens.", examples=[2_000_000]
    )
    max_cost: float | None = Field(
        default=None,
        gt=0,
        description="What one run of Jace may spend over all its turns before it asks, in the model's currency.",
        examples=[5.0],
    )
    repeats: int = Field(
        default=3, ge=2, description="The same call with the same result this often warns, then stops."
    )
    malformed: int = Field(default=3, ge=1, description="Replies in a row with nothing but malformed calls.")
    continuations: int = Field(
        default=2, ge=0, description="How often a reply cut off at the output limit is continued."
    )


class Context(Table):
    """The context budget and compression. Sizes are in tokens, and shrink with a small window."""

    output_reserve: int = Field(default=8_000, ge=0, description="The most of the window that is kept for the reply.")
    compact_margin: int = Field(default=13_000, ge=0, description="Compression starts this far below the rest.")
    warning_margin: int = Field(default=20_000, ge=0, description="The warning comes this far before compression.")
    stop_margin: int = Field(default=3_000, ge=0, description="No request is sent that comes closer to the limit.")
    large_window: int = Field(
        default=100_000, gt=0, description="From this window on, the margins are whole and tool results larger."
    )
    keep_recent: int = Field(default=20_000, ge=0, description="The newest exchanges, which stay word for word.")
    summary_tokens: int = Field(default=4_000, ge=100, description="The longest summary.")
    instruction_share: float = Field(
        default=0.25, gt=0, le=0.5, description="How much of the window your own messages may fill after a summary."
    )
    summaries: bool = Field(default=True, description="Off, compression never calls the model by itself.")
    summary_ahead: bool = Field(default=True, description="Write the summary in the background, before it is needed.")
    summary_turns: int | None = Field(
        default=None, gt=0, description="Also write one every so many turns.", examples=[10]
    )
    summary_minutes: float | None = Field(
        default=None, gt=0, description="Also write one at the first step after so many minutes.", examples=[30]
    )
    failures: int = Field(default=3, ge=1, description="Failed summaries in a row after which no more are tried.")
    stalls: int = Field(default=3, ge=1, description="Compressions in a row with no new work that stop the turn.")


PermissionMode = Literal["ask", "edits", "sandboxed", "auto", "read-only"]


class Permissions(Table):
    """What may run without asking."""

    mode: PermissionMode = Field(
        default="ask",
        description="ask, edits (file edits run freely), sandboxed (commands too, confined), auto or read-only.",
    )
    offer_sandbox: bool = Field(default=True, description="Whether approvals and Shift+Tab offer the sandboxed mode.")
    allow: tuple[str, ...] = Field(
        default=(), description="Rules for calls that need no approval.", examples=[["execute_command(pytest *)"]]
    )
    deny: tuple[str, ...] = Field(
        default=(), description="Rules for calls that are refused. Deny wins.", examples=[["edit_file(vendor/**)"]]
    )
    add_dirs: tuple[str, ...] = Field(
        default=(), description="Folders outside the project that tools may use.", examples=[["~/notes"]]
    )
    audit_shown: int = Field(default=10, ge=1, description="The calls that /audit shows.")
    audit_characters: int = Field(default=2_000, ge=20, description="The most of one argument that the audit keeps.")


PATH = "{path}"


def command_words(command: str) -> list[str]:
    """A formatter's or linter's arguments. No shell reads them, so a file's name can never become a command."""
    words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    for word in words:
        if word in ("&&", "||", "|", ";", ">", ">>", "<", "2>&1"):
            raise ValueError(
                Message("no shell runs this command, so {word} cannot work. Put the steps in a script", word=word)
            )
        if word == "{file}" or (PATH in word and not re.fullmatch(r"(-[\w-]+=)?\{path\}", word)):
            raise ValueError(
                Message("the file goes in as {path} or --option={path}, an argument of its own", path=PATH)
            )
    return words if any(PATH in word for word in words) else [*words, PATH]


def _command(command: str) -> str:
    command_words(command)
    return command


def _glob(pattern: str) -> str:
    if re.fullmatch(r"\.?\w{1,4}", pattern):
        return f"*.{pattern.lstrip('.')}"
    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise ValueError(Message("a pattern is relative to the project, such as *.py or web/**/*.ts"))
    return pattern


ByFileType = dict[Annotated[str, AfterValidator(_glob)], Annotated[str, AfterValidator(_command)]]


class Tools(Table):
    """The built-in tools."""

    parallel_reads: int = Field(default=4, ge=1, description="Read-only calls that run at once.")
    read_timeout: float = Field(default=60, gt=0, description="Seconds for one batch of read-only calls.")
    read_characters: int = Field(default=30_000, ge=500, description="The most that one read_file call returns.")
    write_bytes: int = Field(default=5_000_000, ge=1, description="The most that one write_file call takes.")
    edit_bytes: int = Field(default=20_000_000, ge=1, description="The largest file that edit_file changes.")
    list_entries: int = Field(default=300, ge=1, description="The most names that list_dir and glob_files return.")
    search_results: int = Field(default=100, ge=1, description="Matches that grep_code returns unless asked for more.")
    ripgrep: bool = Field(default=True, description="Has no effect: searches always use ripgrep.")
    output_characters: int = Field(
        default=30_000, ge=500, description="The most that the model gets of a command's output or of a search."
    )
    syntax_check: bool = Field(default=True, description="Tell the model about new syntax errors after a write.")
    syntax_timeout: float = Field(default=10, gt=0, description="Seconds for that check.")
    formatters: ByFileType = Field(
        default_factory=dict,
        description="By glob, a command that rewrites a file after each write. The file is {path}, or goes last.",
        examples=[{"*.py": "ruff format", "*.{ts,tsx}": "npx prettier --write {path}"}],
    )
    linters: ByFileType = Field(
        default_factory=dict,
        description="By glob, a command whose findings go to the model after each write. It must not change the file.",
        examples=[{"*.py": "ruff check --quiet"}],
    )
    formatter_timeout: float = Field(default=30, gt=0, description="Seconds for one formatter or linter.")
    commit_timeout: float = Field(default=600, gt=0, description="Seconds for git_commit, with the repository's hooks.")


class Commands(Table):
    """Commands that the model runs."""

    timeout: float = Field(default=120, gt=0, description="Seconds after which a command becomes a background job.")
    max_timeout: float = Field(
        default=1800, gt=0, description="The most seconds that the model may ask to wait for a command or a job."
    )
    log_bytes: int = Field(default=50_000_000, ge=0, description="The most of one command's output kept on disk.")
    pass_env: tuple[str, ...] = Field(
        default=(),
        description="Variables that commands get even though they hold a key or stand in a .env file.",
        examples=[["DATABASE_URL"]],
    )
    sandbox: bool = Field(
        default=False, description="Confine commands to writing in the project, with no network (Linux, bubblewrap)."
    )


class Prompt(Table):
    """What you type: history, pastes, completion, @mentions and !commands."""

    history_entries: int = Field(default=1000, ge=0, description="Prompts kept for each project. 0 saves none.")
    history_characters: int = Field(default=2_000_000, ge=1, description="The most that one project's history holds.")
    fold_lines: int = Field(default=10, ge=1, description="A paste with more lines than this is folded.")
    fold_characters: int = Field(default=1000, ge=1, description="A paste with more characters than this is folded.")
    completions: int = Field(default=50, ge=1, description="The most paths that completion offers at once.")
    indexed_files: int = Field(default=500_000, ge=1, description="The most files that completion looks through.")
    attach_file_characters: int = Field(default=30_000, ge=500, description="The most that one @path attaches.")
    attach_characters: int = Field(default=100_000, ge=500, description="The most that one message attaches.")
    shell_timeout: float = Field(default=3600, gt=0, description="Seconds that a !command may run.")


class Folders(Table):
    """Where state is kept. A relative path starts at JACE_HOME."""

    sessions: str = Field(default="sessions", description="Session logs.")
    logs: str = Field(default="logs", description="The debug log.")
    audit: str = Field(default="audit", description="The record of risky calls.")
    snapshots: str = Field(default="snapshots", description="What undo restores from.")
    themes: str = Field(default="themes", description="Your own themes.")
    index: str = Field(default="index", description="Code indexes and embedding models.")
    worktrees: str = Field(default="worktrees", description="Git worktrees of tasks and teammates.")
    queue: str = Field(default="queue", description="Background tasks and their logs.")
    evals: str = Field(default="evals", description="The tasks, results and logs of `jace eval`.")
    memory: str = Field(default="memory", description="Saved facts, and each project's notes and checkpoint.")
    state: str = Field(default="state", description="Trust, saved rules and prompt history.")


class Log(Table):
    """The debug log. Keys are removed from it."""

    level: Literal["debug", "info", "warning", "error", "off"] = Field(
        default="info", description="debug, info, warning, error or off."
    )
    megabytes: float = Field(default=5, gt=0, description="The size at which a new file is begun.")
    keep_files: int = Field(default=3, ge=0, description="Full files that are kept.")
    keep_days: float = Field(default=14, gt=0, description="A file not written to for this long is deleted.")


class Ui(Table):
    """The screen."""

    front_end: Literal["full", "inline", "plain"] = Field(
        default="full", description="full, inline (in the terminal's scrollback) or plain (no control codes)."
    )
    language: Literal["auto", "en", "zh"] = Field(
        default="auto", description="The language of what you read: en, zh (Simplified Chinese), or auto, the locale's."
    )
    theme: str = Field(
        default="dark",
        description="dark, light, high-contrast, terminal or your own. Unset, a light terminal gets light.",
    )
    sidebar: bool = Field(default=True, description="Show the sidebar.")
    sidebar_from: int = Field(default=110, ge=0, description="In fewer columns than this, the sidebar folds away.")
    status_bar: bool = Field(default=True, description="Show the status bar.")
    mouse: bool = Field(default=True, description="Take the mouse. When false, the terminal selects text itself.")
    copy_on_select: bool = Field(default=True, description="Copy text as soon as it is selected with the mouse.")
    notify: Literal["desktop", "bell", "off"] = Field(
        default="desktop", description="How an unfocused Jace calls you: desktop (with the bell), bell or off."
    )
    prompt_lines: int = Field(default=8, gt=0, description="Lines that the prompt grows to before it scrolls.")
    typing_pause: float = Field(default=1, ge=0, description="Seconds without typing before a question is shown.")
    answer_delay: float = Field(default=0.3, ge=0, description="Seconds that a question shows before keys answer it.")
    keys: dict[str, str] = Field(
        default_factory=dict, description="Other keys, by the ids that /keys lists.", examples=[{"app.sidebar": "f3"}]
    )

    @field_validator("keys", mode="before")
    @classmethod
    def _by_id(cls, table: Any) -> Any:
        """Without quotes TOML reads `app.sidebar` as a table in a table; and several keys may come as a list."""
        if not isinstance(table, Mapping):
            return table
        flat = {}
        for name, value in table.items():
            inner = {f"{name}.{part}": keys for part, keys in value.items()} if isinstance(value, Mapping) else None
            flat.update(inner or {name: value})
        return {name: ",".join(map(str, keys)) if isinstance(keys, list) else keys for name, keys in flat.items()}


class Console(Table):
    """The inline and plain front ends."""

    invalid_answers: int = Field(default=5, gt=0, description="Invalid answers after which a question is rejected.")
    recent_turns: int = Field(default=3, gt=0, description="Turns that a resumed session prints again.")
    output_lines: int = Field(default=20, gt=0, description="Last lines of a command's output that plain prints.")


class Server(Table):
    """`jace serve`. It listens on 127.0.0.1 only."""

    variables: ClassVar = {"JACE_SERVER_KEY": "api_key"}

    port: int = Field(default=8080, ge=0, le=65535, description="0 takes any free port.")
    api_key: str = Field(
        default="", repr=False, description="The bearer key, also JACE_SERVER_KEY. Default: a new one at each start."
    )
    allowed_hosts: tuple[str, ...] = Field(
        default=(), description="Host names to accept beside loopback's, for a tunnel or a proxy of your own."
    )
    body_bytes: int = Field(default=1_048_576, gt=0, description="The largest request body.")
    open_threads: int = Field(default=100, gt=0, description="Threads open at once. Idle ones make room.")
    idle_seconds: float = Field(default=600, gt=0, description="How long an unused thread keeps its session open.")
    ping_seconds: float = Field(default=15, gt=0, description="Silence after which a stream gets a comment line.")


class Wechat(Table):
    """`jace wechat`."""

    allow: tuple[str, ...] = Field(
        default=(),
        description="The only allow rules that count over WeChat. With none, it is read-only.",
        examples=[["edit_file(docs/**)", "execute_command(pytest *)"]],
    )
    gateway: str = Field(default="https://ilinkai.weixin.qq.com", description="The iLink gateway.")
    hosts: tuple[str, ...] = Field(
        default=("*.weixin.qq.com",), description="Other hosts to which the gateway may send Jace, with its token."
    )
    replies: int = Field(default=10, ge=1, description="The replies that the gateway takes for each message of yours.")
    reply_characters: int = Field(default=4_000, ge=100, description="The most of one reply.")
    poll_seconds: float = Field(default=35, gt=0, description="How long a poll waits, unless the gateway says.")
    pause_seconds: float = Field(default=1, gt=0, description="The pause after a poll that brought nothing.")
    send_seconds: float = Field(default=15, gt=0, description="How long any other request may take.")
    typing_seconds: float = Field(default=5, ge=0, description="How often 'typing' is shown again; 0 for never.")
    backoff_seconds: float = Field(default=2, gt=0, description="The wait after a failure. It doubles with each.")
    max_backoff_seconds: float = Field(default=30, gt=0, description="The longest such wait.")
    login_seconds: float = Field(default=480, gt=0, description="How long setup waits for a scan.")
    login_codes: int = Field(default=3, ge=1, description="The QR codes that setup shows before it gives up.")
