"""How quickly a project's 1,000 sessions are listed, when one of them has a log of 200 MB."""

import tempfile
import time
from pathlib import Path

from jace.agent_core import events as ev
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Usage
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from jace.agent_core.storage.listing import list_sessions
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.storage.store import Store

READ = ev.ToolFinished(
    call_id="1", tool="read_file", effect="read", status="ok", text="x" * 4000, display=Display(verb="Read")
)
TURN = (
    ev.UserMessage(text="Add coupon codes to checkout", turn=1),
    *[READ, ev.Spent(model="m", platform="p", usage=Usage(input=9000), cost={"USD": 0.01})] * 5,
    ev.TurnEnded(summary=ev.Summary(status="success", answer="Done.")),
)


def measure() -> dict[str, float]:
    """In milliseconds."""
    turn, figures = b"".join(encode(event) + b"\n" for event in TURN), {}
    with tempfile.TemporaryDirectory() as home:
        store = Store(load(Origin(Path(home), {"HOME": home})))
        for turns in [200_000_000 // len(turn), *[3] * 999]:
            (folder := store.new()).mkdir(parents=True, exist_ok=True)
            with (folder / LOG_FILE).open("wb") as file:
                file.writelines([encode(store.header(folder)) + b"\n", *[turn] * turns])
        for name in ("first list", "later lists"):
            started = time.perf_counter()
            for listed in list_sessions(store)[0]:
                listed.option()
            figures[name] = (time.perf_counter() - started) * 1000
    return figures


if __name__ == "__main__":
    for label, value in measure().items():
        print(f"{label}: {value:.0f} ms")
