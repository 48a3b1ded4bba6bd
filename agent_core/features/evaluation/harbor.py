"""Writes tasks in Harbor's format: a folder each, with an instruction, an image, the tests and the true change."""

import asyncio
import os
import re
import shlex
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path

import tomlkit

from jace.agent_core.errors import JaceError
from jace.agent_core.features.evaluation.copies import Copies, remove
from jace.agent_core.features.evaluation.history import TEST_SETTINGS, History
from jace.agent_core.features.evaluation.progress import say
from jace.agent_core.features.evaluation.tasks import Task
from jace.agent_core.settings.atomic import draft_name
from jace.agent_core.text.language import plural, tr
from jace.agent_core.workspace.dependencies import site_packages

_AGENT_SECONDS, _BUILD_SECONDS = 1800.0, 1800.0
_LANGUAGES = {
    "go.mod": ("golang:1", "go mod download"),
    "Cargo.toml": ("rust:1", "cargo fetch"),
    "pom.xml": ("maven:3", "mvn -q dependency:go-offline"),
    "gradlew": ("gradle:8", "./gradlew -q dependencies"),
    "pnpm-lock.yaml": ("node:22", "corepack enable && pnpm install"),
    "yarn.lock": ("node:22", "corepack enable && yarn install"),
    "package.json": ("node:22", "npm install --no-audit --no-fund"),
}
"""By the first of these files that a project has, its image and what installs its dependencies."""
_DOCKERFILE = """\
FROM {image}
ADD project.tar /app/
RUN cd /app && git init -q && git add -Af && git -c user.name=Jace -c user.email= commit -qm Start
WORKDIR {root}
COPY install.sh /tmp/install.sh
RUN bash /tmp/install.sh
"""
_TEST_FILES = r"/(tests?|__tests__|spec)/|/test_[^/]*\.py$|[._-](test|spec)\.[a-z]+$"
"""Where an agent would put tests of its own."""
_SCRIPT = '#!/bin/bash\nset -e\nhere=$(dirname "$0")\n'
_SOLVE = """\
xargs -0 rm -rf -- < "$here/removed"
tar -xf "$here/files.tar"
"""
_TEST = """\
reward=${{REWARD_FILE:-/logs/verifier/reward.txt}}
echo 0 > "$reward"
# The commit's tests and their settings take the place of whatever the agent left.
find . \\( -name .git -o -name node_modules -o -name site-packages \\) -prune -o ! -type d -print0 |
  {{ grep -zE {settings} || true; }} | xargs -0 rm -f --
{restore}{path}{commands}
echo 1 > "$reward"
"""


async def export(
    tasks: Sequence[Task], history: History, copies: Copies, target: Path, image: str | None, scratch: Path
) -> int:
    """Write the tasks into `target`, leaving alone those that are there. Returns the exit code."""
    # Harbor's script has only exit codes, so it cannot excuse a failure that the true change leaves.
    clean = [task for task in tasks if any(each.decides and not each.failures for each in task.criteria)]
    if not clean:
        raise JaceError("No task can be exported: each has tests that fail even with the true change.")
    project, written = history.repository.workspace.root, 0
    for task in clean:
        folder = target / f"{re.sub(r'[^a-z0-9]+', '-', project.name.lower()).strip('-') or 'task'}-{task.commit[:12]}"
        if not folder.exists():
            try:
                await _write(task, history, copies, draft := target / draft_name(), image, scratch)
                draft.rename(folder)
            finally:
                await remove(draft)
                await remove(scratch)
            written += 1
    kept = tr(" {n} were there already, and are unchanged.", n=len(clean) - written) if written < len(clean) else ""
    failing = (
        tr(" Left out {n} with tests that always fail.", n=len(tasks) - len(clean)) if len(clean) < len(tasks) else ""
    )
    say(plural("Wrote {n} task to {folder}.", "Wrote {n} tasks to {folder}.", written, folder=target) + kept + failing)
    return 0


