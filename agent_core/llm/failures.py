"""Sorts what providers say when they fail into a few kinds, each with advice."""

import re
from collections.abc import Iterable
from functools import reduce
from typing import Any

from jace.agent_core.errors import JaceError
from jace.agent_core.llm.addresses import host_of
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.provider_spec import ErrorRule, Kind
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.llm.subscriptions import plan_in_use, plan_of
from jace.agent_core.settings.keys import dotted
from jace.agent_core.settings.redact import redact
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked
from jace.agent_core.text.regex import regex


class ModelError(JaceError):
    """A request that failed for good."""

    def __init__(
        self, kind: Kind, message: Message, limit: int | None = None, what: Message | None = None, midway: bool = False
    ) -> None:
        super().__init__(message)
        self.what = what or message
        """The message without its advice."""
        self.midway = midway
        """Whether part of a reply may have been shown."""
        self.kind = kind
        self.limit = limit
        """After an overflow, the window that the server named."""


class Failure(Exception):
    """One attempt's failure, in the server's own words. They may hold a key, so only `explain` shows them."""

    def __init__(self, body: Any, *, status: int = 0, kind: Kind | None = None, wait: float | None = None) -> None:
        super().__init__(status)
        self.fields = _innermost(body)
        self.text = _wording(self.fields)
        self.said = body if isinstance(body, Message) else Message.verbatim(self.text)
        """The text for both readers. Only Jace's own words have a translation."""
        self.status = status
        self.kind = kind
        self.wait = _retry_delay(self.fields) if wait is None else wait


_OVERFLOW = (
    r"context[ _](?:length|window|size)|(?:prompt|input)(?: is| token length)? too long|prompt exceeds max length"
    r"|exceeded model token limit|exceeds the model specification|max_tokens must be at least 1, got -"
    r"|range of input length|input tokens exceed|input token count .* exceeds|maximum (?:prompt|model) length"
    r"|exceed context limit"
)
_OTHER_CLIENTS = regex(
    "only available for coding agents|only authorized for use with claude code|oauth authentication is currently not",
    re.IGNORECASE,
)
_RULES = (
    ErrorRule("auth", text=_OTHER_CLIENTS.pattern),
    ErrorRule("balance", code="insufficient_quota|exceeded_current_quota_error|Arrearage|1113|billing_error"),
    ErrorRule("balance", text="insufficient (?:balance|credits)|balance is too low|today's quota|余额不足|欠费"),
    ErrorRule("overflow", code="context_length_exceeded|exceed_context_size_error|model_context_window_exceeded|1261"),
    ErrorRule("overflow", code="request_too_large"),
    ErrorRule("balance", text="reached your (?:specified )?(?:workspace )?API usage limits"),
    ErrorRule("throttled", code=r"rate_limit\w*|\w*overloaded_error|RESOURCE_EXHAUSTED"),
    ErrorRule("auth", code="invalid_api_key|authentication_error|permission_error"),
    ErrorRule("auth", text="api key not valid|pass a valid api key"),
    ErrorRule("missing", code="model_not_found|not_found_error"),
    ErrorRule("filtered", code="content_filter|data_inspection_failed"),
)
_BY_STATUS: dict[int, Kind] = {
    401: "auth",
    402: "balance",
    403: "auth",
    404: "missing",
    408: "server",
    409: "server",
    413: "overflow",
    429: "throttled",
    501: "refused",
}
_LIMIT = regex(
    r"(?:context (?:length|window|size)(?: is| of)?(?: only)?|token limit:|configured limit of|should be \[1,"
    r"|tokens >|\d \+ \d+ >|tokens allowed|maximum (?:prompt|model) length (?:is|of)) \(?(\d[\d,]{2,12})",
    re.IGNORECASE,
)
_NO_TOOLS = regex(r"support tool|tool choice requires|tools param requires|(?:tools?|calling) (?:is |are )?not supp")
_WORDS: dict[Kind, tuple[str, str]] = {
    "auth": (marked("{platform} did not accept the key"), marked("Check {key}, and that the key is for {url}.")),
    "balance": (
        marked("{platform} says that the balance or quota is used up"),
        marked("Top up the account, or switch with /model."),
    ),
    "overflow": (
        marked("{platform} found the conversation too long"),
        marked("Start afresh with /clear, or pick a larger model with /model."),
    ),
    "throttled": (marked("{platform} is limiting requests"), marked("Wait and try again, or switch with /model.")),
    "server": (marked("{platform} had an error"), marked("Try again later, or switch with /model.")),
    "broken": (
        marked("{platform} did not finish its reply"),
        marked("Try again; if it keeps happening, check the network and the server."),
    ),
    "unreachable": (
        marked("{platform} cannot be reached"),
        marked("Check that {url} is right, that the server runs, and any proxy."),
    ),
    "missing": (
        marked("{platform} has no such model or address"),
        marked("Check the model id {model}, and the URL {url} (most end in /v1)."),
    ),
    "filtered": (marked("{platform} blocked the content"), marked("Rephrase the request, or switch with /model.")),
    "refused": (
        marked("{platform} refused the request"),
        marked("Check the settings for {model} at {url}, or switch with /model."),
    ),
}


