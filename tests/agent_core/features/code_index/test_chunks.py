import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.features.code_index.syntax import chunks, parse

SAMPLES = {
    "a.py": (
        "import os\n\nclass Cart:\n    size = 1\n\n    # Why.\n    @cached\n    def total(self):\n"
        "        def inner():\n            pass\n",
        [("", 1, 1), ("Cart", 3, 4), ("Cart.total", 6, 10)],
    ),
    "A.java": (
        "class Cart {\n  /** Why. */\n  @Override\n  int total() {\n    return 1;\n  }\n}\n",
        [("Cart", 1, 1), ("Cart.total", 2, 6)],
    ),
    "a.js": (
        "// Why.\nexport const total = () => 1;\nCart.prototype.add = function () {};\nclass Shop {\n  open() {}\n}\n",
        [("total", 1, 2), ("Cart.add", 3, 3), ("Shop", 4, 4), ("Shop.open", 5, 5)],
    ),
    "a.ts": (
        "interface Item { id: number }\nexport class Cart<T> {\n  total = (): number => 1;\n}\n",
        [("Item", 1, 1), ("Cart", 2, 2), ("Cart.total", 3, 3)],
    ),
    "a.tsx": ("function Cart() {\n  return <p>hi</p>;\n}\n", [("Cart", 1, 3)]),
    "a.go": (
        "package a\n// Why.\ntype Cart struct{}\nfunc (c *Cart) Total() int {\n\treturn 1\n}\n",
        [("", 1, 1), ("Cart", 2, 3), ("Cart.Total", 4, 6)],
    ),
    "a.rs": (
        "#[derive(Debug)]\nstruct Cart<T>(T);\nimpl<T> Cart<T> {\n    /// Why.\n    fn total() {}\n}\n",
        [("Cart", 1, 2), ("Cart", 3, 3), ("Cart.total", 4, 5)],
    ),
    "a.c": (
        "typedef struct {\n  int n;\n} cart;\nstatic char *total(void) {\n  return 0;\n}\n",
        [("cart", 1, 3), ("total", 4, 6)],
    ),
    "a.cpp": (
        "namespace shop {\ntemplate <class T>\nint &Cart<T>::total() { return n; }\n}\n",
        [("shop", 1, 1), ("shop.Cart.total", 2, 3)],
    ),
    "a.md": (
        "Intro\n\n# 安装\n```\n# no heading\n```\n\nUsage\n-----\nRun it.\n",
        [("", 1, 1), ("安装", 3, 6), ("Usage", 8, 10)],
    ),
    "a.sql": ("select 1;\n" * 70, [("", 1, 60), ("", 61, 70)]),
}


def cut(path, text, most_lines=60):
    return list(chunks(path, text.removesuffix("\n").split("\n"), parse(path, text), most_lines))


@pytest.mark.parametrize("path", SAMPLES)
def test_chunks_follow_definitions_headings_or_lines(path):
    text, expected = SAMPLES[path]
    assert [(chunk.symbol, chunk.start_line, chunk.end_line) for chunk in cut(path, text)] == expected


LINES = [line for text, _ in SAMPLES.values() for line in dict.fromkeys(text.split("\n"))]


@given(st.sampled_from(list(SAMPLES)), st.lists(st.sampled_from(LINES), max_size=30))
def test_every_line_with_a_word_is_in_exactly_one_short_chunk(path, lines):
    found = cut(path, "\n".join(lines), 5)
    covered = [line for chunk in found for line in range(chunk.start_line, chunk.end_line + 1)]
    assert covered == sorted(set(covered))
    assert {number for number, line in enumerate(lines, 1) if re.search(r"\w", line)} <= set(covered)
    assert all(chunk.end_line - chunk.start_line < 5 for chunk in found)
