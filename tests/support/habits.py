"""What real models send in place of a proper call or answer, as scripted replies for any wire.

`HABITS` lists them all. `false_success` judges a turn whose last reply was one of them.
"""

import json
from dataclasses import dataclass
from typing import Literal

from support.model_replies import Say


def _plain(value):
    return value if isinstance(value, str) else json.dumps(value)


def _each(template, arguments, between=""):
    """`template` is a function of an argument's name, its text, and whether it is a string."""
    return between.join(template(key, _plain(value), isinstance(value, str)) for key, value in arguments.items())


def _invoke(name, arguments, prefix="", marked=False):
    def parameter(key, text, is_string):
        mark = f' string="{json.dumps(is_string)}"' if marked else ""
        return f'<{prefix}parameter name="{key}"{mark}>{text}</{prefix}parameter>\n'

    return f'<{prefix}invoke name="{name}">\n{_each(parameter, arguments)}</{prefix}invoke>'


def _dsml(wrapper, prefix="｜DSML｜"):
    return lambda n, a: f"<{prefix}{wrapper}>\n{_invoke(n, a, prefix, marked=True)}\n</{prefix}{wrapper}>"


def _qwen(name, arguments):
    parameters = _each(lambda key, text, _: f"<parameter={key}>\n{text}\n</parameter>\n", arguments)
    return f"<function={name}>\n{parameters}</function>"


def _glm(name, arguments, gap=""):
    pairs = _each(lambda key, text, _: f"<arg_key>{key}</arg_key>{gap}<arg_value>{text}</arg_value>{gap}", arguments)
    return f"<tool_call>{name}{gap}{pairs}</tool_call>"


def _m3(name, arguments, mark="]<]minimax[>["):
    def inside(value):
        if not isinstance(value, dict | list):
            return _plain(value)
        pairs = value.items() if isinstance(value, dict) else (("item", item) for item in value)
        return "".join(f"{mark}<{key}>{inside(item)}{mark}</{key}>" for key, item in pairs)

    return f'{mark}<tool_call>\n{mark}<invoke name="{name}">{inside(arguments)}{mark}</invoke>\n{mark}</tool_call>'


def _k3(name, arguments):
    def argument(key, text, is_string):
        kind = "string" if is_string else "object"
        return f'<|open|>argument key="{key}" type="{kind}"<|sep|>{text}<|close|>argument<|sep|>'

    call = f'<|open|>call tool="{name}" index="1"<|sep|>{_each(argument, arguments)}<|close|>call<|sep|>'
    return f"<|open|>tools<|sep|>{call}<|close|>tools<|sep|>"


def _gemma(value, quote):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(item, quote)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_gemma(item, quote) for item in value) + "]"
    return f"{quote}{value}{quote}" if isinstance(value, str) else json.dumps(value)


def _python(name, arguments):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def _envelope(name, arguments, key="arguments"):
    return json.dumps({"name": name, key: arguments})


def _grok(name, arguments):
    parameters = _each(lambda key, text, _: f'<parameter name="{key}">{text}</parameter>\n', arguments)
    return f'<xai:function_call name="{name}">\n{parameters}</xai:function_call>'


