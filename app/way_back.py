"""The command that returns to a session, as the user can type it from where they started Jace."""

import shlex
import sys
from pathlib import Path

from jace.agent_core.text import printable
from jace.agent_core.workspace.programs import own_command


def way_back(option: str, folder: str, front_end: str = "full") -> str:
    """`option` is `--continue` or `--resume ID`. The program is the one that they typed."""
    words = [own_command("jace-tui" if Path(sys.argv[0]).stem == "jace-tui" else "jace")]
    if front_end != "full":
        words += ["--ui", front_end]
    words.append(option)
    if folder and Path(folder) != Path.cwd():
        words.append(shlex.quote(printable(folder)))
    return " ".join(words)
