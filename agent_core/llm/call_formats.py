"""How each family of models writes a tool call, which shows when its server fails to read the call.

A new format is a row of `FORMATS`, and a sample in tests/support/habits.py.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace


class CallFormat(Struct, frozen=True):
    """One way of writing a call as text.

    `starts`, `opens` and `closes` are plain text. The other strings are regular expressions.
    """

    call: str
    """What precedes a call's arguments. Without a group `name`, a JSON object with the name and arguments follows."""
    arguments: Literal["json", "tags", "elements", "python", "gemma"]
    end: str = ""
    """What must follow the arguments."""
    starts: tuple[str, ...] = ()
    """How a call begins that has no wrapper. `NAME` stands for a tool of the run, where the rest is ordinary text."""
    opens: tuple[str, ...] = ()
    closes: tuple[str, ...] = ()
    """The closing wrappers. A model may leave out any of these, and of the opening ones."""
    argument: str = ""
    """What precedes a value, with the groups `key` and perhaps `text` or `json`, which say how it is written."""
    argument_end: str = ""
    padded: bool = False
    """Whether a line break at either end of a value is only layout."""
    model: str = ""
    """If set, the format is only for models with this in their name."""


_NAME = r"(?P<name>[\w.:-]+?)"
_QUOTED_NAME = rf"""\s+name\s*=\s*["']?{_NAME}["']?\s*>"""
_QUOTED_KEY = r"""\s+name\s*=\s*["']?(?P<key>[^"'<>\s]+)["']?"""
_M3 = r"(?:\]<\]minimax\[>\[)?"

_QWEN = CallFormat(
    rf"<function={_NAME}>",
    "tags",
    r"</function>|(?=</tool_call>)",
    starts=("<function=",),
    opens=("<tool_call>", "<seed:tool_call>"),
    closes=("</tool_call>", "</seed:tool_call>"),
    argument=r"<parameter=(?P<key>[^<>\s]+)>",
    argument_end="</parameter>",
    padded=True,
)


def _invoke(prefix: str, *wrappers: str) -> CallFormat:
    """Claude's `<invoke>`, which others took up with a prefix of their own before each tag's name."""
    tag = prefix.replace("|", r"\|") + " ?"
    return CallFormat(
        rf"<{tag}invoke{_QUOTED_NAME}",
        "tags",
        rf"</{tag}invoke>",
        starts=(f"<{prefix}invoke name=",),
        opens=tuple(f"<{prefix}{wrapper}>" for wrapper in wrappers),
        closes=tuple(f"</{prefix}{wrapper}>" for wrapper in wrappers),
        argument=rf'<{tag}parameter{_QUOTED_KEY}(?:\s+string="(?:(?P<text>true)|(?P<json>false))")?\s*>',
        argument_end=rf"</{tag}parameter>",
    )