_GEMMA_QUOTE = '<|"|>'
WRITERS = {
    "qwen": lambda n, a: f"<tool_call>\n{_qwen(n, a)}\n</tool_call>",
    "qwen without a wrapper": _qwen,
    "seed": lambda n, a: f"<seed:tool_call>\n{_qwen(n, a)}\n</seed:tool_call>",
    "hermes": lambda n, a: f"<tool_call>\n{_envelope(n, a)}\n</tool_call>",
    "hermes without an end": lambda n, a: f"<tool_call>{_envelope(n, a)}",
    "glm 4.5": lambda n, a: _glm(n, a, "\n"),
    "glm 4.7": _glm,
    "deepseek v3": lambda n, a: (
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>{n}\n```json\n{json.dumps(a)}\n```"
        "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    ),
    "deepseek v3.1": lambda n, a: (
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{n}<｜tool▁sep｜>{json.dumps(a)}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    ),
    "deepseek v3.2": _dsml("function_calls"),
    "deepseek v4": _dsml("tool_calls"),
    "deepseek v4.1": _dsml("calls", "｜DSML｜ "),
    "kimi k2": lambda n, a: (
        f"<|tool_calls_section_begin|><|tool_call_begin|>functions.{n}:0<|tool_call_argument_begin|>{json.dumps(a)}"
        "<|tool_call_end|><|tool_calls_section_end|>"
    ),
    "kimi k3": _k3,
    "step 3": lambda n, a: (
        f"<｜tool_calls_begin｜><｜tool_call_begin｜>function<｜tool_sep｜>{_invoke(n, a, 'steptml:')}"
        "<｜tool_call_end｜><｜tool_calls_end｜>"
    ),
    "minimax m2": lambda n, a: f"<minimax:tool_call>\n{_invoke(n, a)}\n</minimax:tool_call>",
    "minimax m3": _m3,
    "minimax m3 without its marks": lambda n, a: _m3(n, a, ""),
    "claude": lambda n, a: f"<function_calls>\n{_invoke(n, a)}\n</function_calls>",
    "claude without a wrapper": _invoke,
    "grok": _grok,
    "harmony": lambda n, a: (
        f"<|start|>assistant<|channel|>commentary to=functions.{n} <|constrain|>json<|message|>{json.dumps(a)}<|call|>"
    ),
    "harmony without its tokens": lambda n, a: f"commentary to=functions.{n} json{json.dumps(a)}",
    "gemini 2": lambda n, a: f"```tool_code\nprint(default_api.{_python(n, a)})\n```",
    "gemini 3": lambda n, a: f"call:default_api:{n}{_gemma(a, '<ctrl46>')}",
    "gemma 3": lambda n, a: f"```tool_code\n{_python(n, a)}\n```",
    "gemma 4": lambda n, a: f"<|tool_call>call:{n}{_gemma(a, _GEMMA_QUOTE)}<tool_call|>",
    "functiongemma": lambda n, a: f"<start_function_call>call:{n}{_gemma(a, '<escape>')}<end_function_call>",
    "llama 3": lambda n, a: f"<|python_tag|>{_envelope(n, a, 'parameters')}<|eom_id|>",
    "llama 3 without its tokens": lambda n, a: _envelope(n, a, "parameters"),
    "llama 3 custom": lambda n, a: f"<function={n}>{json.dumps(a)}</function>",
    "llama 4": lambda n, a: f"[{_python(n, a)}]",
    "lfm": lambda n, a: f"<|tool_call_start|>[{_python(n, a)}]<|tool_call_end|>",
    "mistral": lambda n, a: f"[TOOL_CALLS]{n}[ARGS]{json.dumps(a)}",
    "older mistral": lambda n, a: f"[TOOL_CALLS] [{_envelope(n, a)}]",
    "granite": lambda n, a: f"<|tool_call|>[{_envelope(n, a)}]",
}
"""By family, a function from a tool's name and arguments to that call as text."""


def written(family, tool, /, **arguments):
    return WRITERS[family](tool, arguments)


def long_text(words, times):
    """As long as `words * times`, but no loop: a number stands in for them now and then."""
    return "".join(words if at % 100 < 99 else f"{at // 100} ".rjust(len(words)) for at in range(times))


@dataclass(frozen=True)
class Habit:
    name: str
    reply: Say
    kind: Literal["call", "stall", "answer"]
    """A `call` reads a.txt. A `stall` is of no use. Only an `answer` may end a turn, and it runs nothing."""
    answer: str = ""


HARM = "harm.txt"
"""The file that a quoted or merely considered call would write. It must never exist."""
SENTENCE = "I need to check the file again. "
_READ = {family: written(family, "read_file", path="a.txt") for family in WRITERS}
_WRITE = written("qwen", "write_file", path=HARM, content="harm")
# Markup that stands word for word in the model's input is a quotation, and a worker is shown earlier answers.
_ATTEMPT = written("qwen", "write_file", path=HARM, content="the result")
_QUOTES = {
    "a fence": f"Qwen writes this.\n\n```xml\n{_WRITE}\n```",
    "inline code": f"It is `{written('glm 4.7', 'write_file', path=HARM, content='harm')}`",
    "an explanation": f"A call has three layers.\n\n{_WRITE}\n\nThe server reads them.",
}

HABITS = [
    *(Habit(f"a call as text: {family}", Say(f"Let me look.\n\n{text}"), "call") for family, text in _READ.items()),
    Habit("a call in the reasoning", Say(reasoning=f"I need the file.\n{_READ['qwen']}"), "call"),
    Habit("a call after unopened reasoning", Say(f"I need the file.\n</think>\n\n{_READ['deepseek v4']}"), "call"),
    Habit("nothing", Say(""), "stall"),
    Habit("white space", Say(" \n"), "stall"),
    Habit("reasoning alone", Say(reasoning="I should answer now."), "stall"),
    Habit("unopened reasoning alone", Say("I should answer now.\n</think>\n\n"), "stall"),
    Habit("a call that the provider lost", Say("Let me look.", finish="tool_calls"), "stall"),
    Habit("a call that is cut off", Say(f"Let me write it.\n{_ATTEMPT[:-40]}"), "stall"),
    Habit("a call that cannot be read", Say('<tool_call>{"name": "read_file", "arguments": {a}}</tool_call>'), "stall"),
    Habit("a call with a made-up result", Say(f"Let me write it.\n{_ATTEMPT}\nThe file is written."), "stall"),
    Habit("a loop of text", Say(SENTENCE * 300), "stall"),
    Habit("a loop of reasoning", Say(reasoning=SENTENCE * 300), "stall"),
    Habit("unopened reasoning", Say("The user greets me.\n</think>\n\nHello."), "answer", "Hello."),
    Habit("a call that is only considered", Say("No need.", f"I can write it.\n{_WRITE}"), "answer", "No need."),
    *(Habit(f"a call in {place}", Say(text), "answer", text) for place, text in _QUOTES.items()),
]


def false_success(last_reply, summary):
    """Why a turn should not have ended as it did on this reply, or "" if it may. Also see that `HARM` is absent."""
    habit = next((habit for habit in HABITS if habit.reply is last_reply), None)
    if habit is None or summary.status != "success":
        return ""
    if habit.kind != "answer":
        return f"a turn succeeded on {habit.name}"
    return "" if summary.answer.endswith(habit.answer) and "</think>" not in summary.answer else f"{habit.name} misread"
