"""grep_code."""

import re
from collections.abc import Iterator

from pydantic import Field, NonNegativeInt

from jace.agent_core.display import Display
from jace.agent_core.errors import ToolError
from jace.agent_core.text import count
from jace.agent_core.tools.base import Arguments, RunContext, ToolResult, unlisted
from jace.agent_core.tools.builtin.listing import FolderTool, locate, within
from jace.agent_core.workspace import files
from jace.agent_core.workspace.globs import matcher
from jace.agent_core.workspace.search import Findings, OutputMode, Query, find_ripgrep, search
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.similar import missing
from jace.agent_core.workspace.stopping import stop_on_exit
from jace.agent_core.workspace.walk import walk

_FOOTER_ROOM = 100
_MOST = 1_000_000
# The file types of ripgrep that are not just one extension of the same name.
_EXTENSIONS = {
    **dict.fromkeys(("py", "python"), "py,pyi"),
    **dict.fromkeys(("js", "javascript"), "js,jsx,cjs,mjs,vue"),
    **dict.fromkeys(("ts", "typescript"), "ts,tsx,cts,mts"),
    **dict.fromkeys(("md", "markdown"), "md,markdown,mdx"),
    "c": "c,h",
    "cpp": "cpp,cc,cxx,h,hpp,hh,hxx",
    "csharp": "cs",
    "css": "css,scss",
    "elixir": "ex,exs",
    "haskell": "hs,lhs",
    "html": "html,htm",
    "kotlin": "kt,kts",
    "perl": "pl,pm",
    "ruby": "rb",
    "rust": "rs",
    "sh": "sh,bash,zsh",
    "yaml": "yaml,yml",
}


class GrepArguments(Arguments):
    pattern: str
    path: str | None = None
    glob: str | None = Field(default=None, description="Such as *.py")
    context: int | None = Field(default=None, description="Lines around each match")
    max_results: int | None = None
    before: NonNegativeInt | None = unlisted()
    after: NonNegativeInt | None = unlisted()
    ignore_case: bool | None = unlisted()
    literal: bool | None = unlisted()
    output_mode: OutputMode | None = unlisted()
    type: str | None = unlisted()

    def regex(self) -> str:
        pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", self.pattern) if self.literal else self.pattern
        return f"(?i){pattern}" if self.ignore_case else pattern

    def endings(self) -> tuple[str, ...]:
        """Those of the files of its `type`."""
        return tuple(f".{each}" for each in _EXTENSIONS.get(self.type, self.type).split(",")) if self.type else ("",)


class GrepCode(FolderTool[GrepArguments]):
    name = "grep_code"
    verb = "Search"
    description = "Search files line by line for a regex; (?i) ignores case. Gives path:line:text. Obeys .gitignore."
    arguments = GrepArguments

    async def preview(self, arguments: GrepArguments, context: RunContext) -> Display:
        return Display(verb="Search", subject=within(arguments.pattern, locate(arguments.path, context)[1]))

    async def run(self, arguments: GrepArguments, context: RunContext) -> ToolResult:
        workspace, settings = context.workspace, context.config.settings.tools
        around, most = arguments.context or 0, arguments.max_results or context.hits(settings.search_results)
        before, after = (around if lines is None else lines for lines in (arguments.before, arguments.after))
        if not (around >= 0 and max(before, after) <= _MOST and 0 < most <= _MOST):
            raise ToolError(f"context and max_results must be between 0 and {_MOST:,}.")
        if not arguments.pattern or {"\n", "\0"} & set(arguments.pattern):
            raise ToolError("The pattern must be one line, not empty, and without NUL. Search for a single line.")
        path, name = locate(arguments.path, context)

        def paths() -> Iterator[str]:
            if path.is_dir():
                wanted = matcher(arguments.glob or "*")
                above = () if name == "." else tuple(name.split("/"))
                endings = arguments.endings()
                for parts in walk(workspace.root, path, stop):
                    if not parts[-1].endswith(endings):
                        continue
                    # Models write the glob from the folder searched or from the project.
                    votes = (wanted(parts), wanted(above + parts)) if arguments.glob else (True,)
                    if all(votes) if (arguments.glob or "").startswith("!") else any(votes):
                        yield "/".join(above + parts)
            elif not path.exists():
                raise missing(path, name, context.workspace.root, context.policy.may_read)
            elif not context.policy.may_read(str(path)):
                raise ToolError(f"Searches leave out {name}, because reading it needs approval. Use read_file.")
            else:
                files.open_regular(path, name).close()
                yield name

        room = context.room(settings.output_characters) - _FOOTER_ROOM
        query = Query(arguments.regex(), before, after, most, room, arguments.output_mode or "content")
        findings = Findings(query, workspace.root, lambda found: context.policy.may_read(str(workspace.root / found)))
        environ = environment(context.config)
        ripgrep = find_ripgrep(environ, workspace.root) if settings.ripgrep else None
        with stop_on_exit() as stop:
            await search(workspace, paths(), findings, ripgrep, environ)
        lines = query.mode == "content"
        note = count(findings.matches, "match", "matches") if lines else count(len(findings.files), "file")
        if findings.more:
            findings.rows.append(f"[Stopped after {note}. Narrow the search, or raise max_results.]")
            note = f"first {note}"
        elif findings.matches and lines:
            note += f" in {count(len(findings.files), 'file')}"
        among = f" in files that end in {' '.join(arguments.endings())}" if arguments.type else ""
        text = "\n".join(findings.rows) or f"No matches{among}. Ignored, binary and protected files are left out."
        return ToolResult(text, Display(verb="Search", subject=within(arguments.pattern, name), note=note))
