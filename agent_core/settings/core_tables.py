"""The tables of config.toml that belong to the core and the front ends. A feature's is in its own folder."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field
from msgspec.structs import force_setattr

from jace.agent_core.settings.table import NonNegative, Positive, Problem, Table
from jace.agent_core.text.language import Message

Effort = Literal["auto", "off", "low", "medium", "high", "max"]
WireName = Literal["chat", "responses", "messages"]
Wire = Literal["auto", WireName]


class Platform(Table, frozen=True):
    """A place that serves models."""

    series: str = ""
    """Which provider's dialect it speaks. Default: the table's own name."""
    base_url: str = ""
    """Default: the series' own address."""
    api_key: str = ""
    """Default, on the provider's own hosts: its variable, such as GLM_API_KEY."""
    wire: Wire = "auto"
    """Chat Completions, OpenAI's Responses or Anthropic's Messages API."""


class Model(Table, frozen=True):
    """A model on a platform, under a name of your choice."""

    id: str = ""
    """What the platform calls it. Default: the table's own name."""
    platform: str = ""
    """A table under [platforms], or a series. Without one, this adjusts the model of the same name."""
    context_window: Positive[int] | None = None
    """The context window, in tokens. Example: `128000`"""
    max_output: Positive[int] | None = None
    """Tokens in one reply. Default: the server's choice."""
    vision: bool | None = None
    """Whether it accepts images."""
    tools: bool | None = None
    """Turn off to chat with a model that cannot call tools."""
    thinking: Effort = "auto"
    """Its own effort, in place of the top-level one."""
    wire: Wire = "auto"
    """Its own API, in place of its platform's."""
    fallbacks: tuple[str, ...] = ()
    """Models to use, in order, while it is failing."""
    input_price: NonNegative[float] | None = None
    """The price of a million input tokens. Example: `0.5`"""
    output_price: NonNegative[float] | None = None
    """The price of a million output tokens. Example: `2.0`"""
    cached_price: NonNegative[float] | None = None
    """The price of cache reads. Default: input_price."""
    cache_write_price: NonNegative[float] | None = None
    """The price of cache writes. Default: input_price."""
    currency: Annotated[str, Meta(min_length=1)] = "USD"
    """The currency of the prices."""
    extra_body: dict[str, Any] = field(default_factory=dict)
    """Fields to add to every request."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.id and not self.platform:
            yield ("platform",), Message("is missing. Add it.")
        needed = (self.input_price, self.output_price)
        if None in needed and any(each is not None for each in (*needed, self.cached_price, self.cache_write_price)):
            yield (), Message("is not valid: {why}.", why=Message("a price needs both input_price and output_price"))


class Roles(Table, frozen=True):
    """Models for single jobs, named as `model` is. Default: the main model."""

    planner: str = ""
    """Writes plans."""
    reviewer: str = ""
    """Reviews a team's work."""
    summariser: str = ""
    """Writes the summaries that compress a conversation."""
    judge: str = ""
    """Decides whether a goal is met."""


class Requests(Table, frozen=True):
    """Requests to the model."""

    stream: bool = True
    """Turn off for a server that cannot stream."""
    connect_timeout: Positive[float] = 10
    """Seconds to reach the server."""
    chunk_timeout: Positive[float] = 300
    """Seconds of silence before a request is given up."""
    retries: NonNegative[int] = 5
    """Further tries after throttling, a 5xx or a broken stream."""
    backoff: NonNegative[float] = 1
    """Seconds before the first retry; it doubles each time."""
    max_wait: NonNegative[float] = 120
    """The longest wait for a retry, in seconds. A longer Retry-After ends the turn."""
    failover_retries: NonNegative[int] = 1
    """Further tries before a fallback takes over."""
    failover_seconds: NonNegative[float] = 300
    """How long until a failed model is tried again."""
    window_timeout: Positive[float] = 3
    """Seconds for a server to tell a model's window."""


