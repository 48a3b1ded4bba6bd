"""What subcommands print: their result, and warnings and progress on standard error."""

import contextlib
import sys

from jace.agent_core.events.search import IndexProgress
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line


def print_bytes(result: bytes) -> None:
    """Whatever the locale, and to a reader that may leave early, as `head` does."""
    with contextlib.suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.write(result + b"\n")


def warn_of_untrusted(config: Config) -> None:
    for consent in config.pending:
        print(consent.warning, file=sys.stderr)


def progress_on_stderr(progress: IndexProgress) -> None:
    """A terminal gets one line that is rewritten; a log gets a line for each stage that has a count."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{one_line(progress.text, 76)}", end="", file=sys.stderr, flush=True)
    elif progress.begins and progress.total:
        print(one_line(progress.text), file=sys.stderr, flush=True)
