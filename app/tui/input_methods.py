"""Sets Textual up to read input methods, Alt+Enter and unmarked pastes. Importing this does not import Textual."""

import os
import sys


def before_import() -> None:
    """Textual reads its variables once, when it is first imported."""
    if os.environ.get("TERM_PROGRAM") == "iTerm.app" or os.environ.get("LC_TERMINAL") == "iTerm2":
        # Under the kitty keyboard protocol, iTerm2 delivers nothing from an input method.
        os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")


def prepare() -> None:
    """Call before the App runs."""
    from textual import _xterm_parser

    from jace.app.tui.key_parser import KeyParser, PosixKeyParser

    # An input method commits a whole phrase as one key sequence, far longer than Textual waits for.
    _xterm_parser._MAX_SEQUENCE_SEARCH_THRESHOLD = 16_384
    if sys.platform == "win32":
        from textual.drivers import win32

        vars(win32).update(XTermParser=KeyParser)
    else:
        from textual.drivers import linux_driver

        # Without these two flags text arrives as plain UTF-8, and Shift+Enter can still be told from Enter.
        vars(linux_driver).update(XTermParser=PosixKeyParser, KITTY_REPORT_ALL_KEYS=0, KITTY_REPORT_ASSOCIATED_TEXT=0)
