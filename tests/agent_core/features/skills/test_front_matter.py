from pathlib import Path

import pytest

from jace.agent_core.context.front_matter import parse
from jace.agent_core.errors import SettingsError


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("description: Use when: C# fails #1", "Use when: C# fails #1"),
        ("description：全角冒号", "全角冒号"),
        ('description: "Quoted: yes"', "Quoted: yes"),
        ('description: "PDF" files: all', '"PDF" files: all'),
        ("description: >\n  Two\n\n  lines: here", "Two lines: here"),
        ("description: Goes\n\ton: here", "Goes on: here"),
        ("description:\n  Below: it\n  is", "Below: it is"),
        ("version: 1.10 # newest", "1.10"),
        ("tags: [a, b]", "a, b"),
        ("tags:\n- a\n- b", "a, b"),
        ("metadata:\n  author: me", "author: me"),
        ("argument-hint: [a] [b]", "[a] [b]"),
    ],
)
def test_values_are_read_as_they_were_meant(written, value):
    document = parse(f"\n---\n# note\n{written}\n--- \nBody\n---\nMore", Path("x.md"))
    assert (list(document.fields.values()), document.body) == ([value], "Body\n---\nMore")


@pytest.mark.parametrize(
    ("text", "line"),
    [("---\nname: a\n", 1), ("---\nname: a\ntags: [a, b\n---", 3), ("---\nname: a\n\njust words\n---", 4)],
)
def test_what_is_really_broken_is_named_with_its_line(text, line):
    with pytest.raises(SettingsError, match=f"x.md, line {line}:"):
        parse(text, Path("x.md"))
