"""Renders the system prompt. It is frozen for the session, so nothing that changes belongs in it."""

import platform
from collections.abc import Iterable
from pathlib import Path

PROMPTS = Path(__file__).parent / "prompts"


def system_prompt(root: Path, sections: Iterable[str]) -> str:
    base = (PROMPTS / "base.md").read_text(encoding="utf-8")
    runtime = f"## Runtime\nProject folder: {root}\nSystem: {platform.system()}"
    return "\n\n".join(section.strip() for section in (base, runtime, *sections) if section.strip())
