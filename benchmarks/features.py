"""Times every command, tool, key and panel in a session of 10,000 entries, and prints the worst first.

Each runs through the screen, `jace -p` and HTTP, on a small project and on a clone of each given repository.
The model is scripted, and answers at once. A tool's time is that of a whole turn with one call.
A rename in JavaScript or TypeScript needs a language server on the PATH.

  wall, cpu   seconds until it is done, and the CPU seconds of all of Jace's processes, background work included
  deaf        on the screen, the longest wait for the answer to a key, in ms; `held` is the screen's CPU in such a wait
  still       on the screen and over HTTP, the longest time in which nothing new was shown or sent, in seconds

The worst is what is furthest past its limit: 1 s of work, or 100 ms of deafness. On a busy machine, use --by-cpu.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from feature_timing.cases import COMING_AND_GOING, LONG, Case, Place, cases, fill, git, make_small, subjects
from feature_timing.front_ends import DOORS, PATIENCE, Timing

from jace.agent_core.text import one_line
from support.every_feature import Model
from support.model_server import ModelServer


def measure(source: Path | None, door: str, only: str, stop: float) -> Iterator[tuple[Case, Timing]]:
    """Each front end gets a fresh clone and home, so that each pays for the first snapshot and the first index."""
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        root, home = Path(folder).resolve() / "project", Path(folder, "home")
        git(root.parent, "clone", "-q", str(source), str(root)) if source else make_small(root)
        home.mkdir()
        (home / ".gitconfig").write_text("[user]\nname = Jace\nemail = jace@example.com\n")
        environ = {"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        environ |= {"JACE_BASE_URL": server.url, "JACE_MODEL": "scripted", "JACE_CONTEXT_WINDOW": "1000000"}
        environ |= {"JACE_SOCKETS": f"{folder}/sockets", "HF_HUB_OFFLINE": "1", "JACE_CHECKS__COMMANDS": '["true"]'}
        environ["JACE_WEB__ALLOW_HOSTS"] = json.dumps([server.url.split("/")[2]])
        server.default = model = Model()
        place = Place(root, environ, stop)
        values = subjects(root) | {"page": f"{server.url}/models", "long": LONG}
        known = cases(*asyncio.run(fill(place)), values, root)
        if door == "leaving":
            known = [Case(name) for name in COMING_AND_GOING]
        wanted = [case for case in known if re.search(f"^open$|{only}", case.name)]
        with DOORS[door](place) as run:
            for case in wanted:
                model.next_call, model.result = case.call, ""
                if timing := run(case):
                    timing.note = timing.note or (model.result if case.call else "")
                    server.requests.clear()
                    server.raw.clear()
                    yield case, timing


def row(project: str, door: str, case: Case, timing: Timing) -> str:
    figures = (
        f"{timing.wall:6.2f} {timing.cpu:6.2f} {timing.still:6.2f} {timing.deaf * 1000:5.0f} {timing.held * 1000:5.0f}"
    )
    return f"{figures}  {project:10.10} {door:8} {one_line(case.name, 36):36} {one_line(timing.note, 60)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="*", type=Path, help="of Python, JavaScript or TypeScript; only cloned")
    parser.add_argument("--no-small", action="store_true", help="leave out the small project")
    parser.add_argument("--through", nargs="+", choices=DOORS, default=list(DOORS))
    parser.add_argument("--only", default="", metavar="REGEX", help="only the cases whose names match")
    parser.add_argument("--stop", type=float, default=PATIENCE, metavar="SECONDS", help="Esc, Ctrl+C or cancel by then")
    parser.add_argument("--by-cpu", action="store_true", help="rank by cpu and held, not by wall and deaf")
    given = parser.parse_args()
    rows = []
    for source in [*([] if given.no_small else [None]), *map(Path.resolve, given.repositories)]:
        for door in given.through:
            for case, timing in measure(source, door, given.only, given.stop):
                rows.append((timing.badness(given.by_cpu), row(source.name if source else "small", door, case, timing)))
                print(rows[-1][1], file=sys.stderr)
    print("  wall    cpu  still  deaf  held", *(text for _, text in sorted(rows, reverse=True)), sep="\n")


if __name__ == "__main__":
    main()
