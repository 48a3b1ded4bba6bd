"""The languages that have a server: their files, how the server is found, and how its errors are read."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace
from ty import find_ty_bin

from jace.agent_core.text.language import marked
from jace.agent_core.workspace.programs import find_program


class Program(Struct, frozen=True):
    """One language server."""

    name: str
    arguments: tuple[str, ...] = ()
    errors_by: Literal["request", "tsserver", "notification"] = "request"
    """How it gives a file's errors: to `textDocument/diagnostic`, to a command of its own, or when the file opens."""
    options: dict[str, Any] = field(default_factory=dict)
    section: str = ""
    """The section of the settings in which it asks for those options, if that is not its name."""
    loads: bool = False
    """Whether its answers are wrong until it says that it has loaded the project."""
    path: str = ""
    """Where it was found."""


class Language(Struct, frozen=True, eq=False):
    name: str
    suffixes: dict[str, str]
    """The endings of its files, each with the protocol's name for such a file."""
    programs: tuple[Program, ...]
    """In the order in which they are tried."""
    install: str
    project_files: tuple[str, ...]
    """The files that mark the top of a project. A server starts afresh when one changes."""
    keywords: str
    unresolved: str = "(?!)"
    """Matches the label of an error about an import that was not found. Its group is the imported name."""
    follow_on: str = "(?!)"
    """Matches the errors that say nothing in a file with such an import."""
    preamble: str = ""
    """Matches what even an empty file must hold."""
    lists_files: tuple[str, ...] = ()
    """The project files from which its server learns of the files that are not open."""


_C_KEYWORDS = (
    "auto break case char const continue default do double else enum extern float for goto if inline int long register "
    "return short signed sizeof static struct switch typedef union unsigned void volatile while"
)
# `cargo check` reads only the disk, so it cannot judge the files as they were. Unknown names count as experimental.
_RUST_OPTIONS = {
    "checkOnSave": False,
    "cachePriming": {"enable": False},
    "diagnostics": {"experimental": {"enable": True}},
}
# Or it runs npm, to download the types of the packages that plain JavaScript imports.
_TSC_OPTIONS = {"disableAutomaticTypeAcquisition": True}
PYTHON = Language(
    "Python",
    {".py": "python", ".pyi": "python"},
    (Program("ty", ("server",), options={"diagnosticMode": "openFilesOnly"}),),
    marked("Install Jace again; ty comes with it."),
    ("pyproject.toml", "setup.py", "setup.cfg", "ty.toml", "requirements.txt", "manage.py"),
    "False None True and as assert async await break class continue def del elif else except finally for from global "
    "if import in is lambda nonlocal not or pass raise return try while with yield",
    unresolved=r"[\w-]+: Cannot resolve imported module `([^`]+)`",
)
LANGUAGES = (
    PYTHON,
    Language(
        "TypeScript",
        dict.fromkeys((".ts", ".mts", ".cts"), "typescript")
        | dict.fromkeys((".js", ".mjs", ".cjs"), "javascript")
        | {".tsx": "typescriptreact", ".jsx": "javascriptreact"},
        (
            Program(
                "typescript-language-server",
                ("--stdio",),
                "tsserver",
                # The server for syntax alone answers while the project loads, and knows only the open files.
                {"disableAutomaticTypingAcquisition": True, "tsserver": {"useSyntaxServer": "never"}},
            ),
            Program("tsc", ("--lsp", "--stdio"), options=_TSC_OPTIONS, section="typescript"),
            Program("tsgo", ("--lsp", "--stdio"), options=_TSC_OPTIONS, section="typescript"),
        ),
        marked("Run: npm install -g typescript"),
        ("tsconfig.json", "jsconfig.json", "package.json"),
        "break case catch class const continue debugger default delete do else enum export extends false finally for "
        "function if import in instanceof let new null return super switch this throw true try typeof var void while "
        "with yield await",
        unresolved=r"(?:2307|2792|2580|2582|2591|2593): Cannot find (?:module|name) '([^']+)'",
        follow_on=r"(?:2339|2875|7006|7026|7031):",
        lists_files=("jsconfig.json", "tsconfig.json"),
    ),
    Language(
        "Go",
        {".go": "go"},
        (Program("gopls", options={"pullDiagnostics": True}),),
        marked("Run: go install golang.org/x/tools/gopls@latest"),
        ("go.work", "go.mod", "go.sum"),
        "break case chan const continue default defer else fallthrough for func go goto if import interface map "
        "package range return select struct switch type var",
        unresolved=r"\w*: (?:could not import|no required module provides package) \"?([^\s\";]+)",
        preamble=r"(?m)^(?://go:build .*\n|package \w+)",
        lists_files=("go.mod", "go.work"),
    ),
    Language(
        "Rust",
        {".rs": "rust"},
        (Program("rust-analyzer", options=_RUST_OPTIONS, loads=True),),
        marked("Run: rustup component add rust-analyzer rust-src"),
        ("Cargo.toml",),
        "as async await break const continue crate dyn else enum extern false fn for if impl in let loop match mod "
        "move mut pub ref return self Self static struct super trait true type unsafe use where while",
        lists_files=("Cargo.toml",),
    ),
    Language(
        marked("C and C++"),
        {".c": "c", ".h": "c"} | dict.fromkeys((".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"), "cpp"),
        (
            Program(
                "clangd",
                # The index would be written into the project.
                ("--background-index=false", "--clang-tidy=false", "--use-dirty-headers"),
                "notification",
            ),
        ),
        marked("Install clangd, as with: apt install clangd"),
        ("compile_commands.json", "compile_flags.txt", ".clangd", "CMakeLists.txt", "Makefile", "meson.build"),
        _C_KEYWORDS,
        unresolved=r"pp_file_not_found: (?:In included file: )?'([^']+)' file not found",
        follow_on="",
    ),
)
_ENVIRONMENTS = (".venv", "venv", "env", ".env")
_FIRST_TSC_WITH_SERVER = 7