def _innermost(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        return _innermost(body[0])
    if not isinstance(body, dict):
        return {"message": str(body or "")}
    if isinstance(status := body.get("base_resp"), dict) and status.get("status_code"):  # MiniMax's own form.
        return {"code": status["status_code"], "message": status.get("status_msg")}
    return {**body, **_innermost(body["error"])} if body.get("error") else body


def _retry_delay(fields: dict[str, Any]) -> float | None:
    """The wait that an error's body names. Gemini writes it there, as "39s", and sends no Retry-After."""
    details = fields.get("details")
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and (delay := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)s", str(detail.get("retryDelay")))):
            return float(delay[1])
    return None


def _wording(fields: dict[str, Any]) -> str:
    said = fields.get("message") or fields.get("msg") or fields.get("detail") or fields.get("code") or ""
    if isinstance(said, dict):
        return _wording(said)
    if isinstance(said, list):
        # A validation report also quotes the whole request, which would match any pattern.
        return "; ".join(
            f"{each.get('loc')} {each.get('msg')}" if isinstance(each, dict) else str(each) for each in said
        )
    upstream = fields["metadata"].get("raw") if isinstance(fields.get("metadata"), dict) else None
    return f"{said}: {upstream}" if upstream else str(said)


def _kind(failure: Failure, series: str) -> Kind:
    codes = [str(failure.fields.get(name)) for name in ("code", "type", "status")]
    for rule in (*PROVIDERS.get(series, GENERIC).errors, *_RULES):
        coded = not rule.code or any(re.fullmatch(rule.code, code) for code in codes)
        if coded and re.search(rule.text, failure.text, re.IGNORECASE):
            return rule.kind
    # An error inside a stream has no status of its own, but often carries one as its code.
    status = failure.status or (int(codes[0]) if re.fullmatch("[45][0-9][0-9]", codes[0]) else 0)
    if status != 429 and re.search(_OVERFLOW, failure.text, re.IGNORECASE):
        return "overflow"
    if not status:
        return "refused" if "invalid_request_error" in codes else "server"
    return _BY_STATUS.get(status, "server" if status >= 500 else "refused")


def _limit(failure: Failure) -> int | None:
    if isinstance(window := failure.fields.get("n_ctx"), int):
        return window
    match = _LIMIT.search(failure.text)
    return int(match[1].replace(",", "")) if match else None


def describe(failure: Failure, endpoint: Endpoint, secrets: Iterable[str]) -> tuple[Kind, Message]:
    """A failure's kind, and what happened, in words."""
    kind = failure.kind or _kind(failure, endpoint.series)
    words = marked("{platform} needs a key") if kind == "auth" and not endpoint.api_key else _WORDS[kind][0]
    if _OTHER_CLIENTS.search(failure.text):
        words = marked("{platform} keeps this subscription for other programs")
    what = Message(words, platform=endpoint.platform)
    if failure.status:
        what = Message("{what} (HTTP {status})", what=what, status=failure.status)
    keys = [endpoint.api_key, *secrets]
    # Keys go before the text is cut short, or half of one could stay.
    said = failure.said.changed(lambda text: one_line(redact(text[:20_000], keys), 400).rstrip("."))
    return kind, Message("{what}: {said}", what=what, said=said) if said else what


def _url_setting(endpoint: Endpoint) -> str | Message:
    """The variable or setting for the address, which stands beside that for the key."""
    return endpoint.key_setting.replace("API_KEY", "BASE_URL").replace("api_key", "base_url") or Message("the base URL")


def _either(urls: Iterable[str]) -> Message:
    return reduce(lambda one, other: Message("{one} or {other}", one=one, other=other), map(Message.verbatim, urls))


def _account_advice(failure: Failure, kind: Kind, endpoint: Endpoint, usual: Message) -> Message:
    """The advice for a refused key or an empty balance, where a plan or another region may be the cause."""
    url, key, setting = endpoint.base_url, endpoint.api_key, _url_setting(endpoint)
    plan, sold = plan_in_use(url, key), plan_of(endpoint.series)
    if _OTHER_CLIENTS.search(failure.text):
        plan = plan or sold
        way_on = Message(plan.terms) if plan and plan.excluded else Message("Use a pay-as-you-go key and its address.")
        return Message("The key is not at fault, and Jace does not pose as another client. {way_on}", way_on=way_on)
    if plan and kind == "balance":
        return Message(
            "The allowance of {title} renews by itself: wait, use a pay-as-you-go key, or switch with /model.",
            title=Message(plan.title),
        )
    if plan and plan.excluded:
        return Message(plan.terms)
    if plan and plan.address and not plan.serves(url):
        return Message(
            "The key is one of {title}, which has addresses of its own. "
            "Set {setting} to the one on the plan's page, such as {urls}.",
            title=Message(plan.title),
            setting=setting,
            urls=_either(plan.urls),
        )
    if plan and plan.address and plan.key_prefix:
        return Message(
            "{usual} This address takes only a key of its own plan, which begins with {key_prefix}.",
            usual=usual,
            key_prefix=plan.key_prefix,
        )
    if kind == "balance":
        if sold is None or sold.key_prefix:
            return usual
        where = [each for each in sold.urls if host_of(each) == host_of(url)] or sold.urls
        way_on = (
            Message(sold.terms)
            if sold.excluded
            else Message("To use it, set {setting} to {url}.", setting=setting, url=where[0])
        )
        return Message(
            "{usual} A subscription to {title} does not pay for requests at this address. {way_on}",
            usual=usual,
            title=Message(sold.title),
            way_on=way_on,
        )
    regions = plan.urls if plan and plan.urls else PROVIDERS.get(endpoint.series, GENERIC).regions
    if key and (others := [each for each in regions if host_of(each) != host_of(url)]):
        return Message(
            "{usual} A key works in one region only: for another, set {setting} to {others}.",
            usual=usual,
            setting=setting,
            others=_either(others),
        )
    return usual


def explain(failure: Failure, endpoint: Endpoint, secrets: Iterable[str] = (), note: str | Message = "") -> ModelError:
    """Turn a failure into an error that says what happened and what to do, without keys."""
    kind, what = describe(failure, endpoint, secrets)
    advice = Message(
        _WORDS[kind][1],
        key=endpoint.key_setting or Message("the key"),
        url=redact(endpoint.base_url.partition("?")[0], [endpoint.api_key]),
        model=endpoint.model or Message("you gave"),
    )
    if kind in ("auth", "balance"):
        advice = _account_advice(failure, kind, endpoint, advice)
    if _NO_TOOLS.search(failure.text):
        setting = dotted(("models", endpoint.name, "tools"))
        advice = Message(
            "Jace works through tools: switch with /model, or chat without them by /config set {setting} false.",
            setting=setting,
        )
    what = Message("{sentence}.", sentence=what)
    message = Message.joined(" ", (what, note, advice))
    limit = _limit(failure) if kind == "overflow" else None
    return ModelError(kind, message, limit, what, midway=not failure.status and kind != "unreachable")
