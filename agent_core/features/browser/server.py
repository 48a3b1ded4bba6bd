"""How chrome-devtools-mcp is started, for a browser of its own or for the user's."""

import os
import re
import sys
from typing import TYPE_CHECKING

from jace.agent_core.errors import JaceError
from jace.agent_core.features.browser.settings import BrowserSettings
from jace.agent_core.features.mcp.entry import Entry
from jace.agent_core.settings.config import Config
from jace.agent_core.workspace.programs import find_program

if TYPE_CHECKING:
    from jace.agent_core.llm.proxies import Proxy

_ALWAYS = (
    "--no-usage-statistics",
    "--no-performance-crux",
    # A file: URL would get round the path guard, and headers hold the user's sign-ins.
    "--no-file-navigations",
    "--redactNetworkHeaders",
    "--experimentalStructuredContent",
)
_QUIET = {"CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS": "1", "CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS": "1"}
_OFFLINE = ("--disable-background-networking", "--disable-component-update", "--disable-sync")
_PROGRAMS = ("google-chrome", "google-chrome-stable", "chromium", "chromium-browser", "microsoft-edge")


def entry_for(name: str, config: Config, port: int) -> Entry:
    """How to start the server. With a `port`, it attaches to the browser there."""
    command, *arguments = config.table(BrowserSettings).command
    if command == "npx" and not find_program(command, config.origin.environ):
        raise JaceError("The browser needs Node.js 20.19 or later, and npx was not found. Install Node.js.")
    flags = [f"--browserUrl=http://127.0.0.1:{port}"] if port else _isolated(config)
    # In the project, npx would obey its .npmrc and prefer its node_modules, trusted or not.
    folder = str(config.origin.user_home)
    # npx downloads the server, and does not read ALL_PROXY.
    proxy = _proxies().get("https")
    environ = _QUIET | ({"HTTPS_PROXY": str(proxy.url)} if proxy and str(proxy.source).upper() == "ALL_PROXY" else {})
    return Entry(name, command, (*arguments, *_ALWAYS, *flags), environ, cwd=folder, legacy=True)


async def check_port(port: int) -> None:
    """Check that a browser listens there. The server would find out only at the first call, and say little."""
    import httpx2

    try:
        async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=5) as client:
            (await client.get(f"http://127.0.0.1:{port}/json/version")).json()["webSocketDebuggerUrl"]
    except (httpx2.HTTPError, ValueError, LookupError, TypeError):
        raise JaceError(
            "No Chrome takes remote debugging on port {port}. Start it with --remote-debugging-port={port} "
            "and --user-data-dir=FOLDER, which must not be its usual folder.",
            port=port,
        ) from None


def _isolated(config: Config) -> list[str]:
    settings, environ = config.table(BrowserSettings), config.origin.environ
    flags = ["--isolated", f"--viewport={settings.viewport}"]
    screenless = sys.platform == "linux" and not (environ.get("DISPLAY") or environ.get("WAYLAND_DISPLAY"))
    if screenless if settings.headless is None else settings.headless:
        flags.append("--headless")
    names = [str(config.origin.expand_user(settings.executable))] if settings.executable else _PROGRAMS
    # Where none is on the path, as on macOS and Windows, the server looks in Chrome's usual places.
    if program := next(filter(None, (find_program(name, environ) for name in names)), None):
        flags.append(f"--executablePath={program}")
    elif settings.executable:
        raise JaceError(
            "browser.executable is {executable!r}, and there is no such program.", executable=settings.executable
        )
    as_root = ("--no-sandbox",) if hasattr(os, "geteuid") and os.geteuid() == 0 else ()
    return flags + [
        f"--chromeArg={argument}" for argument in (*_OFFLINE, *as_root, *_proxy_flags(), *settings.arguments)
    ]


def _proxies() -> "dict[str, Proxy]":
    """The proxies to use, by the scheme of the URLs that each is for."""
    import httpx2

    from jace.agent_core.llm.proxies import proxy_of

    try:
        return {scheme: proxy for scheme in ("http", "https") if (proxy := proxy_of(scheme))}
    except httpx2.ProxyError as error:
        raise JaceError("{error}.", error=error) from None


def _proxy_flags() -> list[str]:
    """Chrome's flags for the proxy. It reads the variables only on Linux without a desktop."""
    from jace.agent_core.llm.proxies import exemptions

    proxies = _proxies()
    if not proxies:
        return []
    # Chrome's socks5 has the proxy look names up, and a domain in its list leaves out the subdomains.
    servers = [f"{scheme}={proxy.address.replace('socks5h:', 'socks5:')}" for scheme, proxy in proxies.items()]
    names = [entry.lstrip("*.") or entry for entry in exemptions()]
    direct = [*names, *(f"*.{name}" for name in names if re.fullmatch(r"[\w.-]*[a-z](:\d+)?", name))]
    return [f"--proxy-server={';'.join(servers)}", *([f"--proxy-bypass-list={';'.join(direct)}"] if direct else [])]
