"""The reply filter on every format, quotation and way of cutting a stream."""

import json

import pytest

from jace.agent_core import events as ev
from jace.agent_core.events.messages import Message, Reply, Request, ToolSchema
from jace.agent_core.llm.prose import Looping
from jace.agent_core.llm.reply_filter import ReplyFilter
from support.habits import WRITERS, written

EDIT = {"type": "object", "properties": {"old": {"type": "string"}, "line": {"type": "integer"}}}
PROPERTIES = {
    "path": {"type": "string"},
    "text": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "count": {"type": ["integer", "null"]},
    "force": {"type": "boolean"},
    "edits": {"type": "array", "items": {"$ref": "#/$defs/Edit"}},
}
TOOLS = (
    ToolSchema(name="save", description="", parameters={"properties": PROPERTIES, "$defs": {"Edit": EDIT}}),
    ToolSchema(name="read_file", description="", parameters={}),
)
CALL = written("qwen", "save", path="a")
ONE_LINE = written("glm 4.7", "save", path="a")


def filtered(text="", reasoning="", piece=1, known="", withdraws=False, **fields):
    """The reply, and the text that a listener is left with."""
    shown = []

    def listen(event):
        if isinstance(event, ev.DeltasWithdrawn):
            shown.clear()
        elif isinstance(event, ev.TextDelta):
            shown.append(event.text)
        return event

    reply_filter = ReplyFilter(Request(system="", messages=(Message(role="user", text=known),), tools=TOOLS), listen)
    for kind, whole in ((ev.ReasoningDelta, reasoning), (ev.TextDelta, text)):
        for start in range(0, len(whole), piece):
            reply_filter.emit(kind(text=whole[start : start + piece]))
    early = "".join(shown)
    reply = reply_filter.finish(Reply(text=text, reasoning=reasoning, **fields))
    assert withdraws or "".join(shown).startswith(early), "something was shown that had to be taken back"
    assert "".join(shown).rstrip() == reply.text.rstrip()
    return reply


def calls(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.tool_calls]


@pytest.mark.parametrize("family", WRITERS)
def test_a_call_is_read_with_its_types_however_the_stream_is_cut(family):
    text = '\n  if a < b: print("é\\n", {1: [2]})  # ``` </think> &amp;\n```\n\n'
    arguments = {"path": "12", "text": text, "count": 3, "force": True, "edits": [{"old": "null", "line": 4}]}
    for piece in (1, 2, 7, 10_000):
        reply = filtered(f"Saving.\n\n{written(family, 'save', **arguments)}\n", piece=piece)
        assert (reply.text, calls(reply)) == ("Saving.", [("save", arguments)])


@pytest.mark.parametrize("family", WRITERS)
def test_several_calls_are_read_from_the_text_or_the_end_of_the_reasoning(family):
    both = f"{written(family, 'save', path='a')}\n{written(family, 'save')}"
    for reply in (filtered(both), filtered(reasoning=both)):
        assert (reply.text, reply.reasoning, calls(reply)) == ("", "", [("save", {"path": "a"}), ("save", {})])


@pytest.mark.parametrize("family", WRITERS)
def test_a_call_that_is_cut_off_anywhere_never_runs_with_less_than_it_had(family):
    arguments = {"path": "a.txt", "text": "one two"}
    whole = written(family, "save", **arguments)
    for length in range(whole.index("a.txt"), len(whole)):
        reply = filtered(f"Saving.\n{whole[:length]}", piece=50)
        assert reply.text == "Saving.", whole[:length]
        assert calls(reply) == [("save", arguments)] or (reply.finish, calls(reply)) == ("lost", []), whole[:length]


@pytest.mark.parametrize("family", WRITERS)
def test_a_quoted_call_stays_text(family):
    call = written(family, "save", path="a")
    numbered = "\n".join(f"{number}│{line}" for number, line in enumerate(call.split("\n"), 1))
    for text, known in [
        (f"Here.\n````\n{call}\n````", ""),
        (f"Let me think.\n~~~xml\n{call}", ""),
        (f"Models differ. For example:\n\n{call}", ""),
        (f"A call looks like this:\n{call}\n", ""),
        (f"它的格式如下：\n{call}", ""),
        (f"There are three layers.\n\n{call}\n\nThe server reads them.", ""),
        (f"It starts with {call}, in that format.", ""),
        ("\n".join(f"> {line}" for line in f"Let me look.\n{call}".split("\n")), ""),
        ("Here.\n\n" + "\n".join(f"    {line}" for line in call.split("\n")), ""),
        (call, numbered),
    ]:
        reply = filtered(text, known=known, piece=3)
        assert (reply.text, reply.finish, calls(reply)) == (text, "stop", [])


