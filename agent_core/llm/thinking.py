"""The ways in which providers are told how hard to think."""

from collections.abc import Callable, Mapping
from typing import Any

from jace.agent_core.settings.sections.models import Effort

Fields = Mapping[str, Any]
Switch = Callable[[Effort], Fields]
"""From an effort to the fields of a request. It is not asked about `auto`."""

_LADDER = ("none", "low", "medium", "high", "max")


def nearest(effort: Effort, offered: tuple[str, ...] = _LADDER) -> str:
    """The lowest level on offer that is at least the one asked for, or else the highest."""
    wanted = _LADDER[0 if effort == "off" else _LADDER.index(effort) :]
    return next((level for level in wanted if level in offered), offered[-1])


def levels(*offered: str) -> Switch:
    return lambda effort: {"reasoning_effort": nearest(effort, offered)}


def toggle(on: Fields, off: Fields) -> Switch:
    return lambda effort: off if effort == "off" else on


def deepseek(effort: Effort) -> Fields:
    return {**THINKING_TYPE(effort), **({} if effort == "off" else LOW_HIGH_MAX(effort))}


def openrouter(effort: Effort) -> Fields:
    return {"reasoning": {"effort": nearest(effort, _LADDER[:-1])}}


def anthropic(effort: Effort) -> Fields:
    budget = {"low": 2048, "medium": 8192, "high": 16_384, "max": 31_999}.get(effort)
    return {"thinking": {"type": "enabled", "budget_tokens": budget} if budget else {"type": "disabled"}}


NO_SWITCH = toggle({}, {})
THINKING_TYPE = toggle({"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}})
ENABLE_THINKING = toggle({"enable_thinking": True}, {"enable_thinking": False})
TEMPLATE = toggle(*({"chat_template_kwargs": {"enable_thinking": on}} for on in (True, False)))
LOW_HIGH_MAX = levels("low", "high", "max")
LOW_TO_HIGH = levels("low", "medium", "high")
NONE_TO_HIGH = levels("none", "low", "medium", "high")
NONE_TO_MAX = levels(*_LADDER)
