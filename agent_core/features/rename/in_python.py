"""A rename in Python. `python_symbols.py` works it out in a process of its own, which Esc can end."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import msgspec
from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.features.language_servers.languages import PYTHON, python_environment, top_of
from jace.agent_core.features.language_servers.protocol import Lines
from jace.agent_core.features.rename.renaming import Line, Renaming, Replacement, Request, replaced
from jace.agent_core.text import duration_message, one_line
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, language
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.dependencies import site_packages
from jace.agent_core.workspace.shell import environment

_SECONDS = 300
_LEFT = {
    "unknown": "since it is not known what they belong to",
    "strings": "in strings",
    "alike": "in other classes",
    "unparsed": "in files that do not parse",
}
Place = tuple[str, int, int]


class _Answer(Struct, frozen=True):
    places: tuple[Place, ...] = ()
    left: dict[str, list[Place]] = {}
    choices: tuple[Place, ...] = ()
    collisions: tuple[Place, ...] = ()
    refusal: str = ""
    local_refusal: str = ""


async def rename_in_python(request: Request, context: RunContext) -> Renaming:
    if not find_spec("libcst"):
        raise ToolError("Renaming in Python needs libcst, which has no wheel for this system. Use edit_file instead.")
    root, environ = context.workspace.root, environment(context.config)
    tops = dict.fromkeys([*(top_of(path, PYTHON, root) for path in request.texts), root])
    python = python_environment(next(iter(tops)), root, context.config.root, environ)
    asked = {
        "root": str(root),
        "folders": [*(str(top / name) for top in tops for name in ("", "src"))],
        "packages": list(map(str, site_packages(python))),
        "texts": {str(path): legible(text) for path, text in request.texts.items()},
        "path": str(request.path),
        "line": request.line,
        "owner": request.owner,
        "name": request.name,
        "new_name": request.new_name,
        "language": language(),
    }
    # -E and -P keep the project's own modules from being imported.
    program = [sys.executable, "-E", "-P", "-m", f"{__package__}.python_symbols"]
    finished = await context.workspace.run(program, environ, stdin=json.dumps(asked).encode(), seconds=_SECONDS)
    if finished.code != 0:
        said = one_line(context.secrets.mask(finished.errors.decode(errors="replace").strip().rpartition("\n")[2]))
        why = (
            Message("took over {detail}", detail=duration_message(_SECONDS))
            if finished.code is None
            else Message("failed ({detail})", detail=said)
        )
        raise ToolError("Nothing was renamed, because finding the references {why}. Use edit_file instead.", why=why)
    answer = msgspec.json.decode(finished.output, type=_Answer)
    if answer.refusal:
        raise ToolError("Nothing was renamed. {why}", why=Message.both(answer.refusal, answer.local_refusal))
    if answer.choices:
        raise request.ambiguous((line for _, line, _ in answer.choices), context)
    if answer.collisions:
        raise request.clash(_lines(answer.collisions), context)
    if not answer.places:
        raise request.absent(context)
    texts = {file: Lines(request.texts[Path(file)]) for file in {file for file, _, _ in answer.places}}
    places: dict[Path, list[Replacement]] = {}
    for file, line, column in sorted(answer.places):
        start = texts[file].offset(texts[file].position(line - 1, column))
        if not texts[file].text.startswith(request.name, start):
            raise ToolError(
                "Nothing was renamed, because {name} was not found where it should be in {file}.",
                name=request.name,
                file=file,
            )
        places.setdefault(Path(file), []).append((start, start + len(request.name), request.new_name))
    renamed = {path: replaced(request.texts[path], each) for path, each in places.items()}
    return Renaming(request, renamed, {_LEFT[why]: _lines(found) for why, found in answer.left.items() if found})


def _lines(places: "tuple[Place, ...] | list[Place]") -> list[Line]:
    return [(Path(file), line) for file, line, _ in places]
