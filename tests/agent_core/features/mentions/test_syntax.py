"""What counts as a mention, and how a path is written as one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.text.mentions import find_mentions, written


def found(text):
    return [(mention.kind, mention.target) for mention in find_mentions(text)]


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("see @a.py and @src/b.py", ["a.py", "src/b.py"]),
        ("看看@a.py，还有@文档/说明.md。", ["a.py", "文档/说明.md"]),
        ("比较@a.py和@b.py", ["a.py和", "b.py"]),
        ('@"my notes.md" @<other notes.md>:3-4 @“第 一.md”', ["my notes.md", "other notes.md:3-4", "第 一.md"]),
        ("@node_modules/@types/x.ts @logo@2x.svg", ["node_modules/@types/x.ts", "logo@2x.svg"]),
        ("mail bob@example.com or git@github.com:a/b.git, see https://x.org/@bob", []),
        ("@wraps(g)\n@cache\n@property\ndef f(): ...", []),
        ("`@a.py` \\@a.py\n```\n@a.py\n```\n@b.py", ["b.py"]),
        ("@@ -1 +1 @@ and @ alone", []),
    ],
)
def test_paths_are_found_and_other_uses_of_the_sign_are_not(text, targets):
    assert found(text) == [("path", target) for target in targets]


def test_images_the_clipboard_and_resources_are_told_from_paths():
    assert found("@image:a.png @image:<b c.png> @clipboard @docs:file:///a @clipboard.py") == [
        ("image", "a.png"),
        ("image", "b c.png"),
        ("clipboard", "clipboard"),
        ("resource", "docs:file:///a"),
        ("path", "clipboard.py"),
    ]


@given(st.text("ab .中（，@(/-'", min_size=1, max_size=12))
def test_any_name_can_be_written_as_a_mention(name):
    assert found(f"see {written(name)} now") == [("path", name)]
