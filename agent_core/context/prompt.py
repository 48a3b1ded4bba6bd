"""Renders the system prompt from its layers. It is frozen for the session, so nothing that changes belongs in it."""

import platform
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct

from jace.agent_core.settings.config import Config, PromptFile
from jace.agent_core.text.language import local, tr
from jace.agent_core.text.regex import regex

PROMPTS = Path(__file__).parent / "prompts"
LAYERS = ("base", "personality", "mode", "approval", "runtime", "project", "skills", "context-management", "hand-off")
_GENERATED = ("runtime", "skills")
"""The layers that have no built-in text."""
_FOR_CHANGES = ("mode", "hand-off")
"""The layers whose built-in text an agent that can only read goes without. It has a `base` of its own."""
_SPELLINGS = {layer.replace("-", ""): layer for layer in LAYERS} | {"context": "context-management"}
_LANGUAGE = regex(r"^#+.*(\blanguage\b|语言|語言)", re.IGNORECASE | re.MULTILINE)


class InLayer:
    """A feature whose section of the prompt belongs to another layer than `mode`."""

    layer: str


class Layer(Struct, frozen=True):
    name: str
    text: str
    override: Path | None


def layer_of(feature: object) -> str:
    return feature.layer if isinstance(feature, InLayer) else "mode"


def layers(
    config: Config, root: Path, sections: Iterable[tuple[str, str]], reads_only: bool = False
) -> Iterator[Layer]:
    """The prompt's layers: each file's text, or its override, then the `sections` that name the layer."""
    sections = [("runtime", f"Project folder: {root}\nSystem: {platform.system()}"), *sections]
    overrides = _overrides(config)
    for name in LAYERS:
        added = _joined(text for layer, text in sections if layer == name)
        if override := overrides.get(name):
            own = override.text
        elif name in _GENERATED or (name == "project" and not added) or (reads_only and name in _FOR_CHANGES):
            own = ""
        else:
            own = _built_in("base-read-only" if reads_only and name == "base" else name)
        yield Layer(
            name,
            (own + ("\n\n" if added.startswith("#") else "\n") + added).strip(),
            override.path if override else None,
        )


def system_prompt(
    config: Config, root: Path, sections: Iterable[tuple[str, str]], last: str = "", reads_only: bool = False
) -> str:
    """The whole prompt. `last` is for this agent only; all before it is a prefix that agents share."""
    return _joined([*(layer.text for layer in layers(config, root, sections, reads_only)), last])


def override_problems(config: Config) -> Iterator[str]:
    for file in config.prompt_files:
        if file.problem:
            yield local(file.problem)
        elif not _layer_named(file.path) and file.path.stem.lower() != "readme":
            yield tr(
                "{path} is not used: a file there must be named after a layer ({names}).",
                path=file.path,
                names=", ".join(LAYERS),
            )
    overrides = _overrides(config)
    if "base" in overrides and not any(_LANGUAGE.search(file.text) for file in overrides.values()):
        yield (
            tr(
                "{path} drops the language section, so the model is not told to answer in your language. "
                "Add a section headed ## Language.",
                path=overrides["base"].path,
            )
        )


def _overrides(config: Config) -> dict[str, PromptFile]:
    return {name: file for file in config.prompt_files if not file.problem and (name := _layer_named(file.path))}


def _layer_named(path: Path) -> str:
    return _SPELLINGS.get(re.sub(r"[-_ ]", "", path.stem.lower()), "")


@cache
def _built_in(name: str) -> str:
    return (PROMPTS / f"{name}.md").read_text(encoding="utf-8").strip()


def _joined(texts: Iterable[str]) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())
