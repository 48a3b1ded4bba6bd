"""The plugin that lets a run go on after its process dies: `-p support.journal --journal FILE`.

Wine's server crashes now and then, and on Windows a test that times out ends pytest. Each test is noted in the file as
it starts and ends. The next run leaves out those that ended, and gives the one that did not a second try.
A run that reaches its end notes `finished`.
"""

import json
from collections import Counter
from pathlib import Path

import pytest

TRIES = 2


def pytest_addoption(parser):
    parser.addoption("--journal", type=Path, help="note each test here, and leave out those that are noted")


def pytest_configure(config):
    config.pluginmanager.register(Journal(config.getoption("--journal")))


class Journal:
    def __init__(self, path):
        self.path = path
        self.starts = Counter()
        self.ended = {}
        """The outcome and the report of each test."""
        self.reports = []
        for line in path.read_text("utf-8").splitlines() if path.exists() else ():
            self.take(*json.loads(line))
        self.earlier = set(self.ended)

    def take(self, test, outcome, text):
        if outcome == "started":
            self.starts[test] += 1
        elif outcome:
            self.ended[test] = outcome, text

    def note(self, test, outcome, text=""):
        self.take(test, outcome, text)
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps([test, outcome, text]), file=file)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        for test in [test for test, starts in self.starts.items() if starts >= TRIES and test not in self.ended]:
            self.note(test, "failed", f"It timed out or Wine crashed, {TRIES} times.")
            self.earlier.add(test)
        items[:] = [item for item in items if item.nodeid not in self.ended]

    def pytest_runtest_logstart(self, nodeid):
        self.reports.clear()
        self.note(nodeid, "started")

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    def pytest_runtest_logfinish(self, nodeid):
        worst = max(self.reports, key=lambda report: (report.failed, report.skipped))
        self.note(nodeid, worst.outcome, worst.longreprtext)

    def pytest_sessionfinish(self, session, exitstatus):
        if self.earlier and exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = int(any(outcome == "failed" for outcome, _ in self.ended.values()))

    def pytest_unconfigure(self):
        self.note("finished", "")

    def pytest_terminal_summary(self, terminalreporter):
        stops = [test for test, starts in self.starts.items() if starts > 1]
        if not (stops or self.earlier):
            return
        for test, (outcome, text) in self.ended.items():
            if outcome == "failed" and test in self.earlier:
                terminalreporter.section(f"FAILED earlier: {test}")
                terminalreporter.line(text)
        terminalreporter.section("all runs together")
        for test in stops:
            terminalreporter.line(f"A run died in {test}")
        counts = Counter(outcome for outcome, _ in self.ended.values())
        terminalreporter.line(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