async def _write(task: Task, history: History, copies: Copies, folder: Path, image: str | None, scratch: Path) -> None:
    before, after = await history.tree(task.parent), await history.tree(task.commit)
    old, new = await copies.write(scratch / "before", before), await copies.write(scratch / "after", after)
    project, prefix = history.repository.workspace.root, history.repository.prefix
    inside = [path for path in before | after if path.startswith(prefix)]
    parts = {
        "solution": [path for path in inside if history.is_changeable(path) and before.get(path) != after.get(path)],
        "tests": [path for path in inside if not history.is_changeable(path)],
    }
    await asyncio.to_thread(_pack, folder / "environment" / "project.tar", old, before)
    for part, paths in parts.items():
        present = (path.removeprefix(prefix) for path in paths if path in after)
        await asyncio.to_thread(_pack, folder / part / "files.tar", new / prefix, present)
        (folder / part / "removed").write_bytes(b"".join(os.fsencode(p.removeprefix(prefix)) + b"\0" for p in paths))

    criteria = [each for each in task.criteria if not each.failures]
    commands = [each.command for each in criteria]
    venv = next((each for each in copies.installed if each.parent == project and each.name != "node_modules"), None)
    guessed, install = _install(old / prefix, venv, " ".join(commands))
    programs = f"{venv.name if venv else '.venv'}/bin"
    is_python = guessed.startswith("python")
    settings = {
        "schema_version": "1.4",
        "metadata": {"commit": task.commit, "title": task.title},
        "agent": {"timeout_sec": _AGENT_SECONDS},
        "verifier": {"timeout_sec": 600.0 + sum(each.seconds for each in criteria)},
        "environment": {"build_timeout_sec": _BUILD_SECONDS},
    }
    texts = {
        "instruction.md": task.instruction + "\n",
        "task.toml": tomlkit.dumps(settings),
        "environment/Dockerfile": _DOCKERFILE.format(image=image or guessed, root=f"/app/{prefix}".rstrip("/"))
        + (f'ENV PATH="/app/{prefix}{programs}:$PATH"\n' if is_python else ""),
        "environment/install.sh": f"#!/bin/bash\nset -e\n{install}\n",
        "solution/solve.sh": _SCRIPT + _SOLVE,
        "tests/test.sh": _SCRIPT
        + _TEST.format(
            settings=shlex.quote(f"{TEST_SETTINGS}|{_TEST_FILES}"),
            restore=_SOLVE,
            path=f'export PATH="$PWD"/{shlex.quote(programs)}:"$PATH"\n' if is_python else "",
            commands="\n".join(f"bash -c {shlex.quote(command)} || exit 0" for command in commands),
        ),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
        if name.endswith(".sh"):
            (folder / name).chmod(0o755)


def _pack(archive: Path, root: Path, paths: Iterable[str]) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w") as tar:
        for path in paths:
            tar.add(root / path, path, recursive=False, filter=anonymous)


def _install(root: Path, venv: Path | None, commands: str) -> tuple[str, str]:
    """The image for a project, and the lines that install its dependencies there."""
    if not re.search(r"\b(?:python|pytest)", commands):
        for name, found in _LANGUAGES.items():
            if (root / name).is_file():
                return found
    name = shlex.quote(venv.name if venv else ".venv")
    packages = next(venv.glob("lib/python*/site-packages"), None) if venv else None
    version = re.search(r"3\.\d+", packages.parent.name) if packages else None
    if venv:
        wanted = list(_pinned(site_packages(venv)))
    else:
        wanted = ["pytest", *(f"--requirement={path.name}" for path in sorted(root.glob("*requirements*.txt")))]
    wanted += re.findall(r"\b(uv|poetry|pdm) run\b", commands)[:1]
    if (root / "setup.py").is_file() or "[build-system]" in _text(root / "pyproject.toml"):
        wanted.append("--editable=.")
    lines = [f"python -m venv {name}", f"echo '*' > {name}/.gitignore"]
    lines += [f"{name}/bin/pip install --quiet {shlex.join(wanted)}"] if wanted else []
    return f"python:{version[0] if version else '3.12'}", "\n".join(lines)


def _pinned(folders: Sequence[Path]) -> Iterator[str]:
    """The packages that the tasks were tried with. One from a folder or a URL is the project, or not on an index."""
    for package in sorted(distributions(path=list(map(str, folders))), key=lambda package: package.name or ""):
        if package.name and package.name != "pip" and not package.read_text("direct_url.json"):
            yield f"{package.name}=={package.version}"


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
