"""Windows, output limits and list prices of the models that the provider table names."""

from jace.agent_core.llm.prices import Price
from jace.agent_core.llm.series import KnownModel
from jace.agent_core.llm.thinking import LOW_HIGH_MAX, NO_SWITCH, levels

_M = 1_000_000
_MI = 1_048_576

_GLM_5 = (Price(1.40, 0.26, 4.40), Price(8, 2, 28, "CNY"))
GLM = {
    "glm-5.3": KnownModel(_M, 131_072, False, _GLM_5, thinking=LOW_HIGH_MAX),
    "glm-5.3-flash": KnownModel(
        _M, 131_072, True, (Price(0.15, 0.03, 0.50), Price(0.8, 0.23, 2.8, "CNY")), thinking=LOW_HIGH_MAX
    ),
    "glm-5.4": KnownModel(_M, 131_072, True, _GLM_5, thinking=LOW_HIGH_MAX),
    "glm-5.1": KnownModel(200_000, 128_000, False, _GLM_5[:1]),
    "glm-5v-turbo": KnownModel(200_000, 128_000, True, (Price(1.20, 0.24, 4.00),)),
}

_PEAK = (9, 10, 11, 14, 15, 16, 17)
DEEPSEEK = {
    "deepseek-flash": KnownModel(
        _M, 393_216, True, (Price(0.30, 0.006, 1.20, peak_hours=_PEAK), Price(2, 0.04, 8, "CNY", peak_hours=_PEAK))
    ),
    "deepseek-v4-pro": KnownModel(
        _M, 393_216, False, (Price(1.32, 0.044, 3.96, peak_hours=_PEAK), Price(9, 0.30, 27, "CNY", peak_hours=_PEAK))
    ),
}

KIMI = {
    "kimi-k2.7-code": KnownModel(262_144, None, True, (Price(0.95, 0.19, 4),), thinking=NO_SWITCH),
    "kimi-k2.6": KnownModel(262_144, None, True, (Price(0.95, 0.16, 4),)),
    "kimi-k3": KnownModel(_MI, _MI, True, (Price(3, 0.30, 15),), thinking=LOW_HIGH_MAX),
    "kimi-k3.1-pro": KnownModel(_MI, _MI, True, (Price(2, 0.20, 10),), thinking=LOW_HIGH_MAX),
}

STEP = {
    "step-3.7-flash": KnownModel(256_000, None, True, (Price(0.20, 0.04, 1.15), Price(1.35, 0.27, 8.1, "CNY"))),
    "step-3.5-flash": KnownModel(
        256_000, None, False, (Price(0.10, 0.02, 0.30), Price(0.7, 0.14, 2.1, "CNY")), thinking=NO_SWITCH
    ),
    "step-5-preview": KnownModel(_M, 64_000, True, (Price(1, 0.05, 2.70), Price(7, 0.35, 20, "CNY"))),
}

QWEN = {
    "qwen4-max": KnownModel(991_808, 131_072, False, (Price(1.50, 0.075, 4.50),)),
    "qwen3.8-flash": KnownModel(991_808, 131_072, False, (Price(0.15, 0.016, 0.47),)),
}


def _gpt(read: float, cached: float, output: float, can_stop_thinking: bool) -> KnownModel:
    """On Chat Completions, GPT-6 takes tools only with reasoning off."""
    prices = (Price(read, cached, output, cache_write=read * 1.25, doubles_above=272_000),)
    if can_stop_thinking:
        return KnownModel(922_000, 128_000, True, prices, extra={"reasoning_effort": "none"})
    return KnownModel(922_000, 128_000, True, prices, thinking=levels("low", "medium", "high", "max"), wire="responses")


GPT = {
    "gpt-6-sol": _gpt(2, 0.20, 10, can_stop_thinking=True),
    "gpt-6-luna": _gpt(0.10, 0.01, 0.50, can_stop_thinking=True),
    "gpt-6-astra": _gpt(10, 1, 50, can_stop_thinking=False),
    "gpt-6.1-sol": _gpt(2, 0.10, 10, can_stop_thinking=False),
    "gpt-6.2-sol": _gpt(2, 0.10, 10, can_stop_thinking=False),
}

CLAUDE = {
    "claude-sonnet-5-5": KnownModel(_M, 128_000, True, (Price(2, 0.10, 10, cache_write=2.5),)),
    "claude-opus-5-5": KnownModel(_M, 128_000, True, (Price(4, 0.20, 20, cache_write=5),)),
}

GEMINI = {"gemini-3.8-flash": KnownModel(_MI, 65_536, True, (Price(0.75, 0.075, 3.75),))}