@pytest.mark.parametrize(
    "text",
    [
        "If a < b, then [1] and {x} hold. <b>Bold</b>, and a last <",
        "The <tool_call> tag opens a call, and </tool_call> closes it.",
        "<tool_call> is the tag that Hermes uses.",
        "I'll explain. Qwen opens with <function=NAME> and then lists the values.",
        f"It is `{ONE_LINE}`",
        f"Let me explain: ``{ONE_LINE}`` does it.",
        '{"name": "Ada", "arguments": {"age": 3}}',
        '{"name": "save", "description": "Saves."}',
        "[save(file) docs](https://example.com)",
        "Reasoning ends at </think> in most templates.",
        "It ends with `</think>`.\n```\n</think>\n```",
        "Write:\n<think>\nHm\n</think>\nand so on.",
        "call",
        "Hello.<|im_end|>",
    ],
)
def test_ordinary_text_is_left_alone(text):
    reply = filtered(text)
    assert (reply.text, reply.reasoning, reply.finish, calls(reply)) == (text, "", "stop", [])


def test_ordinary_pieces_pass_at_once():
    pieces, seen = ["Use ", "a < b", " or [x].", "\n", "The <tool_call> tag ", "is {one}.\n", "- and\n"], []
    reply_filter = ReplyFilter(Request(system="", messages=(), tools=TOOLS), seen.append)
    for number, piece in enumerate(pieces, 1):
        reply_filter.emit(ev.TextDelta(text=piece))
        assert [event.text for event in seen] == pieces[:number]


@pytest.mark.parametrize(
    "lead",
    [
        "",
        "count\n",
        "call ",
        "Now the tests:\n",
        "It looks like a bug.\n\n",
        "I'll see what it contains ",
        "我来读取文件。",
    ],
)
def test_a_call_runs_after_ordinary_words(lead):
    assert calls(filtered(lead + CALL)) == [("save", {"path": "a"})]


@pytest.mark.parametrize(
    "text",
    [
        f"{CALL}<|endoftext|>",
        CALL.replace("\n", "\r\n"),
        CALL.removeprefix("<tool_call>"),
        '<tool_call>save\n{"path": "a"}</tool_call>',
        '<function=save={"path": "a"}></function>',
        '<tool_call>{"arguments": "{\\"path\\": \\"a\\"}", "name": "save"}</tool_call>',
        'analysisWe need to save.assistantcommentary to=functions.save json{"path": "a"}',
    ],
)
def test_a_call_that_strays_from_its_format_is_read_if_it_has_one_meaning(text):
    assert calls(filtered(text, withdraws=True)) == [("save", {"path": "a"})]


def test_calls_with_words_between_them_all_run():
    reply = filtered(f"Let me save one.\n{CALL}Now I'll save another.\n{written('qwen', 'save', path='b')}")
    assert reply.text == "Let me save one.\nNow I'll save another."
    assert calls(reply) == [("save", {"path": "a"}), ("save", {"path": "b"})]


@pytest.mark.parametrize(
    "text",
    [
        f"Let me show you an example:\n{CALL}",
        f"Here is an example.\n{CALL}",
        f"{CALL}\nIt is saved.",
        f"The file is needed.\n{CALL}\nDone.",
        f"To save a file, Qwen uses:\n{CALL}",
        f"Reading the template:\n{CALL}",
        f"{CALL}\n{CALL[:-45]}",
        "Saving.\n<tool_c",
        "Saving.\n</tool_call>",
        "<tool_call>\nsave the file a\n</tool_call>",
        '<tool_call>{"name": "save", "path": "a"}</tool_call>',
        "<function=save><parameter=path>a<parameter=text>b</parameter></function>",
        "<function=save><parameter=path>a</parameter><parameter=path>b</parameter></function>",
        "<|python_start|>[save(path=open('a').read())]<|python_end|>",
        '<tool_call>{"name": "save", "arguments": ' + "[" * 5000,
    ],
    ids=lambda text: text[:50],
)
def test_a_call_in_doubt_is_lost(text):
    reply = filtered(text, piece=5)
    assert (reply.finish, calls(reply)) == ("lost", [])
    assert "<" not in reply.text