FORMATS = (
    # MiMo
    replace(_QWEN, padded=False, model="mimo"),
    # Qwen, Step from 3.5, Nemotron, Seed
    _QWEN,
    # Llama 3's custom tools, also as Groq reports them
    CallFormat(rf"<function={_NAME}\s*[>=]?\s*(?=\{{)", "json", r">?\s*(?:</function>)?"),
    # GLM
    CallFormat(
        rf"<tool_call>\s*{_NAME}\s*(?=<arg_key>|</tool_call>)",
        "tags",
        "</tool_call>",
        argument=r"<arg_key>\s*(?P<key>[^<>\s]+)\s*</arg_key>\s*<arg_value>",
        argument_end="</arg_value>",
    ),
    CallFormat(rf"<tool_call>\s*{_NAME}\s*(?=\{{)", "json"),
    # Claude, MiniMax M2, Muse
    _invoke("", "function_calls", "minimax:tool_call"),
    *(_invoke(f"{namespace}:", "function_calls") for namespace in ("antml", "atem")),
    # DeepSeek from V3.2. Some servers change the bars.
    *(_invoke(f"{bar}DSML{bar}", "tool_calls", "function_calls", "calls", " calls") for bar in ("｜", "｜｜", "|")),
    # DeepSeek V3 and R1
    CallFormat(rf"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{_NAME}\s*```(?:json)?", "json", "```"),
    # DeepSeek V3.1
    CallFormat(
        rf"<｜tool▁call▁begin｜>{_NAME}<｜tool▁sep｜>",
        "json",
        opens=("<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>"),
        closes=("<｜tool▁calls▁end｜>", "<｜tool▁call▁end｜>"),
    ),
    # Step 3
    replace(
        _invoke("steptml:"),
        opens=("<｜tool_calls_begin｜>", "<｜tool_call_begin｜>function<｜tool_sep｜>", "<｜tool_call_begin｜>"),
        closes=("<｜tool_calls_end｜>", "<｜tool_call_end｜>"),
    ),
    # MiniMax M3
    CallFormat(
        rf"{_M3}<invoke{_QUOTED_NAME}",
        "elements",
        rf"{_M3}</invoke>",
        starts=("]<]minimax[>[",),
        opens=("]<]minimax[>[<tool_call>",),
        closes=("]<]minimax[>[</tool_call>",),
        argument=rf"{_M3}<(?P<key>[\w.$-]+)>",
        argument_end=rf"{_M3}</KEY>",
    ),
    # Grok
    CallFormat(
        rf"<xai:function_call{_QUOTED_NAME}",
        "tags",
        "</xai:function_call>",
        starts=("<xai:function_call",),
        argument=rf"<(?:xai:)?(?:parameter|argument){_QUOTED_KEY}\s*>",
        argument_end="</(?:xai:)?(?:parameter|argument)>",
    ),
    # Kimi K2
    CallFormat(
        rf"<\|tool_call_begin\|>\s*(?:functions\.)?{_NAME}(?::\d+)?\s*<\|tool_call_argument_begin\|>",
        "json",
        opens=("<|tool_calls_section_begin|>", "<|tool_call_begin|>"),
        closes=("<|tool_calls_section_end|>", "<|tool_call_end|>"),
    ),
    # Kimi K3
    CallFormat(
        rf'<\|open\|>call tool="{_NAME}"[^<]*<\|sep\|>',
        "tags",
        r"<\|close\|>call<\|sep\|>",
        starts=("<|open|>call",),
        opens=("<|open|>tools<|sep|>",),
        closes=("<|close|>tools<|sep|>",),
        argument=r'<\|open\|>argument key="(?P<key>[^"]+)"(?: type="(?:(?P<text>string)|(?P<json>\w+))")?<\|sep\|>',
        argument_end=r"<\|close\|>argument<\|sep\|>",
    ),
    # gpt-oss (Harmony), also with its special tokens taken out
    CallFormat(
        r"(?:<\|start\|>)?(?:assistant)?(?:<\|channel\|>)?(?:commentary|analysis)?\s*"
        rf"to=(?:functions\.)?{_NAME}(?:<\|channel\|>\w+|\s|<\|constrain\|>|(?<![\w.:-])(?:json|code))*"
        r"(?:<\|message\|>)?\s*(?=\{)",
        "json",
        starts=(
            *(
                f"{start}<|channel|>{channel} to="
                for start in ("", "<|start|>assistant")
                for channel in ("commentary", "analysis")
            ),
            *(f"{start}to=functions." for start in ("", "<|start|>assistant", "commentary", "assistantcommentary")),
        ),
        closes=("<|call|>",),
    ),
    # Gemma 4, FunctionGemma, Gemini 3
    CallFormat(
        rf"call:(?:default_api[:.])?{_NAME}(?=\{{)",
        "gemma",
        starts=("call:default_api", "call:NAME{"),
        opens=("<|tool_call>", "<start_function_call>"),
        closes=("<tool_call|>", "<end_function_call>"),
    ),
    # Gemini 2, Gemma 3
    CallFormat(
        rf"```tool_code\s+print\((?:default_api\.)?{_NAME}(?=\()", "python", r"\)\s*```", starts=("```tool_code",)
    ),
    CallFormat(rf"```tool_code\s+(?:default_api\.)?{_NAME}(?=\()", "python", "```"),
    CallFormat(
        rf"print\(default_api\.{_NAME}(?=\()",
        "python",
        r"\)",
        starts=("print(default_api.",),
        opens=("<tool_code>",),
        closes=("</tool_code>",),
    ),
    # Mistral from tokenizer 11
    CallFormat(rf"\[TOOL_CALLS\]\s*{_NAME}(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(?=\{{)", "json"),
    # Llama 3.2 and 4, LFM, OLMo: a list of calls in Python
    CallFormat(
        r"[\[,]?\s*(?P<name>[\w.-]+)(?=\((?:\s*\w+\s*=|\)))",
        "python",
        r"\]|(?=,|</function_calls>|[\w.-]+\()",
        starts=("[NAME(",),
        opens=("<|python_start|>", "<|tool_call_start|>"),
        closes=("<|python_end|>",),
    ),
    # Hermes, Qwen 2.5, Llama 3, older Mistral and Grok, Granite, Phi, Nemotron Nano, LongCat: JSON, or a list of it
    CallFormat(
        r';?\s*(?=(?:\[\s*)?\{\s*"(?:name|type|id|arguments|action)")',
        "json",
        starts=tuple(
            f'{start}"name":"NAME","{key}"'
            for start in ("{", "[{", '{"type":"function",')
            for key in ("arguments", "parameters")
        ),
        opens=(
            *("[TOOL_CALLS]", "<|python_tag|>", "<|tool_call|>", "<function_call>", "<tool_calls>", "<TOOLCALL>"),
            "<longcat_tool_call>",
        ),
        closes=(
            *("</function_call>", "</tool_calls>", "</TOOLCALL>"),
            "</longcat_tool_call>",
        ),
    ),
)

TURN_ENDS = (
    *("<|im_end|>", "<|endoftext|>", "<|eom_id|>", "<|eot_id|>", "<|eot|>", "</s>", "<｜end▁of▁sentence｜>"),
    *("<|tool_response>", "<|observation|>", "<|close|>message<|sep|>"),
)
"""End-of-turn tokens. They may follow a call, but are no sign of one."""

GEMMA_QUOTES = ('<|"|>', "<escape>", "<ctrl46>")

THINK_ENDS = ("</think>", "</mm:think>", "</seed:think>")
"""The tags that end reasoning. Many chat templates write the opening tag themselves, so only these reach the reply."""

CHANNELS = (
    ("<|channel|>analysis<|message|>", "<|end|>", True),
    ("<|start|>assistant<|channel|>final<|message|>", "<|return|>", False),
    ("<|channel|>final<|message|>", "<|return|>", False),
    ("<|channel>thought", "<channel|>", True),
    ("[THINK]", "[/THINK]", True),
    ("<mm:think>", "</mm:think>", True),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|>", True),
    ("<|open|>response<|sep|>", "<|close|>response<|sep|>", False),
)
"""The parts of a reply that a server has passed on unread: how each opens and closes, and whether it is reasoning."""
