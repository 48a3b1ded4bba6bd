"""For `jace eval`: a model that replays a commit through the tools, and a record of a checkout's files."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support.model_server import Say, call
from support.runs import start_jace

PAGE = 300
CHECK = f"{sys.executable} -S -m unittest discover -s tests"
_TRIAL = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc true"
_CONFINES = not subprocess.run(_TRIAL, shell=True, capture_output=True, check=False).returncode
YES = ("--yes",) if _CONFINES else ("--yes", "--no-sandbox")
"""The flags that let a model run any command on this machine."""
UNASKED = () if _CONFINES else ("--no-sandbox",)
"""The flags with which a free model's code is tested on this machine, without a question."""


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, check=True)
    return done.stdout.decode(errors="replace")


def commit(folder, message, files):
    """Write the files, or with `None` delete them, and commit. Returns the commit's id."""
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD").strip()


def asserting(condition):
    """A file with one test."""
    return (
        f"import unittest, shop\n\nclass Test(unittest.TestCase):\n    def test_it(self):\n        assert {condition}\n"
    )


def shop(folder, prefix=""):
    """A repository with one task, whose commit is returned."""
    start = {"shop.py": "TAX = 1\nFEE = 1\n", "tests/test_fee.py": asserting("shop.FEE == 1")}
    commit(folder, "wip", {prefix + name: text for name, text in start.items()})
    fix = {"shop.py": "TAX = 20\nFEE = 1\n", "tests/test_tax.py": asserting("shop.TAX == 20")}
    return commit(folder, "Raise the tax to 20", {prefix + name: text for name, text in fix.items()})


def evaluate(folder, *flags, check=CHECK):
    """Run `jace eval --json`. The result's `tasks` and `unfinished` are what it printed."""
    with start_jace(folder, "eval", "--json", *(["--check", check] if check else []), *flags) as process:
        done = subprocess.CompletedProcess(flags, None, *process.communicate())
    done.returncode = process.returncode
    printed = json.loads(done.stdout or "{}")
    done.tasks, done.unfinished = printed.get("tasks"), printed.get("unfinished", [])
    return done


def stamps(folder):
    """The size and times of everything in a folder, `.git` and installed packages too."""
    paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in (".", *folders, *files))
    return {path: ((status := path.lstat()).st_size, status.st_mtime_ns, status.st_ctime_ns) for path in paths}


def task_of(body):
    return "\n".join(message["content"] for message in body["messages"] if message["role"] == "user")


class Replay:
    """Reads the files that the task's commit changes, tests apart, and writes them as the commit has them."""

    def __init__(self, repository):
        self.repository = repository
        log = git(repository, "log", "-z", "--max-count=2000", "--format=%H %P%n%B")
        self.commits = [(*entry.partition("\n")[::2],) for entry in log.split("\0")[:-1]]

    def __call__(self, body):
        step = sum(message["role"] == "assistant" for message in body["messages"])
        commit, changes = self.changes(task_of(body))
        lines = {
            path: git(self.repository, "show", f"{commit}^:./{path}").count("\n")
            for status, path in changes
            if status == "M"
        }
        reads = [
            [call("read_file", path=path, offset=line, limit=PAGE) for path in lines if line <= lines[path]]
            for line in range(1, max(lines.values(), default=0) + 1, PAGE)
        ]
        writes = [
            call("execute_command", command=f"rm '{path}'")
            if status == "D"
            else call("write_file", path=path, content=git(self.repository, "show", f"{commit}:./{path}"))
            for status, path in changes
        ]
        replies = [Say(calls=calls) for calls in (*reads, writes) if calls]
        return replies[step] if step < len(replies) else "Done."

    def changes(self, task):
        lines = set(task.splitlines())

        def likeness(commit):
            own = [line for line in commit[1].splitlines() if line.strip()]
            shared = sum(len(line) for line in own if line in lines)
            # A merge whose task has only the messages of its commits comes before them in the log.
            if len(ids := commit[0].split()) > 2 and shared:
                merged = git(self.repository, "log", "--format=%B", f"{ids[1]}..{ids[0]}").splitlines()
                return sum(len(line) for line in set(merged) if line in lines) - len(own) / 1000
            return shared - len(own) / 1000

        commit, parent, *_ = max(self.commits, key=likeness)[0].split()
        fields = git(self.repository, "diff", "-z", "--name-status", "--no-renames", "--relative", parent, commit)
        pairs = zip(*[iter(fields.split("\0")[:-1])] * 2, strict=True)
        return commit, [(status, path) for status, path in pairs if "test" not in path]
