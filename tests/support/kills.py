"""Kills a run at a random moment, resumes it, and names what was lost."""

import json
import os
import re
import signal
import time
from contextlib import suppress

import psutil

from jace.app.host import registry
from support.model_server import Say, call
from support.plans import submit, task
from support.runs import results, said
from support.teams import does, offered, verdict

PROMPTS = {"react": "Build the shop.", "plan": "/plan Build the shop.", "team": "/team Build the shop."}
VICTIMS = ("client", "host", "both")
"""Of a session in a host. With `None`, the run is `jace -p`."""
JOB = "Keep a server running."
MESSAGES = ("user_message", "assistant_message", "tool_finished")
OLD, NEW, EDITED = (f"{word}\n" + "一行 line\n" * 2_000 for word in ("old", "new", "edited"))
DRAFT = re.compile(r"\..*\.(?!lock$)\w+|.*\.tmp")


def answer(body):
    """Goes by the request alone, so that it fits wherever a run was cut."""
    text, step = said(body), len(results(body))
    if "submit_plan" in offered(body):
        return submit(task("a"), task("b", check="test -f b.txt"), task("c", "a", "b"))
    if "submit_review" in offered(body):
        return verdict(True)
    if "Go on." in text:
        return "Going on."
    path = f"{found[1]}.txt" if (found := re.search(r"# Your task\n\[(.)", text)) else "a.txt"
    steps = [
        Say("I will look first.", reasoning="Let me think.", calls=[call("read_file", path=path)]),
        Say(calls=[call("write_file", path=path, content=NEW)], piece=len(NEW)),
        does("edit_file", path=path, old_string="new", new_string="edited"),
        does("execute_command", command=f"cat {path} && mkdir -p build"),
    ]
    if JOB in text and not found:
        steps.insert(0, does("execute_command", command="sleep 100", background=True))
    return steps[step] if step < len(steps) else "All is done."


class Kills:
    def __init__(self, warm, server, random):
        self._warm, self._server, self._random = warm, server, random
        self._lengths = {}
        server.default = answer

    def once(self, mode, folder, victim=None):
        """The faults of one killed run."""
        if mode not in self._lengths:
            self._start(mode, folder / "whole")
            whole = self._warm.wait()
            assert whole.returncode == 0, whole.stderr
            assert (folder / "whole/project/a.txt").read_text() == EDITED, whole.stderr
            self._lengths[mode] = _steps(whole.stdout)
        for attempt in range(100):
            place = folder / str(attempt)
            killed = self._kill(mode, place, victim)
            if killed.returncode in ((-signal.SIGKILL, 3) if victim else (-signal.SIGKILL,)):
                return [*_leftovers(place, victim), *self._faults(place, killed.stdout)]
            assert killed.returncode == 0, killed.stderr
        raise AssertionError(f"Every run ended before its kill: {killed.stderr}")

    def _start(self, mode, place, victim=None):
        (place / "project").mkdir(parents=True)
        for name in "abc":
            (place / "project" / f"{name}.txt").write_text(OLD)
        # A job would rightly keep a host alive that has lost only its client.
        prompt = f"{PROMPTS[mode]} {JOB}" if mode == "react" and victim != "client" else PROMPTS[mode]
        arguments = ("-p", prompt, "--yes", "--output", "jsonl")
        return self._warm.start(place / "project", *arguments, hosted=bool(victim), JACE_HOME=str(place / "state"))

    def _kill(self, mode, place, victim):
        moment, deadline = self._random.randint(1, self._lengths[mode]), time.monotonic() + 60
        pid = self._start(mode, place, victim)
        while time.monotonic() < deadline:
            shown = self._warm.out.read_text(errors="replace")
            if _steps(shown) >= moment or '"turn_ended"' in shown:
                break
            time.sleep(0.003)
        time.sleep(self._random.uniform(0, 0.02))
        if victim in ("host", "both"):
            with suppress(psutil.NoSuchProcess):
                host = psutil.Process(int(self._warm.err.read_text().split()[0]))
                if host.ppid() == pid:
                    host.kill()
        if victim != "host":
            os.kill(pid, signal.SIGKILL)
        return self._warm.wait()

    def _faults(self, place, shown):
        project, state = place / "project", place / "state"
        yield from (f"{path} is half written" for path in project.glob("*.txt") if not _whole(path))
        logs = {path: path.read_bytes() for path in state.glob("sessions/*/log.jsonl")}
        kept = [event for log in logs.values() for event in _events(log.decode(errors="replace"))]
        numbers = {event["seq"] for event in kept}
        lost = [event for event in _events(shown) if event["type"] in MESSAGES and event["seq"] not in numbers]
        yield from (f"{event['type']} {event['seq']} was shown and is not in the log" for event in lost)

        self._server.requests.clear()
        resumed = self._warm.run(project, "--continue", "-p", "Go on.", "--yes", JACE_HOME=str(state))
        if resumed.returncode or "Going on." not in resumed.stdout or re.search("Traceback|damaged", resumed.stderr):
            yield f"the session did not resume: {resumed.stderr}"
        elif any(logs.values()) and "Build the shop." not in said(self._server.requests[-1]):
            yield "the model no longer gets the first message"
        yield from (f"{path} was rewritten" for path, log in logs.items() if not path.read_bytes().startswith(log))
        yield from (f"{path} was left behind" for path in place.rglob("*") if DRAFT.fullmatch(path.name))
        yield from (f"{path} is half written" for path in state.rglob("*.json") if not _parses(path))
        yield from self._server.refused
        self._server.refused.clear()


def _leftovers(place, victim):
    """What still runs in the project or is listed as live, and whether a turn outlived its client."""
    deadline = time.monotonic() + 30
    while left := [p.info for p in psutil.process_iter(["cwd", "cmdline"]) if str(place) in (p.info["cwd"] or "")]:
        if time.monotonic() > deadline:
            yield f"processes are left: {left}"
            break
        time.sleep(0.02)
    # A killed process keeps its socket until its last thread has ended, which may be in the middle of a sync.
    while registry.live_sessions(place / "state"):
        if time.monotonic() > deadline:
            yield "the session is still listed as live"
            break
        time.sleep(0.02)
    if victim == "client":
        events = [event for log in place.glob("state/sessions/*/log.jsonl") for event in _events(log.read_text())]
        ends = [event["summary"] for event in events if event["type"] == "turn_ended" and event["agent_id"] == "main"]
        if [end["status"] for end in ends] != ["success"] or (place / "project/a.txt").read_text() != EDITED:
            yield f"the turn did not go on to its end: {ends}"


def _steps(shown):
    """Streamed pieces would draw most kills to themselves."""
    return shown.count("\n") - shown.count('_delta"') * 3 // 4


def _events(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def _whole(path):
    return path.read_text() in (OLD, NEW, EDITED)


def _parses(path):
    try:
        return json.loads(path.read_bytes()) is not None
    except ValueError:
        return False