class Limits(Table, frozen=True):
    """Budgets and guards for one turn, and the spending cap."""

    max_steps: Positive[int] | None = None
    """The most requests to the model. Example: `100`"""
    headless_max_steps: Positive[int] = 200
    """The same for `jace -p` or a detached session, where max_steps is not set."""
    max_tokens: Positive[int] | None = None
    """The most input plus output tokens. Example: `2000000`"""
    max_cost: Positive[float] | None = None
    """What one run of Jace may spend over all its turns before it asks, in the model's currency. Example: `5.0`"""
    repeats: Annotated[int, Meta(ge=2)] = 3
    """The same call with the same result this often warns, then stops."""
    malformed: Positive[int] = 3
    """Replies in a row with nothing but malformed calls."""
    continuations: NonNegative[int] = 2
    """How often a reply cut off at the output limit is continued."""


class Context(Table, frozen=True):
    """The context budget and compression. Sizes are in tokens, and shrink with a small window."""

    output_reserve: NonNegative[int] = 8_000
    """The most of the window that is kept for the reply."""
    compact_margin: NonNegative[int] = 13_000
    """Compression starts this far below the rest."""
    warning_margin: NonNegative[int] = 20_000
    """The warning comes this far before compression."""
    stop_margin: NonNegative[int] = 3_000
    """No request is sent that comes closer to the limit."""
    large_window: Positive[int] = 100_000
    """From this window on, the margins are whole and tool results larger."""
    keep_recent: NonNegative[int] = 20_000
    """The newest exchanges, which stay word for word."""
    summary_tokens: Annotated[int, Meta(ge=100)] = 4_000
    """The longest summary."""
    instruction_share: Annotated[float, Meta(gt=0, le=0.5)] = 0.25
    """How much of the window your own messages may fill after a summary."""
    summaries: bool = True
    """Off, compression never calls the model by itself."""
    summary_ahead: bool = True
    """Write the summary in the background, before it is needed."""
    summary_turns: Positive[int] | None = None
    """Also write one every so many turns. Example: `10`"""
    summary_minutes: Positive[float] | None = None
    """Also write one at the first step after so many minutes. Example: `30`"""
    failures: Positive[int] = 3
    """Failed summaries in a row after which no more are tried."""
    stalls: Positive[int] = 3
    """Compressions in a row with no new work that stop the turn."""


PermissionMode = Literal["ask", "edits", "sandboxed", "auto", "read-only"]


class Permissions(Table, frozen=True):
    """What may run without asking."""

    mode: PermissionMode = "ask"
    """ask, edits (file edits run freely), sandboxed (commands too, confined), auto or read-only."""
    offer_sandbox: bool = True
    """Whether approvals and Shift+Tab offer the sandboxed mode."""
    allow: tuple[str, ...] = ()
    """Rules for calls that need no approval. Example: `["execute_command(pytest *)"]`"""
    deny: tuple[str, ...] = ()
    """Rules for calls that are refused. Deny wins. Example: `["edit_file(vendor/**)"]`"""
    add_dirs: tuple[str, ...] = ()
    """Folders outside the project that tools may use. Example: `["~/notes"]`"""
    audit_shown: Positive[int] = 10
    """The calls that /audit shows."""
    audit_characters: Annotated[int, Meta(ge=20)] = 2_000
    """The most of one argument that the audit keeps."""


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


_BY_FILE_TYPE = ("formatters", "linters")


def _glob(pattern: str) -> str:
    return f"*.{pattern.lstrip('.')}" if re.fullmatch(r"\.?\w{1,4}", pattern) else pattern


