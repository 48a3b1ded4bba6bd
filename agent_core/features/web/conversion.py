"""Converts a page's HTML off the event loop. Run as a program, it converts the page on its input."""

import asyncio
import json
import re
import sys
from contextlib import suppress
from typing import NamedTuple

from jace.agent_core.errors import ToolError
from jace.agent_core.features.web.markdown import main_content, parse, to_markdown

_SMALL_CHARACTERS = 50_000
_MOUNT_POINTS = "#root, #app, #__next, #__nuxt, app-root"


class Converted(NamedTuple):
    text: str
    title: str
    scripted: bool
    awaits_script: bool
    """Whether the page says that it needs JavaScript, or has an empty place for a script to fill."""


async def convert(html: str, url: str, seconds: float) -> Converted:
    """Convert a page, a large one in a process: a thread would make the screen stutter, and cannot be stopped."""
    if len(html) <= _SMALL_CHARACTERS:
        return await asyncio.to_thread(_convert, html, url)
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    # -P keeps the project's own modules from standing in for libraries.
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, stderr=nowhere
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(json.dumps([html, url]).encode()), seconds)
        return Converted(*json.loads(output))
    except (TimeoutError, ValueError):
        raise ToolError(
            "{url} could not be converted within {seconds:g} s. Download it with a command.", url=url, seconds=seconds
        ) from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def _convert(html: str, url: str) -> Converted:
    soup = parse(html)
    title = soup.title.get_text() if soup.title else ""
    scripted = soup.find(["script", "noscript"]) is not None
    asks = any("javascript" in note.get_text().lower() for note in soup.find_all("noscript"))
    unfilled = scripted and any(not place.get_text().strip() for place in soup.select(_MOUNT_POINTS))
    base, refresh = soup.select_one("base[href]"), soup.select_one("head > meta[http-equiv=refresh i][content]")
    content = main_content(soup)
    if refresh and (moved := re.search(r"url\s*=\s*['\"]?([^'\"]+)", str(refresh["content"]), re.IGNORECASE)):
        content.append(soup.new_tag("hr"))
        content.append(soup.new_tag("a", href=moved[1], string="This page has moved here"))
    return Converted(to_markdown(content, (url, str(base["href"]) if base else "")), title, scripted, asks or unfilled)


if __name__ == "__main__":
    json.dump(_convert(*json.load(sys.stdin)), sys.stdout)
