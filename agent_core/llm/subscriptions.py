"""Subscription plans: how to tell their keys and addresses, and what their terms say of Jace."""

import re
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct, field

from jace.agent_core.llm import known_models
from jace.agent_core.llm.provider_spec import KnownModel
from jace.agent_core.text.language import marked


class SubscriptionPlan(Struct, frozen=True):
    title: str
    series: str
    urls: tuple[str, ...] = ()
    """Its base URLs, where they are not the provider's usual ones."""
    address: str = ""
    """A pattern to find in any of its base URLs, those of other wires too."""
    key_prefix: str = ""
    """How its keys start. Empty where they look like any other."""
    terms: str = ""
    """What its terms rule out, and the way on."""
    excluded: bool = False
    """Whether its terms rule out any use by Jace."""
    models: Mapping[str, KnownModel] = field(default_factory=dict)
    """Ids that exist only at its address. The first is the default there."""

    def serves(self, url: str) -> bool:
        return bool(self.address and re.search(self.address, url))

    def owns_key(self, key: str) -> bool:
        return bool(self.key_prefix) and key.startswith(self.key_prefix)


CLAUDE = SubscriptionPlan(
    marked("a Claude subscription"),
    "anthropic",
    key_prefix="sk-ant-oat",
    terms=marked(
        "Anthropic allows a Claude subscription's token only in its own programs, so not in Jace. "
        "Use an API key from platform.claude.com."
    ),
    excluded=True,
)
PLANS = (
    CLAUDE,
    SubscriptionPlan(
        marked("the GLM Coding Plan"),
        "glm",
        address=r"(?:bigmodel\.cn|z\.ai)/api/coding/",
        terms=marked(
            "The terms of the GLM Coding Plan allow only the tools that Zhipu lists, and Jace is not one. "
            "Use pay-as-you-go credit, at /api/paas/v4."
        ),
        excluded=True,
    ),
    SubscriptionPlan(
        marked("the Kimi Code plan"),
        "kimi",
        ("https://api.kimi.com/coding/v1",),
        r"//api\.kimi\.com",
        "sk-kimi-",
        marked(
            "The Kimi Code plan admits only the clients that Moonshot lists, and Jace is not one. "
            "Use a pay-as-you-go key from platform.kimi.ai, at https://api.moonshot.ai/v1."
        ),
        excluded=True,
        models=known_models.KIMI_PLAN,
    ),
    SubscriptionPlan(
        marked("Alibaba's Coding or Token Plan"),
        "dashscope",
        ("https://coding-intl.dashscope.aliyuncs.com/v1", "https://coding.dashscope.aliyuncs.com/v1"),
        r"//(?:coding(?:-intl)?\.dashscope|token-plan)\.",
        "sk-sp-",
        marked(
            "The terms of Alibaba's plans allow interactive use only. "
            "For scripts, jace -p and jace serve, use a pay-as-you-go key."
        ),
    ),
    SubscriptionPlan(
        marked("the Step Plan"),
        "step",
        ("https://api.stepfun.com/step_plan/v1", "https://api.stepfun.ai/step_plan/v1"),
        r"/step_plan\b",
    ),
    SubscriptionPlan(marked("MiniMax's Token Plan"), "minimax", key_prefix="sk-cp-"),
)


@lru_cache(maxsize=16)
def plan_in_use(base_url: str, api_key: str) -> SubscriptionPlan | None:
    """The plan that the address or the key belongs to."""
    return next((plan for plan in PLANS if plan.serves(base_url) or plan.owns_key(api_key)), None)


def models_at(base_url: str) -> Mapping[str, KnownModel]:
    """The ids that only a plan's address serves."""
    return next((plan.models for plan in PLANS if plan.serves(base_url)), {})


def plan_of(series: str) -> SubscriptionPlan | None:
    """The plan that a provider sells."""
    return next((plan for plan in PLANS if plan.series == series), None)