class Tools(Table, frozen=True):
    """The built-in tools."""

    parallel_reads: Positive[int] = 4
    """Read-only calls that run at once."""
    read_timeout: Positive[float] = 60
    """Seconds for one batch of read-only calls."""
    read_characters: Annotated[int, Meta(ge=500)] = 30_000
    """The most that one read_file call returns."""
    write_bytes: Positive[int] = 5_000_000
    """The most that one write_file call takes."""
    edit_bytes: Positive[int] = 20_000_000
    """The largest file that edit_file changes."""
    list_entries: Positive[int] = 300
    """The most names that list_dir and glob_files return."""
    search_results: Positive[int] = 100
    """Matches that grep_code returns unless asked for more."""
    ripgrep: bool = True
    """Has no effect: searches always use ripgrep."""
    output_characters: Annotated[int, Meta(ge=500)] = 30_000
    """The most that the model gets of a command's output or of a search."""
    syntax_check: bool = True
    """Tell the model about new syntax errors after a write."""
    syntax_timeout: Positive[float] = 10
    """Seconds for that check."""
    formatters: dict[str, str] = field(default_factory=dict)
    """By glob, a command that rewrites a file after each write. The file is {path}, or goes last.
    Example: `{ "*.py" = "ruff format", "*.{ts,tsx}" = "npx prettier --write {path}" }`"""
    linters: dict[str, str] = field(default_factory=dict)
    """By glob, a command whose findings go to the model after each write. It must not change the file.
    Example: `{ "*.py" = "ruff check --quiet" }`"""
    formatter_timeout: Positive[float] = 30
    """Seconds for one formatter or linter."""
    commit_timeout: Positive[float] = 600
    """Seconds for git_commit, with the repository's hooks."""

    def __post_init__(self) -> None:
        for name in _BY_FILE_TYPE:
            force_setattr(self, name, {_glob(pattern): command for pattern, command in getattr(self, name).items()})

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for name in _BY_FILE_TYPE:
            for pattern, command in getattr(self, name).items():
                try:
                    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
                        raise ValueError(Message("a pattern is relative to the project, such as *.py or web/**/*.ts"))
                    command_words(command)
                except ValueError as error:
                    yield (name, pattern), Message("is not valid: {why}.", why=error.args[0])


class Commands(Table, frozen=True):
    """Commands that the model runs."""

    timeout: Positive[float] = 120
    """Seconds after which a command becomes a background job."""
    max_timeout: Positive[float] = 1800
    """The most seconds that the model may ask to wait for a command or a job."""
    log_bytes: NonNegative[int] = 50_000_000
    """The most of one command's output kept on disk."""
    pass_env: tuple[str, ...] = ()
    """Variables that commands get even though they hold a key or stand in a .env file. Example: `["DATABASE_URL"]`"""
    sandbox: bool = False
    """Confine commands to writing in the project, with no network (Linux, bubblewrap)."""


class Prompt(Table, frozen=True):
    """What you type: history, pastes, completion, @mentions and !commands."""

    history_entries: NonNegative[int] = 1000
    """Prompts kept for each project. 0 saves none."""
    history_characters: Positive[int] = 2_000_000
    """The most that one project's history holds."""
    fold_lines: Positive[int] = 10
    """A paste with more lines than this is folded."""
    fold_characters: Positive[int] = 1000
    """A paste with more characters than this is folded."""
    completions: Positive[int] = 50
    """The most paths that completion offers at once."""
    indexed_files: Positive[int] = 500_000
    """The most files that completion looks through."""
    attach_file_characters: Annotated[int, Meta(ge=500)] = 30_000
    """The most that one @path attaches."""
    attach_characters: Annotated[int, Meta(ge=500)] = 100_000
    """The most that one message attaches."""
    shell_timeout: Positive[float] = 3600
    """Seconds that a !command may run."""


class Folders(Table, frozen=True):
    """Where state is kept. A relative path starts at JACE_HOME."""

    sessions: str = "sessions"
    """Session logs."""
    logs: str = "logs"
    """The debug log."""
    audit: str = "audit"
    """The record of risky calls."""
    snapshots: str = "snapshots"
    """What undo restores from."""
    themes: str = "themes"
    """Your own themes."""
    index: str = "index"
    """Code indexes and embedding models."""
    worktrees: str = "worktrees"
    """Git worktrees of tasks and teammates."""
    queue: str = "queue"
    """Background tasks and their logs."""
    evals: str = "evals"
    """The tasks, results and logs of `jace eval`."""
    memory: str = "memory"
    """Saved facts, and each project's notes and checkpoint."""
    state: str = "state"
    """Trust, saved rules and prompt history."""


class Log(Table, frozen=True):
    """The debug log. Keys are removed from it."""

    level: Literal["debug", "info", "warning", "error", "off"] = "info"
    """debug, info, warning, error or off."""
    megabytes: Positive[float] = 5
    """The size at which a new file is begun."""
    keep_files: NonNegative[int] = 3
    """Full files that are kept."""
    keep_days: Positive[float] = 14
    """A file not written to for this long is deleted."""


