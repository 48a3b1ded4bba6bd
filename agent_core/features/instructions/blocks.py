"""How rules are put to the model, within a budget, and how to tell from that what it has been given."""

import re
from collections.abc import Sequence

from jace.agent_core.context.reminders import quoted
from jace.agent_core.features.instructions.rules import Rule
from jace.agent_core.features.instructions.settings import InstructionSettings
from jace.agent_core.llm.tokens import estimate, shorten
from jace.agent_core.settings.config import Config
from jace.agent_core.text import tokens

GONE = "none"
_OPENING = re.compile(r'^<rules file="(.*)" version="(\w+)">$', re.MULTILINE)
_FRAME = 15
"""Tokens round one file."""


def block(name: str, version: str, text: str) -> str:
    return quoted(f'<rules file="{name}" version="{version}">\n{text}\n</rules>')


def versions_in(text: str) -> dict[str, str]:
    return dict(_OPENING.findall(text))


def room_for_rules(config: Config, window: int | None) -> int:
    most = config.table(InstructionSettings).rule_tokens
    return min(most, window // 8) if window else most


def cuts(rules: Sequence[Rule], room: int) -> list[str]:
    """A sentence on each file that does not fit."""
    why = f"rules get {tokens(room)} tokens (instructions.rule_tokens, and at most an eighth of the window)"
    return [f"The middle of {name} is left out, since {why}." for name in fitted(rules, room)[1]]


def fitted(rules: Sequence[Rule], room: int) -> tuple[dict[str, str], list[str]]:
    """The blocks by file, and the files that were cut. Short files stay whole, and long ones share what is left."""
    texts = {}
    for done, rule in enumerate(sorted(rules, key=lambda rule: estimate(rule.text))):
        gap = f"\n[… cut to fit. Read {rule.name} for the rest.]\n"
        texts[rule.name] = shorten(rule.text, max(0, room // (len(rules) - done) - _FRAME), gap)
        room -= estimate(texts[rule.name]) + _FRAME
    blocks = {rule.name: block(rule.name, rule.version, texts[rule.name]) for rule in rules}
    return blocks, [rule.name for rule in rules if texts[rule.name] != rule.text]
