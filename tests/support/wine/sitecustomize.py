"""Keeps a test's child process from starting Git Bash, which may hang under Wine, and tells `support.windows`."""

import os
import sys
from pathlib import Path

SIGN = Path(os.environ["WINE_BASH_WANTED"])


def _refuse_bash(event, arguments):
    if event == "subprocess.Popen" and "\\bash.exe" in arguments[1]:
        SIGN.touch()
        raise OSError("Git Bash cannot start programs under Wine")


sys.addaudithook(_refuse_bash)