class Ui(Table, frozen=True):
    """The screen."""

    front_end: Literal["full", "inline", "plain"] = "full"
    """full, inline (in the terminal's scrollback) or plain (no control codes)."""
    language: Literal["auto", "en", "zh"] = "auto"
    """The language of what you read: en, zh (Simplified Chinese), or auto, the locale's."""
    theme: str = "dark"
    """dark, light, high-contrast, terminal or your own. Unset, a light terminal gets light."""
    sidebar: bool = True
    """Show the sidebar."""
    sidebar_from: NonNegative[int] = 110
    """In fewer columns than this, the sidebar folds away."""
    status_bar: bool = True
    """Show the status bar."""
    mouse: bool = True
    """Take the mouse. When false, the terminal selects text itself."""
    copy_on_select: bool = True
    """Copy text as soon as it is selected with the mouse."""
    notify: Literal["desktop", "bell", "off"] = "desktop"
    """How an unfocused Jace calls you: desktop (with the bell), bell or off."""
    prompt_lines: Positive[int] = 8
    """Lines that the prompt grows to before it scrolls."""
    typing_pause: NonNegative[float] = 1
    """Seconds without typing before a question is shown."""
    answer_delay: NonNegative[float] = 0.3
    """Seconds that a question shows before keys answer it."""
    keys: dict[str, str] = field(default_factory=dict)
    """Other keys, by the ids that /keys lists. Example: `{ "app.sidebar" = "f3" }`"""


class Console(Table, frozen=True):
    """The inline and plain front ends."""

    invalid_answers: Positive[int] = 5
    """Invalid answers after which a question is rejected."""
    recent_turns: Positive[int] = 3
    """Turns that a resumed session prints again."""
    output_lines: Positive[int] = 20
    """Last lines of a command's output that plain prints."""


class Server(Table, frozen=True):
    """`jace serve`. It listens on 127.0.0.1 only."""

    variables: ClassVar = {"JACE_SERVER_KEY": "api_key"}

    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    """0 takes any free port."""
    api_key: str = ""
    """The bearer key, also JACE_SERVER_KEY. Default: a new one at each start."""
    allowed_hosts: tuple[str, ...] = ()
    """Host names to accept beside loopback's, for a tunnel or a proxy of your own."""
    body_bytes: Positive[int] = 1_048_576
    """The largest request body."""
    open_threads: Positive[int] = 100
    """Threads open at once. Idle ones make room."""
    idle_seconds: Positive[float] = 600
    """How long an unused thread keeps its session open."""
    ping_seconds: Positive[float] = 15
    """Silence after which a stream gets a comment line."""


class Wechat(Table, frozen=True):
    """`jace wechat`."""

    allow: tuple[str, ...] = ()
    """The only allow rules that count over WeChat. With none, it is read-only.
    Example: `["edit_file(docs/**)", "execute_command(pytest *)"]`"""
    gateway: str = "https://ilinkai.weixin.qq.com"
    """The iLink gateway."""
    hosts: tuple[str, ...] = ("*.weixin.qq.com",)
    """Other hosts to which the gateway may send Jace, with its token."""
    replies: Positive[int] = 10
    """The replies that the gateway takes for each message of yours."""
    reply_characters: Annotated[int, Meta(ge=100)] = 4_000
    """The most of one reply."""
    poll_seconds: Positive[float] = 35
    """How long a poll waits, unless the gateway says."""
    pause_seconds: Positive[float] = 1
    """The pause after a poll that brought nothing."""
    send_seconds: Positive[float] = 15
    """How long any other request may take."""
    typing_seconds: NonNegative[float] = 5
    """How often 'typing' is shown again; 0 for never."""
    backoff_seconds: Positive[float] = 2
    """The wait after a failure. It doubles with each."""
    max_backoff_seconds: Positive[float] = 30
    """The longest such wait."""
    login_seconds: Positive[float] = 480
    """How long setup waits for a scan."""
    login_codes: Positive[int] = 3
    """The QR codes that setup shows before it gives up."""
