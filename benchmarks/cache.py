"""How much of a scripted Claude session's input is read from the cache of a server that follows Anthropic's rules."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from jace.agent_core.events.messages import Usage
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support import claude_session
from support.model_server import ModelServer

GOAL = 0.85


def main() -> int:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project, ModelServer() as server:
        environ = {"HOME": home, "PATH": os.environ["PATH"], "JACE_BASE_URL": server.url}
        config = load(Origin(Path(project).resolve(), environ, claude_session.SETTINGS))
        usages = asyncio.run(claude_session.run(server, config))
    total, share = sum(usages, Usage()), claude_session.share_cached(usages)
    print(f"{len(usages)} requests, which grow from {usages[0].input:,} to {usages[-1].input:,} tokens")
    print(f"input: {total.input:,} tokens; {total.cached:,} read from the cache, {total.cache_write:,} written to it")
    print(f"read from the cache: {share:.1%}; invalid requests: {len(server.refused)}")
    return int(share <= GOAL or bool(server.refused))


if __name__ == "__main__":
    sys.exit(main())
