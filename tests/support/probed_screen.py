"""Runs `jace-tui`, which answers F20 with a line of JSON on how it stands. The line goes to the file `JACE_PROBE`."""

import json
import os
import sys
import time

from jace.app.cli import main_tui
from jace.app.tui.run import load_screen


def main():
    answers = os.open(os.environ.pop("JACE_PROBE"), os.O_WRONLY)
    app_class = load_screen()
    from jace.app.tui import panels

    on_event, show, views = app_class.on_event, panels.show, set()

    async def answer(app, event):
        if getattr(event, "key", "") != "f20":
            return await on_event(app, event)
        view = app.view
        state = view.link.state if view.connected else None
        standing = {
            "cpu": time.thread_time(),
            "working": not (state and not state.busy)
            or any(each.group == "commands" and not each.is_finished for each in app.workers),
            "waiting": bool(state and (view.questions.modal or not app.at_home or view.transcript.has_focus_within)),
            "seq": state.seq if state else 0,
            "typed": bool(state and view.prompt.text),
            "views": sorted(views),
        }
        return os.write(answers, json.dumps(standing).encode() + b"\n")

    async def note(app, view, result=None):
        views.add(view)
        await show(app, view, result)

    app_class.on_event, panels.show = answer, note
    sys.exit(main_tui())


if __name__ == "__main__":
    main()
