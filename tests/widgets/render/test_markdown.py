import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jace.agent_core.text import printable
from jace.themes.palette import PALETTES
from jace.widgets.render.lines import text_of, width_of
from jace.widgets.render.markdown import MarkdownStream, markdown_lines

DARK = PALETTES["dark"]
PIECES = ["word ", "中文，", "\n", "\n\n", "- ", "  - ", "1. ", "2", "> ", "# ", "```py\n", "```\n", "**", "`", "---\n"]
PIECES += ["|a|b|\n|-|-|\n", "|c|中|\n", "\t", "    ", "\x1b[2J", "\r\n", "&#x202e;", "👩‍💻", "x" * 50, "line\n" * 90]
documents = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def shown(text, width=60):
    return [text_of(line).rstrip() for line in markdown_lines(text, width, DARK)]


def style_of(word, text):
    return next(part.style for line in markdown_lines(text, 60, DARK) for part in line if part.text.strip() == word)


@pytest.mark.parametrize(
    "text", ["List<String> and <div>x</div>", "[/x] [a=1,b=2] [b", "see __init__.py", "[1]: https://example.com"]
)
def test_text_that_looks_like_markup_stays_visible(text):
    assert shown(text) == [text]


def test_a_link_shows_its_address_once():
    assert shown("[docs](https://a.test/中文) <https://b.test>") == ["docs (https://a.test/中文) https://b.test"]


def test_emphasis_works_next_to_chinese_punctuation():
    assert shown("**注意：**不要") == ["注意：不要"]
    assert style_of("注意：", "**注意：**不要").bold
    assert shown("用*“斜体”*和~~删除。~~好，***重要：***看，*这*个") == ["用“斜体”和删除。好，重要：看，这个"]


def test_nested_lists_wrap_under_their_text():
    assert shown("9. one two three four five\n10. b\n    - inner", 20) == [
        " 9. one two three",
        "    four five",
        "10. b",
        "    ◦ inner",
    ]


def test_chinese_wraps_by_cells_and_no_line_starts_with_punctuation():
    assert shown("一二三四五，六七八九十。", 10) == ["一二三四", "五，六七八", "九十。"]


def test_a_fence_is_highlighted_and_an_unknown_language_is_plain():
    assert style_of("def", "```python\ndef f(): pass\n```").color.name == DARK.keyword
    assert shown("```nonsense\n  a **b**\n```") == ["   a **b**"]


def test_a_table_wraps_its_widest_column_to_fit():
    assert shown("|名字|n|note|\n|-|-:|-|\n|猫|10|one two three four|", 22) == [
        "名字   n  note",
        "────  ──  ────────────",
        "猫    10  one two",
        "          three four",
    ]


def test_a_table_with_no_room_for_columns_becomes_records():
    assert shown("|first|second|third|\n|-|-|-|\n|alphabet|betamax|gammaray|", 20) == [
        "first: alphabet",
        "second: betamax",
        "third: gammaray",
    ]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(documents, st.integers(20, 70))
def test_every_line_fits_and_holds_no_control_character(text, width):
    for line in markdown_lines(text, width, DARK):
        assert width_of(line) <= width
        assert text_of(line) == printable(text_of(line))
        assert not {"\n", "\t"} & set(text_of(line))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(documents, st.integers(3, 40))
def test_a_streamed_answer_ends_as_if_it_had_come_whole(text, stride):
    stream = MarkdownStream(40, DARK)
    for end in range(0, len(text), stride + len(text) // 30):
        stream.lines(text[:end])
    assert stream.lines(text, final=True) == markdown_lines(text, 40, DARK)


@pytest.mark.parametrize(
    ("opening", "piece"),
    [
        ("", "word{} "),
        ("", "中文{}"),
        ("", "- item {}\n"),
        ("```py\n", "x = {}\n"),
        ("", "> quote {}\n"),
        ("", "{}\n\n"),
    ],
)
def test_the_start_of_a_long_unfinished_block_is_not_drawn_again(opening, piece):
    text = opening + "".join(piece.format(number) for number in range(600))
    stream = MarkdownStream(40, DARK)
    for end in range(0, len(text), 300):
        before = stream.lines(text[:end])
    after = stream.lines(text)
    assert after[10] is before[10]
    assert "".join(map(text_of, after)).replace(" ", "") == "".join(shown(text, 40)).replace(" ", "")