def language_of(path: Path) -> Language | None:
    return next((language for language in LANGUAGES if path.suffix in language.suffixes), None)


def programs_for(language: Language, environ: Mapping[str, str], project: Path) -> list[Program]:
    """The language's servers that are installed: Jace's own ty, or those on the PATH outside the project."""
    found = []
    for program in language.programs:
        with suppress(FileNotFoundError):
            path = find_ty_bin() if language is PYTHON else find_program(program.name, environ, outside=project)
            if path and (program.name != "tsc" or _has_server(Path(path))):
                found.append(replace(program, path=path))
    return found


def _has_server(tsc: Path) -> bool:
    """Whether this tsc is new enough, by its package's version. On Windows it is a script beside the package."""
    for package in (tsc.resolve().parent.parent, tsc.parent / "node_modules/typescript"):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            version = json.loads((package / "package.json").read_bytes())["version"]
            return int(version.partition(".")[0]) >= _FIRST_TSC_WITH_SERVER
    return False


def top_of(path: Path, language: Language, root: Path) -> Path:
    """The folder whose server has this file: the outermost in the workspace with a project file, or else `root`."""
    folders = [folder for folder in reversed(path.parents) if folder.is_relative_to(root)]
    marked = (each for each in folders if any(os.path.lexists(each / name) for name in language.project_files))
    return next(marked, root)


def python_environment(top: Path, root: Path, project: Path, environ: Mapping[str, str]) -> Path | None:
    """The project's virtual environment, or else the active one. A worktree at `root` uses that of the `project`."""

    def candidates() -> Iterator[Path]:
        for folder in (top, project / top.relative_to(root), root, project):
            yield from (folder / name for name in _ENVIRONMENTS)
        yield from (Path(environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if environ.get(name))

    marks = ("pyvenv.cfg", "conda-meta")
    return next((each for each in candidates() if any(os.path.lexists(each / mark) for mark in marks)), None)


def options_for(program: Program, files: Iterable[Path]) -> dict[str, Any]:
    """Without compile_commands.json, clangd takes a header for C++, whose functions are not those of the C files."""
    is_plain_c = program.name == "clangd" and all(path.suffix in (".c", ".h") for path in files)
    return {"fallbackFlags": ["-xc"]} if is_plain_c else program.options


def as_empty(language: Language, text: str) -> str:
    """What stands for a file that was not there yet, and now holds `text`."""
    return "\n".join(re.findall(language.preamble, text)) + "\n" if language.preamble else ""
