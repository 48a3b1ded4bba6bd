"""The tool grep_code: searches the text of files."""

import asyncio
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.policy.action import Action
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, marked, noted, plural, tr
from jace.agent_core.tools.arguments import Arguments, Unlisted
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.builtin.listing import FolderTool, locate, within
from jace.agent_core.tools.builtin.read import blob_path
from jace.agent_core.workspace import files
from jace.agent_core.workspace.globs import matcher
from jace.agent_core.workspace.search import Findings, OutputMode, Query, search
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.walk import missing, stop_on_exit, walk

_FOOTER_ROOM = 120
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


class GrepArguments(Arguments, frozen=True):
    pattern: str
    path: str | None = None
    glob: str | None = None
    context: int | None = None
    max_results: int | None = None
    before: Unlisted[Annotated[int, Meta(ge=0)]] = None
    after: Unlisted[Annotated[int, Meta(ge=0)]] = None
    ignore_case: Unlisted[bool] = None
    literal: Unlisted[bool] = None
    output_mode: Unlisted[OutputMode] = None
    type: Unlisted[str] = None

    def regex(self) -> str:
        pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", self.pattern) if self.literal else self.pattern
        return f"(?i){pattern}" if self.ignore_case else pattern

    def log(self) -> str:
        """The blob that `path` names, if it names one."""
        prefix = blob_path("")
        return self.path.removeprefix(prefix) if self.path and self.path.startswith(prefix) else ""

    def endings(self) -> tuple[str, ...]:
        """The file name endings that its `type` stands for."""
        return tuple(f".{each}" for each in _EXTENSIONS.get(self.type, self.type).split(",")) if self.type else ("",)


class GrepCode(FolderTool[GrepArguments]):
    name = "grep_code"
    verb = marked("Search")
    description = "Search files by regex. A definition or rare match comes with its function: no need to read it."
    arguments = GrepArguments

    def action(self, arguments: GrepArguments) -> Action:
        return Action(self.name, self.effect) if arguments.log() else super().action(arguments)

    async def preview(self, arguments: GrepArguments, context: RunContext) -> Display:
        return Display(verb=self.verb).worded(subject=within(arguments.pattern, _locate(arguments, context)[1]))

    async def run(self, arguments: GrepArguments, context: RunContext) -> ToolResult:
        from jace.agent_core.secrets.search import masked_search
        from jace.agent_core.workspace.excerpts import Excerpts

        workspace, settings = context.workspace, context.config.settings.tools
        around, most = arguments.context or 0, arguments.max_results or context.hits(settings.search_results)
        before, after = (around if lines is None else lines for lines in (arguments.before, arguments.after))
        if not (around >= 0 and max(before, after) <= _MOST and 0 < most <= _MOST):
            raise ToolError("context and max_results must be between 0 and {most:,}.", most=_MOST)
        if not arguments.pattern or {"\n", "\0"} & set(arguments.pattern):
            raise ToolError("The pattern must be one line, not empty, and without NUL. Search for a single line.")
        path, name = _locate(arguments, context)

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
                raise ToolError(
                    "Searches leave out {name}, because reading it needs approval. Use read_file.", name=name
                )
            else:
                files.open_regular(path, name).close()
                yield name

        room = context.room(settings.output_characters) * 9 // 10 - _FOOTER_ROOM
        query = Query(arguments.regex(), before, after, most, room, arguments.output_mode or "content")
        may_read = cache(lambda found: context.policy.may_read(str(workspace.root / found)))
        start, environ = partial(Findings, query, workspace.root, may_read), environment(context.config)
        with stop_on_exit() as stop:
            if arguments.log():  # It was masked as it was written.
                findings = start(log=(name, await asyncio.to_thread(_read_log, path, name)))
                await search(workspace, paths(), findings, environ)
            else:
                findings = await masked_search(workspace, paths(), start, environ, context.secrets, stop)
        note = plural("{n} file", "{n} files", len(findings.counts))
        if not findings.counts:
            endings = " ".join(arguments.endings())
            none = Message("No matches in files that end in {endings}." if endings else "No matches.", endings=endings)
            left_out = "" if findings.log else Message("Ignored, binary and protected files are left out.")
            text, note = noted(Message.joined(" ", [none, left_out])), tr("0 matches")
        elif query.mode == "content":
            shape = (arguments.context, arguments.before, arguments.after, arguments.output_mode, findings.log)
            excerpts = Excerpts(findings, all(each is None for each in shape), context.secrets.mask)
            text = await asyncio.to_thread(excerpts.text, not arguments.max_results)
            note = plural("{n} match in {files}", "{n} matches in {files}", findings.counts.total(), files=note)
        else:
            text = _file_list(findings)
        note = tr("over {found}", found=note) if findings.more else note
        return ToolResult(text, Display(verb=self.verb, note=note).worded(subject=within(arguments.pattern, name)))


def _locate(arguments: GrepArguments, context: RunContext) -> tuple[Path, str]:
    if blob := arguments.log():
        return context.blobs.path(blob), blob_path(blob)
    return locate(arguments.path, context)


def _read_log(path: Path, name: str) -> bytes:
    if not path.is_file():
        raise ToolError("This session has no {name}. Give the name exactly as the command's result did.", name=name)
    return path.read_bytes()


def _file_list(findings: Findings) -> str:
    rows, room = [], findings.query.characters
    for path, matches in findings.counts.items():
        row = f"{path}:{matches}" if findings.query.mode == "count" else path
        if (room := room - len(row) - 1) < 0:
            break
        rows.append(row)
    if findings.more or room < 0:
        shown = Message.plural("{n} file", "{n} files", len(rows))
        rows.append(noted("[Stopped after {files}. Narrow the search, or raise max_results.]", files=shown))
    return legible("\n".join(rows))
