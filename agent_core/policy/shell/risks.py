"""Says in words, for the person who is asked, what a command line puts at risk. It does not decide what runs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from jace.agent_core.events.display import Risk
from jace.agent_core.policy.path_guard import PathGuard
from jace.agent_core.policy.shell import programs
from jace.agent_core.policy.shell.line import Command, Line, Word
from jace.agent_core.policy.shell.wrappers import INTERPRETER, SHELLS, script_operand
from jace.agent_core.text.language import Message, marked
from jace.agent_core.workspace.files import native_path
from jace.agent_core.workspace.walk import GENERATED

_ANY = r"(?: \S+)*?"
_FORCE = r"(?:-\w*f\w*|--force\S*)"
_INSTALLERS = r"(?:npm|pnpm|yarn|bun|pip3?|pipx|uv|uv pip|poetry|pdm|pipenv|conda|mamba|cargo|go|gem|bundle|composer)"
_CLOUDS = r"(?:aws|gcloud|gsutil|az|aliyun|doctl|heroku|fly|flyctl|firebase|wrangler|vercel|netlify|serverless|sam|cdk)"
_SQL = r"(?i:drop (?:table|database|schema)|truncate|delete from|flush(?:all|db)|\S*(?:dropDatabase|deleteMany|\.drop))"
# Each pattern is matched against the start of a command's words, up to the end of a word. The first that fits is said.
_HIGH = {
    marked("It overwrites or deletes history on the remote, which other people may rely on."): (
        rf"git push{_ANY} (?:{_FORCE}|-d|--delete|--mirror|--prune|[+:]\S+)"
    ),
    marked("It throws away changes that are not committed."): (
        rf"git (?:reset{_ANY} --hard|clean(?!{_ANY} (?:-\w*n\w*|--dry-run)\b)|checkout{_ANY} (?:--|\.|{_FORCE})"
        rf"|restore(?!{_ANY} (?:--staged|-S)\b)|restore{_ANY} (?:--worktree|-W)"
        rf"|switch{_ANY} (?:{_FORCE}|--discard-changes)|stash (?:drop|clear)|(?:worktree remove|rm){_ANY} {_FORCE})"
    ),
    marked("It deletes or rewrites history in the repository."): (
        rf"git (?:branch{_ANY} (?:-D|{_FORCE})|filter-branch|filter-repo|reflog (?:expire|delete)|update-ref -d|prune"
        rf"|gc{_ANY} --prune\S*)"
    ),
    marked("It publishes something, which cannot be taken back."): (
        rf"(?!.* --dry-run)(?:(?:{_INSTALLERS}|hatch|flit|deno|vsce)(?: run)? (?:publish|unpublish|yank|release)"
        rf"|twine upload|(?:gem|docker|podman|helm|dotnet nuget) push|(?:mvnw?|gradlew?){_ANY} (?:deploy|publish)"
        r"|gh (?:release create|pr merge|gist create)|make (?:publish|release))"
    ),
    marked("It changes or deletes things on a server or in a cloud account."): (
        rf"(?!.* --dry-?run)(?:(?:terraform|tofu|terragrunt|pulumi){_ANY} (?:apply|destroy|up|state rm)"
        rf"|kubectl{_ANY} (?:apply|create|delete|drain|edit|exec|patch|replace|scale|set|rollout (?:restart|undo))"
        rf"|helm{_ANY} (?:install|upgrade|uninstall|delete|rollback)|ansible-playbook"
        r"|gh \S+ (?:delete|archive)|gh secret set"
        rf"|{_CLOUDS}{_ANY} (?:(?:\S+:)?(?:delete|destroy|terminate|deploy|create|update|put|reset)\S*"
        r"|r[mb]|sync|--prod)"
        rf"|(?:make|just|npm|pnpm|yarn|bun)(?: run)? deploy\S*"
        rf"|(?:curl(?!.*(?:localhost|127\.0\.0\.1))|gh api){_ANY} (?:-X ?|--request |--method )DELETE)"
    ),
    marked("It deletes data in a database."): (
        rf"(?:psql|mysql|mariadb|sqlite3|duckdb|mongosh|mongo|redis-cli|clickhouse-client) .*?{_SQL}\b.*|dropdb"
        rf"|\S+{_ANY} (?:manage\.py (?:flush|reset_db)|db:(?:drop|reset|wipe)|migrate:(?:fresh|reset))"
        r"|prisma migrate reset|alembic downgrade|supabase db reset"
    ),
    marked("It deletes Docker's data, or gives a container control of this machine."): (
        rf"(?:docker|podman|docker-compose){_ANY} (?:prune|volume rm|down{_ANY} (?:-v|--volumes)|--privileged|/:\S+)"
    ),
    marked("It runs commands on another machine, or copies files to or from one."): (
        rf"ssh|scp|sftp|ftp|telnet|(?:nc|ncat)(?! -\w*z)|socat|rsync{_ANY} [^\s/]+:\S*"
        r"|rclone (?:copy|sync|move|delete|purge)"
    ),
    marked("It sends a file from this machine to a server."): (
        rf"curl{_ANY} (?:-T|--upload-file|(?:-d|-F|--data\S*|--form|--json) ?(?:\S+=)?@\S+)|wget{_ANY} --post-file\S*"
    ),
    marked("It stops programs by name, which can hit others of yours."): rf"pkill|killall|kill{_ANY} -1$",
    marked("It changes this machine's software, services or settings, beyond the project."): (
        r"(?:apt|apt-get|dnf|yum|apk|brew|snap) (?:-\S+ )*(?:install|add|remove|uninstall|purge|autoremove|\S*upgrade)"
        r"|(?:systemctl|launchctl|service \S+)(?: --user)? (?:start|stop|restart|enable|disable|mask|load|unload)"
        r"|crontab(?! -l)|iptables|ufw|u?mount \S+|user(?:add|del|mod)|passwd|chsh"
        rf"|{_INSTALLERS}{_ANY} (?:--break-system-packages|-g|--global)"
        rf"|git config{_ANY} --(?:global|system)(?: [^-\s]\S*| --(?:add|unset|replace-all)) \S+"
    ),
    marked("It prints credentials, which the model would see."): (
        r"gh auth token|gcloud auth print-\S+|aws configure (?:get|export-credentials)|security find-\S+-password"
        rf"|kubectl{_ANY} get secrets?|gpg{_ANY} --export-secret\S*|(?:vault|op) (?:read|kv get)|pass show"
    ),
    marked("It destroys the content of files."): "shred",
}
_MEDIUM = {
    marked("It sends your commits to the remote."): "git push",
    marked("It downloads packages, whose install scripts may run."): (
        rf"{_INSTALLERS} (?:install|i|ci|add|sync|update|upgrade|get|mod \w+|require|lock|fetch)|yarn$"
    ),
    marked("It uses the network."): r"curl|wget|gh|git (?:fetch|pull|clone|ls-remote|submodule update)",
    marked("It deletes files in the project."): rf"rm|rmdir|unlink|git rm|find{_ANY} -delete",
    marked("It runs the project's tests, checks or build, and so the project's code."): (
        r"pytest|unittest|tox|nox|mypy|pyright|ruff|black|flake8|pylint|jest|vitest|mocha|tsc|eslint|prettier|rspec|phpunit"
        r"|make|just|cmake|ctest|ninja|mvnw?|gradlew?|node --test"
        r"|(?:npm|pnpm|yarn|bun|deno|cargo|go|dotnet)(?: run)? (?:test|build|check|lint|clippy|vet|typecheck)\S*"
    ),
}
_RUNS = marked("It runs a program, which can do whatever you can.")
_GIT = marked("It changes the git repository, which /undo does not restore.")
_WRITES = marked("It changes files in the project.")
_REMADE = {*GENERATED, "build", "dist", "out", "target", "coverage", "htmlcov", "tmp", ".venv", "venv"}
_FIND_TESTS = r"-i?(name|path|regex)|-[acm](time|min)|-empty|-size|-newer"
_SCRATCH = ("/tmp", "/private/tmp", "/dev")


def risk_of(line: Line, guard: PathGuard) -> tuple[Risk, Message]:
    """The risk of a line that does more than read, and whole sentences that say why."""
    commands = [command for command in line.commands if not command.transparent or command.redirects]
    if dangers := list(dict.fromkeys(why for command in commands for why in _dangers(command, guard))):
        return "high", Message.joined(" ", dangers)
    kinds = list(dict.fromkeys(filter(None, (_kind(command, guard) for command in commands))))
    # A runner such as `uv run` is known by what it starts.
    if len(kinds) > 1 and any(command.by_runner and _kind(command, guard) != _RUNS for command in commands):
        kinds = [kind for kind in kinds if kind != _RUNS]
    return "medium", Message.joined(" ", map(Message, kinds))


def _said(table: dict[str, str], command: Command) -> str:
    words = [command.program, *(programs.git_call(command) if command.program == "git" else command.arguments)]
    if INTERPRETER.fullmatch(words[0]) and words[1:2] == ["-m"]:
        words = words[2:]
    text = " ".join(" ".join([*words, command.script or ""]).split())[:1000]
    return next((why for why, pattern in table.items() if re.match(rf"(?:{pattern})(?: |$)", text)), "")


def _dangers(command: Command, guard: PathGuard) -> Iterator[Message]:
    if not programs.only_reads(command) and (why := _said(_HIGH, command)):
        yield Message(why)
    if command.program in SHELLS and command.piped and script_operand(command) is None:
        yield Message("It runs text from another command as a script, and that text cannot be seen here.")
    if command.program == "find" and command.has_argument("-delete") and not command.has_argument(_FIND_TESTS):
        yield Message("It deletes every file that it finds.")
    for path in _changed(command, guard):
        if not _in_project(path, guard) and not _is_scratch(path, command, guard):
            yield Message("It changes {path}, which is outside the project, so /undo cannot restore it.", path=path)
    if command.program == "rm" and command.has("rR", "recursive"):
        for word in command.operands:
            if not word.known and not word.listed and not word.found_by:
                yield Message("It deletes whole folders whose names only the shell can work out.")
            for path in _paths(command, word, guard) if word.known else ():
                whole = path.name == "*" if word.glob else os.path.isdir(path)  # noqa: PTH112
                if whole and _in_project(path, guard) and not _is_remade(guard.show(path)):
                    yield Message("It deletes {path} with everything in it.", path=guard.show(path))


def _kind(command: Command, guard: PathGuard) -> str:
    changed = list(_changed(command, guard))
    writes = _WRITES if any(_in_project(path, guard) for path in changed) else ""
    if not command.words or command.transparent or programs.only_reads(command):
        return writes
    if command.program in ("echo", "printf", "find", "xargs") and not command.has_argument("-delete"):
        return writes  # What they start is a command of its own.
    if command.program in programs.WRITERS | {"cp", "sed"} and changed and not writes:
        return marked("It changes temporary files outside the project.")
    if why := _said(_MEDIUM, command):
        return why
    if command.program == "git":
        return _GIT
    return writes if writes and command.program in programs.WRITERS | {"cp", "sed", "patch"} else _RUNS


def _changed(command: Command, guard: PathGuard) -> Iterator[Path]:
    """The files that the command is known to write or delete."""
    words = programs.written_files(command)
    if command.program in ("chmod", "chown", "ln") or (command.program in ("sed", "perl") and len(words) > 1):
        scripts = command.values("-e", "--expression") if command.program in ("sed", "perl") else []
        words = [word for word in command.operands[1:] if word.text not in scripts]
    for word in (*words, *(redirect.target for redirect in command.redirects if redirect.writes)):
        yield from _paths(command, word, guard) if word.known and not word.text.startswith("-") else ()


def _paths(command: Command, word: Word, guard: PathGuard) -> list[Path]:
    return [Path(os.path.normpath(Path(folder or guard.root, native_path(word.text)))) for folder in command.folders]


def _in_project(path: Path, guard: PathGuard) -> bool:
    return any(map(path.is_relative_to, (guard.root, *guard.added())))


def _is_scratch(path: Path, command: Command, guard: PathGuard) -> bool:
    """Whether it is a temporary file. Removing all of them would take those of other programs too."""
    scratch = [Path(guard.root, native_path(folder)) for folder in _SCRATCH]
    if command.program == "rm" and (path.name == "*" or guard.root.is_relative_to(path) or path in scratch):
        return False
    # On Windows the folder of temporary files is in the home.
    home = Path.home()
    return any(
        path.is_relative_to(each) and (home in each.parents or not path.is_relative_to(home)) for each in scratch
    )


def _is_remade(name: str) -> bool:
    """Whether a folder is one that a build or an install makes again."""
    return any(part in _REMADE or part.endswith((".egg-info", "_cache")) for part in name.split("/"))
