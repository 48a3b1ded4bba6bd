"""Token counts without a tokenizer, for use until the server reports its own."""

from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import Message, Request

_FRAME = 4
_IMAGE = 1200


def estimate(text: str) -> int:
    """Estimate tokens: one for four ASCII characters, for two of Cyrillic and the like, or for one of CJK."""
    if text.isascii():
        return (len(text) + 3) // 4
    plain = len(text.encode("ascii", "ignore"))
    further_bytes = len(text.encode(errors="surrogatepass")) - len(text)
    return (plain + 2 * further_bytes + 3) // 4


def estimate_message(message: Message) -> int:
    calls = sum(_FRAME + estimate(call.name) + estimate(call.arguments) for call in message.tool_calls)
    return _FRAME + estimate(message.text) + estimate(message.reasoning) + calls + _IMAGE * len(message.images)


def estimate_request(request: Request) -> int:
    tools = estimate(encode(request.tools).decode()) if request.tools else 0
    return estimate(request.system) + tools + sum(map(estimate_message, request.messages))


def shorten(text: str, tokens: int, gap: str = "…") -> str:
    """The start and the end of a text, in about `tokens` tokens, with `gap` between them."""
    if (whole := estimate(text)) <= tokens:
        return text
    keep = len(text) * max(0, tokens - estimate(gap)) // whole
    while keep and estimate(text[: keep * 2 // 3] + gap + text[len(text) - keep // 3 :]) > tokens:
        keep = keep * 9 // 10
    return text[: keep * 2 // 3] + gap + text[len(text) - keep // 3 :]
