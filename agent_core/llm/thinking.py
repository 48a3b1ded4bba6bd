"""The ways in which providers are told how hard to think."""

from collections.abc import Callable, Mapping
from typing import Any

from jace.agent_core.settings.core_tables import Effort
from jace.agent_core.text.regex import regex

Fields = Mapping[str, Any]
ThinkingSwitch = Callable[[Effort], Fields]
"""Gives the fields of a request for an effort other than `auto`."""

_LADDER = ("none", "low", "medium", "high", "max")
_BUDGETS = {"low": 2048, "medium": 8192, "high": 16_384, "max": 31_999}
_CLAUDE_ID = regex(r"claude-(?:([a-z]+)-)?(\d\d?)(?:[-.](\d\d?))?(?!\d)")
# New models show no thinking, nor what they say between calls, unless they are asked for a summary.
_ADAPTIVE = {"thinking": {"type": "adaptive", "display": "summarized"}}
_DISABLED = {"thinking": {"type": "disabled"}}


def nearest(effort: Effort, offered: tuple[str, ...] = _LADDER) -> str:
    """The lowest level on offer that is at least the one asked for, or else the highest."""
    wanted = _LADDER[0 if effort == "off" else _LADDER.index(effort) :]
    return next((level for level in wanted if level in offered), offered[-1])


def levels(*offered: str) -> ThinkingSwitch:
    return lambda effort: {"reasoning_effort": nearest(effort, offered)}


def toggle(on: Fields, off: Fields) -> ThinkingSwitch:
    return lambda effort: off if effort == "off" else on


def deepseek(effort: Effort) -> Fields:
    return {**THINKING_TYPE(effort), **({} if effort == "off" else LOW_HIGH_MAX(effort))}


def openrouter(effort: Effort) -> Fields:
    return {"reasoning": {"effort": nearest(effort, _LADDER[:-1])}}


def claude(model: str) -> ThinkingSwitch:
    return lambda effort: claude_ways(model, effort)[0]


def claude_ways(model: str, effort: Effort) -> list[Fields]:
    """The ways to ask a Claude model for an effort, the likeliest for its version first. The last asks for nothing."""
    named = _CLAUDE_ID.search(model.lower())
    # An id that tells no version is taken for a recent model's.
    line, version = (named[1], (int(named[2]), int(named[3] or 0))) if named else ("", (5, 0))
    if effort == "auto":
        return [_ADAPTIVE, {}] if version >= (5, 0) else [{}]
    if effort != "off":
        return [_adaptive(effort), _budget(effort), {}] if version >= (4, 6) else [_budget(effort), {}]
    if (line, version) == ("sonnet", (5, 5)):
        return [{"thinking": {"type": "between_tools"}}, _adaptive("low"), {}]
    always_thinks = line in ("fable", "mythos") or (line in ("opus", "sonnet") and version >= (5, 5))
    return [_adaptive("low"), {}] if always_thinks else [_DISABLED, _adaptive("low"), {}]


def messages_ways(effort: Effort, on_chat: Fields) -> list[Fields]:
    """As `claude_ways`, for another vendor on the Messages API. `on_chat` is what Chat Completions gets."""
    if effort == "auto" or not on_chat:
        return [{}]
    level = on_chat.get("reasoning_effort", "none")
    template = {name: value for name, value in on_chat.items() if name == "chat_template_kwargs"}
    if effort == "off" and level == "none":
        return [{**_DISABLED, **template}, {}]
    effort = "low" if effort == "off" else effort
    with_level = [] if level == "none" else [{**_budget(effort), "output_config": {"effort": level}}]
    return [*with_level, {**_budget(effort), **template}, _adaptive(effort), {}]


def _adaptive(effort: Effort) -> Fields:
    return {**_ADAPTIVE, "output_config": {"effort": effort}}


def _budget(effort: Effort) -> Fields:
    return {"thinking": {"type": "enabled", "budget_tokens": _BUDGETS[effort]}}


NO_SWITCH = toggle({}, {})
THINKING_TYPE = toggle({"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}})
ENABLE_THINKING = toggle({"enable_thinking": True}, {"enable_thinking": False})
TEMPLATE = toggle(*({"chat_template_kwargs": {"enable_thinking": on}} for on in (True, False)))
LOW_HIGH_MAX = levels("low", "high", "max")
LOW_TO_HIGH = levels("low", "medium", "high")
NONE_TO_HIGH = levels("none", "low", "medium", "high")
NONE_TO_MAX = levels(*_LADDER)