@pytest.mark.parametrize("family", ["qwen", "glm 4.7", "deepseek v4", "minimax m3", "claude", "hermes", "kimi k3"])
def test_a_value_may_hold_a_call(family):
    arguments = {"text": f"Example:\n{written(family, 'save', text='inner')}\nThe end."}
    assert calls(filtered(written(family, "save", **arguments))) == [("save", arguments)]


@pytest.mark.parametrize("family", ["llama 3 without its tokens", "llama 4"])
def test_a_call_with_no_markup_needs_a_name_that_the_run_knows(family):
    assert calls(filtered(written(family, "Read", file_path="a"))) == [("Read", {"file_path": "a"})]
    assert not calls(filtered(written(family, "get_weather", city="a")))


def test_only_mimo_keeps_the_line_breaks_round_a_value():
    text = "<tool_call><function=save><parameter=text>\na\n</parameter></function></tool_call>"
    assert [calls(filtered(text, model=model))[0][1]["text"] for model in ("MiMo-V2.5", "qwen")] == ["\na\n", "a"]


def test_a_call_in_the_middle_of_the_reasoning_was_only_considered():
    reply = filtered(reasoning=f"Let me save it.\n{CALL}\nNo, that is too early.")
    assert (reply.reasoning, calls(reply)) == ("Let me save it.\nNo, that is too early.", [])
    assert not calls(filtered(reasoning=f"Let me save it.\n{CALL}", finish="length"))


@pytest.mark.parametrize(
    "text",
    [
        "Hm.\n</think>\n\nHello.",
        "Hm.</think>Hello.",
        " [THINK]Hm.[/THINK] Hello.",
        f"Hm.\n{CALL}\n</think>\nHello.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Hello.<|return|>",
        "<|channel>thought\nHm.<channel|>Hello.",
        "[THINK]Hm.[/THINK]Hello.",
    ],
)
def test_reasoning_in_the_text_is_not_the_answer(text):
    for piece in (1, 4, 1000):
        reply = filtered(text, piece=piece, withdraws=True)
        assert (reply.reasoning, reply.text, calls(reply)) == ("Hm.", "Hello.", [])


def test_after_marked_reasoning_a_later_think_tag_takes_nothing_from_the_answer():
    assert filtered("</think>\nHello.", "Hm.").text == "Hello."
    assert filtered("One.\n</think>\nTwo.", "Hm.").text == "One.\n</think>\nTwo."


@pytest.mark.parametrize(
    "text",
    [
        "I need to check the file again. " * 200,
        "我需要再检查一下这个文件。" * 500,
        "Start.\n" + "Wait, the test fails.\n\nActually, let me reconsider: is `x` set?\n\n" * 100 + "The end.",
        "".join(f"Part {word} of a long thought comes round again and again. " for word in "abcdefghijklmnopqrstuvwxyz")
        * 7,
        "!" * 6000,
        "| a | b |\n" * 10_100,
        f"{CALL}\n" * 100,
    ],
    ids=lambda text: text[:20],
)
def test_a_loop_is_cut(text):
    for piece in (9, len(text)):
        for channel in ("text", "reasoning"):
            with pytest.raises(Looping):
                filtered(**{channel: text}, piece=piece)


@pytest.mark.parametrize(
    "text",
    [
        "| name | yes | no |\n" * 1000,
        "alice,admin,active\n" * 1000,
        "0, " * 10_000,
        '{"id": 1, "ok": true},\n' * 1000,
        "assert check(value) == 1\n" * 1000,
        "```\n" + "The same line of a fixture.\n" * 1000 + "```",
        "".join(f"{number}. This item is like the others.\n" for number in range(1000)),
        "I will not talk in class.\n" * 100,
        written("qwen", "save", text="The same line of a fixture.\n" * 1000),
    ],
    ids=lambda text: text[:20],
)
def test_tables_data_and_code_may_repeat(text):
    reply = filtered(text, piece=40)
    assert reply.text == text or len(calls(reply)[0][1]["text"]) == 28_000


@pytest.mark.parametrize("asked", ["Show me an example of a tool call, and nothing else.", "给我一个工具调用的例子"])
async def test_a_bare_example_that_was_asked_for_does_not_run_unless_it_is_made_again(
    make_agent, server, project, asked
):
    bare = written("qwen", "write_file", path="a", content="b")
    server.script(bare, f"```\n{bare}\n```", bare, bare, "Done.")
    agent = await make_agent(answers="yes")
    assert "write_file" in (await agent.send(asked)).answer
    assert not (project / "a").exists()
    await agent.send("Write a with a tool call in the usual format.")
    assert (project / "a").exists()
