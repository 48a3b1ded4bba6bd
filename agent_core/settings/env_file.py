"""Reads a `.env` file without exporting it, and says which variables Jace uses."""

import io
import re
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.settings.expand import MissingVariable, TooLong, expand
from jace.agent_core.settings.keys import ALIASES
from jace.agent_core.settings.typed_file import MAX_BYTES, read_typed
from jace.agent_core.text.language import Message

PROVIDER_PREFIXES = (
    *("GLM", "ZAI", "ZHIPUAI", "DEEPSEEK", "KIMI", "MOONSHOT", "STEP", "STEPFUN", "XFYUN", "IFLYTEK", "DASHSCOPE"),
    *("MODELSCOPE", "NVIDIA", "OPENAI", "AZURE", "AZURE_OPENAI", "OPENROUTER", "ANTHROPIC", "GEMINI"),
    *("MINIMAX", "XIAOMI", "XAI", "GROQ", "TOGETHER", "FIREWORKS", "CEREBRAS"),
    *("OLLAMA", "VLLM", "LLAMACPP", "LMSTUDIO", "FREELLMAPI"),
)
_PROVIDER_VARIABLES = frozenset(
    f"{prefix}_{ending}" for prefix in PROVIDER_PREFIXES for ending in ("API_KEY", "MODEL", "BASE_URL")
)


def is_relevant(name: str) -> bool:
    return name.startswith("JACE_") or name in _PROVIDER_VARIABLES or name in ALIASES


class EnvFile(Confidential, Struct):
    path: Path
    values: dict[str, str] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)
    """The values as written: references to variables from outside the file are left as they stand."""
    lines: dict[str, int] = field(default_factory=dict)
    problems: list[Message] = field(default_factory=list)
    """Problems, only with `JACE_` lines: the rest of the file may be another program's, in another dialect."""


def read_env(path: Path, environ: Mapping[str, str]) -> EnvFile:
    """The file's variables. None where `path` is missing, unreadable, too large or a folder, as a virtualenv is."""
    file = EnvFile(path)
    try:
        text = read_typed(path, missing_ok=True)
    except SettingsError:
        return file
    if not text:
        return file
    from dotenv.parser import parse_stream

    text = re.sub(r"(?im)^[ \t]*(?:set[ \t]+|\$env:)(?=\w+[ \t]*=)", "", text)
    text = re.sub(r"(?m)^([^=\n]+=)[ \t]+#.*", r"\1", text)
    text = re.sub(r"(?m)^([^=\n]+=[ \t]*)[“‘]([^\"\n]*?)[”’]", r'\1"\2"', text)
    variables, room = ChainMap(file.values, dict(environ)), MAX_BYTES
    for name, value, (source, line), _ in parse_stream(io.StringIO(text)):
        line += source[: len(source) - len(source.lstrip())].count("\n")
        if name is None or value is None:
            if start := re.match(r"\s*(?:export\s+)?(JACE_\w+)", source, re.ASCII):
                file.problems.append(
                    Message(
                        "{path}, line {line}: cannot read {start}. Write {start}=value.",
                        path=path,
                        line=line,
                        start=start[1],
                    )
                )
            continue
        name = name.upper() if is_relevant(name.upper()) else name
        written = value = value.strip()
        if "${" in value and not source.partition("=")[2].lstrip().startswith("'"):
            try:
                written = expand(value, file.written, partly=True)
                value = expand(value, variables)
            except TooLong:
                return EnvFile(path)
            except MissingVariable as error:
                value = ""
                if name.startswith("JACE_"):
                    file.problems.append(
                        Message("{path}, line {line}: {name} {error}", path=path, line=line, name=name, error=error)
                    )
        # Lines that each double the one before would fill the memory.
        if (room := room - max(len(value), len(written))) < 0:
            return EnvFile(path)
        file.values[name], file.written[name], file.lines[name] = value, written, line
    file.values = {name: value for name, value in file.values.items() if value}
    return file
