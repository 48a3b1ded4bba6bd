"""Windows and output limits of the models that the provider table names, and the prices that genai-prices lacks."""

from msgspec.structs import replace

from jace.agent_core.llm.provider_spec import KnownModel, Price
from jace.agent_core.llm.thinking import LOW_HIGH_MAX, NO_SWITCH, levels

_M = 1_000_000
_MI = 1_048_576

_GLM_5 = (Price(8, 2, 28, "CNY"),)
GLM = {
    "glm-5.3": KnownModel(_M, 131_072, False, _GLM_5, thinking=LOW_HIGH_MAX),
    "glm-5.3-flash": KnownModel(_M, 131_072, True, (Price(0.8, 0.23, 2.8, "CNY"),), thinking=LOW_HIGH_MAX),
    "glm-5.4": KnownModel(_M, 131_072, True, _GLM_5, thinking=LOW_HIGH_MAX),
    "glm-5.1": KnownModel(200_000, 128_000, False),
    "glm-5v-turbo": KnownModel(200_000, 128_000, True, (Price(1.20, 0.24, 4.00),)),
}

_PEAK = (9, 10, 11, 14, 15, 16, 17)
DEEPSEEK = {
    "deepseek-flash": KnownModel(_M, 393_216, True, (Price(2, 0.04, 8, "CNY", peak_hours=_PEAK),)),
    "deepseek-v4-pro": KnownModel(_M, 393_216, False, (Price(9, 0.30, 27, "CNY", peak_hours=_PEAK),)),
}

KIMI = {
    "kimi-k2.7-code": KnownModel(262_144, None, True, thinking=NO_SWITCH),
    "kimi-k2.6": KnownModel(262_144, None, True),
    "kimi-k3": KnownModel(_MI, _MI, True, thinking=LOW_HIGH_MAX),
    "kimi-k3.1-pro": KnownModel(_MI, _MI, True, thinking=LOW_HIGH_MAX),
}
KIMI_PLAN = {
    "kimi-for-coding": KnownModel(_MI, 32_768, True, thinking=LOW_HIGH_MAX),
    "k3": KIMI["kimi-k3"],
    "k3-256k": KnownModel(262_144, 262_144, True, thinking=LOW_HIGH_MAX),
    "k3.1-pro": KIMI["kimi-k3.1-pro"],
}

STEP = {
    "step-3.7-flash": KnownModel(256_000, None, True, (Price(0.20, 0.04, 1.15), Price(1.35, 0.27, 8.1, "CNY"))),
    "step-3.5-flash": KnownModel(
        256_000, None, False, (Price(0.10, 0.02, 0.30), Price(0.7, 0.14, 2.1, "CNY")), thinking=NO_SWITCH
    ),
    "step-5-preview": KnownModel(_M, 64_000, True, (Price(1, 0.05, 2.70), Price(7, 0.35, 20, "CNY"))),
}

QWEN = {
    "qwen4-max": KnownModel(991_808, 131_072, True, (Price(1.50, 0.075, 4.50, cache_write=1.875),)),
    "qwen3.8-flash": KnownModel(991_808, 131_072, True, (Price(0.15, 0.016, 0.47, cache_write=0.20),)),
}

MINIMAX = {"MiniMax-M3": KnownModel(_M, 524_288, True), "MiniMax-M2.7": KnownModel(204_800, 131_072, False)}

MIMO = {
    "mimo-v2.6-pro": KnownModel(_MI, 131_072, True, (Price(0.435, 0.0036, 0.87),)),
    "mimo-v2.6-flash": KnownModel(_MI, 131_072, True, (Price(0.14, 0.0028, 0.28),)),
}

GROK = {"grok-4.7": KnownModel(500_000, None, True)}

_GPT_6 = KnownModel(922_000, 128_000, True, wire="responses")
# On Chat Completions, GPT-6 takes tools only with reasoning off, and some of its models have no off.
_GPT_WITH_OFF = replace(_GPT_6, extra={"reasoning_effort": "none"}, spare_wire="chat")
_GPT_WITHOUT_OFF = replace(_GPT_6, thinking=levels("low", "medium", "high", "max"))
GPT = {
    "gpt-6-sol": _GPT_WITH_OFF,
    "gpt-6-luna": _GPT_WITH_OFF,
    "gpt-6-astra": _GPT_WITHOUT_OFF,
    "gpt-6.1-sol": _GPT_WITHOUT_OFF,
    "gpt-6.2-sol": _GPT_WITHOUT_OFF,
}

CLAUDE = {
    "claude-sonnet-5-5": KnownModel(_M, 128_000, True),
    "claude-opus-5-5": KnownModel(_M, 128_000, True),
}

GEMINI = {"gemini-3.8-flash": KnownModel(_MI, 65_536, True)}
