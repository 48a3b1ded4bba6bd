"""Reads the repository's history for commits that could be tasks. It only reads."""

import os
import posixpath
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from jace.agent_core.text import one_line, printable
from jace.agent_core.text.decoding import readable
from jace.agent_core.workspace.git import Repository
from jace.agent_core.workspace.roles import Role, role_of
from jace.agent_core.workspace.runners import is_test_file

Tree = dict[str, tuple[str, str]]
"""Each file's mode and blob, by its path from the top of the repository."""

COMMITS = 2000
"""How far back the search goes."""
TEST_SETTINGS = (
    r"(^|/)((pytest|tox)\.(ini|toml)|\.pytest\.(ini|toml)|setup\.cfg|pyproject\.toml|package\.json|\.npmrc|\.nycrc.*"
    r"|(conftest|noxfile|pytest|unittest|(site|user)customize)\.py|(jest|vitest|ava|karma)\.[^/]*|\.mocharc[^/]*"
    r"|(GNUm|M|m)akefile|[Jj]ustfile|Cargo\.toml|\.cargo/[^/]*|pom\.xml|build\.gradle(\.kts)?)$"
)
"""Files that decide which tests run, and how. `grep -E` reads this pattern too."""
_TEST_SUPPORT = re.compile(r"(^|/)(test|__snapshots__|node_modules)/|\.(snap|golden)$")
_SCRIPT = re.compile(
    r"(?:^|[;&|(]|\w=\S* |\b(?:(?:ba|z)?sh|python[\d.]*|node|tsx|ruby|perl)(?: -[^\Wcm]+)* )\s*(?=([\w./-]+))"
)
_MOST_FILES, _MOST_LINES, _MOST_MERGED = 20, 600, 10
_MESSAGE_CHARACTERS, _MOST_NAMES = 6000, 15
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by|change-id|pr-url|git-svn-id): .*\n?|^\(cherry picked from .*\n?")
_MERGE_TITLE = re.compile(r"\AMerge (?:branch|pull request|remote-tracking) .*\n*")
_EMPTY_WORDS = re.compile(
    r"(?i)\S+://\S+|\b(?:add(?:ed|s)? (?:a )?tests?|(?:bug|hot)?fix\w*|bugs?|wip|updat\w+|chang\w+|tweak\w*|misc|minor"
    r"|stuff|clean ?ups?|typos?|tests?|issues?|oops|te?mp|work|progress|commit|more|some|small|code|things?|review"
    r"|address\w*|comments|feedback|close[sd]?|squash|feat|chore|gh|pr|the|an?|it|in|to|for|and|of|v?\d\w*)\b"
    r"|修复|修改|更新|提交|问题|优化|测试|代码"
)
_DEFINED = re.compile(r"\b(?:class|struct|enum|interface|type) ([A-Za-z_]\w{2,})|\b([A-Za-z_]\w{2,}) ?[(=:]")


class Commit(Struct, frozen=True):
    """A commit that changes both tests and source. A merge stands for all that it brings to its first parent."""

    id: str
    parent: str
    message: str
    tests: tuple[str, ...]
    sources: tuple[str, ...]
    """Both are relative to the project."""

    @property
    def title(self) -> str:
        return one_line(self.message.partition("\n")[0], 100)

    @property
    def says_nothing(self) -> bool:
        """Whether its message is only such words as `fix` and `wip`."""
        return not re.search(r"[^\W\d_]{2}", _EMPTY_WORDS.sub("", self.message))


class History:
    def __init__(self, repository: Repository, commands: Sequence[str]) -> None:
        self.repository = repository
        self._named = {posixpath.normpath(word) for command in commands for word in _SCRIPT.findall(command)}
        """The scripts that the commands run."""

    def is_changeable(self, path: str) -> bool:
        """Whether a change to this file counts as a model's work. All other files come from the commit."""
        if not path.startswith(self.repository.prefix):
            return False
        name = path.removeprefix(self.repository.prefix)
        return not (self._is_test(name) or re.search(TEST_SETTINGS, name))

    async def commits(self) -> AsyncIterator[Commit]:
        """The commits that may be tasks, newest first. The oldest of a shallow clone has no parent, and is not one."""
        seen: set[frozenset[tuple[str, str]]] = set()
        for name, parents, changed in await self._log("--date-order", f"--max-count={COMMITS}", "HEAD"):
            tests, sources = self._sorted(changed)
            # A cherry-pick, or a merge of a merge, brings the same fix again.
            fix = frozenset((path, changed[self.repository.prefix + path]) for path in sources)
            if not (parents and tests and sources) or fix in seen:
                continue
            merged = await self._merged(parents[0], name) if len(parents) > 1 else []
            if merged is None:
                continue
            seen.add(fix)
            messages = [await self._message(each) for each in (name, *merged)]
            message = "\n\n".join(dict.fromkeys(filter(None, messages)))[:_MESSAGE_CHARACTERS]
            yield Commit(name, parents[0], message, tests, sources)

    async def tree(self, commit: str) -> Tree:
        rows = (row.split(None, 2) for row in await self._fields("ls-tree", "-r", "-z", "--full-tree", commit))
        return {rest.partition("\t")[2]: (mode, rest.partition("\t")[0]) for mode, _, rest in rows}

    async def is_too_large(self, commit: Commit) -> bool:
        return len(commit.sources) > _MOST_FILES or len(await self._diff(commit, commit.sources)) > _MOST_LINES

    async def new_names(self, commit: Commit) -> list[str]:
        """The names that the commit introduces and its tests use. No model could guess them."""
        source, tests = [
            "\n".join(line for line in await self._diff(commit, paths) if line.startswith("+"))
            for paths in (commit.sources, commit.tests[:_MOST_FILES])
        ]
        defined = dict.fromkeys(first or second for first, second in _DEFINED.findall(source))
        used = set(re.findall(r"\w+", tests))
        if not (names := [name for name in defined if name in used]):
            return []
        patterns = [word for name in names for word in ("-e", name)]
        found = await self.repository.run("grep", "-ohwFI", "--no-color", *patterns, commit.parent)
        known = set(re.findall(r"\w+", readable(found.output)))
        return [name for name in names if name not in known][:_MOST_NAMES]

    async def is_shallow(self) -> bool:
        return await self._lines("rev-parse", "--is-shallow-repository") == ["true"]

    async def places(self) -> tuple[Path, list[Path]]:
        """The folder of git's objects, and every folder in which later versions of the files can be read."""
        (common,) = await self._lines("rev-parse", "--git-common-dir")
        git_dir = (self.repository.workspace.root / common).resolve()
        listed = await self._lines("worktree", "list", "--porcelain")
        checkouts = [Path(line.removeprefix("worktree ")) for line in listed if line.startswith("worktree ")]
        return git_dir / "objects", [self.repository.top.resolve(), git_dir, *checkouts]

    async def generated_files(self) -> list[str]:
        """Ignored files that an install puts among the source, such as `_version.py` and built extensions."""
        options = "-z --others --ignored --exclude-standard --directory --full-name"
        found = await self._fields("ls-files", *options.split())
        return [path for path in found if "/" in path and path.endswith((".py", ".so", ".pyd", ".node"))]

    def _is_test(self, name: str) -> bool:
        return (
            role_of(name) == Role.TEST or is_test_file(name) or name in self._named or bool(_TEST_SUPPORT.search(name))
        )

    def _sorted(self, changed: Iterable[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The changed tests and the changed source. There are none if source outside the project changes too."""
        tests, sources, prefix = [], [], self.repository.prefix
        for path in changed:
            name = path.removeprefix(prefix)
            if not path.startswith(prefix):
                if role_of(path) == Role.CODE and Path(path).suffix and not Path(path).name.startswith("."):
                    return (), ()
            elif self._is_test(name):
                tests.append(name)
            elif self.is_changeable(path) and role_of(name) in (Role.CODE, Role.DATA) and not name.startswith("."):
                sources.append(name)
        return tuple(tests), tuple(sources)

    async def _merged(self, parent: str, merge: str) -> list[str] | None:
        """The commits that a merge brings. `None` if they are many, or one of them may be a task by itself."""
        merged = await self._log("--no-merges", f"--max-count={_MOST_MERGED + 1}", f"{parent}..{merge}")
        if len(merged) > _MOST_MERGED or any(all(self._sorted(changed)) for _, _, changed in merged):
            return None
        return [name for name, _, _ in reversed(merged)]

    async def _log(self, *which: str) -> list[tuple[str, list[str], dict[str, str]]]:
        """Each commit with its parents, and the new blob of each file in which it differs from the first."""
        options = "-z --raw --no-abbrev --no-renames --no-relative --no-show-signature --diff-merges=first-parent"
        fields = iter(await self._fields("log", *options.split(), "--no-color", "--format=%H %P", *which, "--"))
        commits: list[tuple[str, list[str], dict[str, str]]] = []
        for words in map(str.split, fields):
            if words[0].startswith(":"):
                commits[-1][2][next(fields, "")] = words[3]
            else:
                commits.append((words[0], words[1:], {}))
        return commits

    async def _message(self, commit: str) -> str:
        raw = await self.repository.read("rev-list", "--max-count=1", "--encoding=UTF-8", "--format=%B", commit, "--")
        text = printable(readable(raw)).partition("\n")[2]
        return _TRAILER.sub("", _MERGE_TITLE.sub("", text)).strip()

    async def _diff(self, commit: Commit, paths: Sequence[str]) -> list[str]:
        """The lines that the commit adds to these files or removes from them."""
        literal = [f":(literal){path}" for path in paths]
        lines = await self._lines("diff-tree", "-r", "-p", "-U0", commit.parent, commit.id, "--", *literal)
        return [line for line in lines if re.match(r"(?!\+\+\+ |--- )[+-]", line)]

    async def _lines(self, *arguments: str) -> list[str]:
        return os.fsdecode(await self.repository.read(*arguments)).split("\n")[:-1]

    async def _fields(self, *arguments: str) -> list[str]:
        return os.fsdecode(await self.repository.read(*arguments)).split("\0")[:-1]
