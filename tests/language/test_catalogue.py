"""Finds text for people that is not marked for translation, or that has no good translation."""

import ast
import json
import re
import runpy
from pathlib import Path
from string import Formatter
from types import SimpleNamespace

import pytest

tool = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "catalogue.py")))

SHOWN = {"Notice", "Report", "said", "Confirm", "Choice", "Option", "Form", "Finding", "notify", "picked", "ToolResult"}
SHOWN |= {"print", "say", "add_argument"}
"""Calls whose text only a person reads."""
ALL_SHOWN = ("widgets/", "app/tui/", "app/console/", "app/subcommands/", "app/flags.py", "agent_core/settings/flags.py")
"""Code that writes for nobody else."""
NOT_SHOWN = {"compile", "search", "match", "fullmatch", "sub", "exception", "debug", "query_one"}
NOT_SHOWN |= {"add", "ToolSchema", "Request", "Attachment", "error", "critical", "work"}
PROSE = re.compile(r"(?<![\w$/.-])[A-Za-z]{2,}[,.:]? [A-Za-z]{2,}\b")
NAMES = re.compile(r"`[^`]*`|\b(?:jace|git) \w+|\b(?:bold|dim|italic|underline|reverse|on)\b")
"""Commands and styles."""
AS_IT_IS = ("escape enter", "enter, esc", "@@ ", "Ollama, llama.cpp", "they gave no valid answer", "Cannot run ")
"""The starts of keys, names, a sample of code, words for the model, and those of a program that cannot translate."""


@pytest.fixture(scope="module")
def trees():
    return tool.sources()


def unmarked(node, marks, sinks, shown):
    """The English prose below a node that a person would read as it is."""
    if isinstance(node, ast.Assert) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        return
    if isinstance(node, ast.Assign) and tool.name_of(node.targets[0]).endswith("CSS"):
        return
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        if (name := tool.name_of(node.func)) in NOT_SHOWN:
            return
        shown = shown or name in sinks
        if name in marks:
            given = dict(enumerate(node.args)) | {keyword.arg: keyword.value for keyword in node.keywords}
            texts = [given[at] for at in marks[name] if at in given]
            children = [text for text in texts if not list(tool.literals(text))]
            children += [each for each in given.values() if each not in texts and name not in ("Command", "Binding")]
            shown = True
    elif shown and isinstance(node, ast.Constant) and PROSE.search(NAMES.sub("|", str(node.value))):
        yield node
    for child in children:
        yield from unmarked(child, marks, sinks, shown)


def test_all_text_for_people_is_marked(trees):
    errors = tool.error_names([node for tree in trees.values() for node in ast.walk(tree)])
    marks = tool.MARKS | dict.fromkeys(errors, (0,)) | {"plural": (0, 1), "tr_as": (0, 1)}
    elsewhere = tool.marked_texts(trees)
    found = [
        f"{name}:{node.lineno}: {node.value!r:.80}"
        for file, tree in trees.items()
        for name in [file.relative_to(tool.ROOT).as_posix()]
        for node in unmarked(tree, marks, SHOWN, name.startswith(ALL_SHOWN))
        if node.value not in elsewhere and not node.value.startswith(AS_IT_IS)
    ]
    assert not found, "Put these in tr():\n" + "\n".join(found)


def test_the_catalogue_has_the_marked_texts_and_is_compiled(trees):
    catalogue = tool.stored()
    assert {message.id for message in catalogue if message.id} == tool.marked_texts(trees), "Run scripts/translations"
    assert tool.MO.read_bytes() == tool.compiled(catalogue), "Run scripts/translations"
    assert (tool.PAGE / "zh.json").read_text(encoding="utf-8") == tool.for_page(catalogue), "Run scripts/translations"


def test_the_page_has_the_verb_of_every_call(trees):
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    verbs = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "verb"]
    verbs += [node.value for node in nodes if isinstance(node, ast.Assign) and tool.name_of(node.targets[0]) == "verb"]
    marked = [verb.args[0] for verb in verbs if isinstance(verb, ast.Call) and tool.name_of(verb.func) == "marked"]
    words = {text for verb in (*verbs, *marked) for text in tool.literals(verb) if text[0].isupper()} | {
        "Before this turn:"
    }
    missing = words - json.loads(tool.for_page(tool.stored())).keys()
    assert "Sub-agent" in words and not missing


def fields(text):
    return set(re.findall(r"\{\w+(?:![rs])?(?::[^{}]*)?\}", text))


def test_every_text_has_a_chinese_translation_with_the_same_values_and_commands():
    wrong = []
    for message in (message for message in tool.stored() if message.id):
        english, chinese = (each if isinstance(each, str) else each[-1] for each in (message.id, message.string))
        typed = re.findall(r"(?<![\w/}])(?:--[a-z][\w-]+|/[a-z]+\b)", english)
        is_chinese = re.search("[\u3000-\u9fff\uff01-\uff5e]", chinese) or not PROSE.search(NAMES.sub("|", english))
        if not (chinese and is_chinese and fields(chinese) == fields(english) and all(w in chinese for w in typed)):
            wrong.append(f"{english!r}: {chinese!r}")
        elif fields(english):
            list(Formatter().parse(chinese))
    assert not wrong, "\n".join(wrong)
