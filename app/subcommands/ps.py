"""`jace ps`."""

import argparse
import json

from jace.agent_core.events.display import Report
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.settings.config import Origin
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import tr
from jace.app.host.registry import live_sessions


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help=tr("print a list of objects with id, project, title, status")
    )


def run_unloaded(options: argparse.Namespace, origin: Origin) -> int:
    live = live_sessions(origin.default_home)
    if options.json:
        print(json.dumps([{"id": e.id, "project": e.project, "title": e.title, "status": e.status} for e in live]))
    elif live:
        rows = tuple((entry.id, tr(entry.status), entry.project, one_line(entry.title, 50)) for entry in live)
        print(printable(report_text(Report(columns=(tr("Id"), tr("Status"), tr("Project"), tr("Title")), rows=rows))))
    else:
        print(tr("No session is live."))
    return 0
