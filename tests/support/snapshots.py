"""Compares the screen with the text that is kept for it."""

import asyncio
import contextlib
import os
import re
from pathlib import Path

# Read at import, because each test runs with a cleared environment.
UPDATE = bool(os.environ.get("UPDATE_SNAPSHOTS"))
FOLDER = Path(__file__).parents[1] / "app" / "tui" / "snapshots"


async def matches(user, name):
    def text():
        shown = re.sub(r"^ jace  \S+", " jace  FOLDER", user.text).replace(r"\srv\shop", "/srv/shop")
        return re.sub(r"Jace \d\S*( *)", lambda found: "Jace VERSION".ljust(len(found[0])), shown) + "\n"

    size = user.app.size
    path = FOLDER / f"{name}-{size.width}x{size.height}.txt"
    if UPDATE:
        await asyncio.sleep(3)
        path.write_text(text(), encoding="utf-8")
    expected = path.read_text(encoding="utf-8")
    with contextlib.suppress(AssertionError):
        await user.until(lambda: text() == expected)
    assert text() == expected
