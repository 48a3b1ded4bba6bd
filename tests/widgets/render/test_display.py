import re

import pytest
from rich.segment import Segment

from jace.agent_core.events.display import Display
from jace.themes.palette import PALETTES
from jace.widgets.render.display import display_lines
from jace.widgets.render.excerpt import excerpt, settled
from jace.widgets.render.lines import fold_at_words, text_of, width_of

DARK = PALETTES["dark"]


def diff(body, width=40):
    return list(display_lines(Display(verb="Edit", kind="diff", body=body, path="a.py"), width, DARK))


def test_a_diff_of_several_files_has_a_heading_for_each():
    lines = diff("Edit a.py  +1 −0\n@@ -0,0 +4 @@\n+Edit x  +1 −0\nCreate b  +1 −0\n@@ -0,0 +1 @@\n+b")
    expected = ["Edit a.py  +1 −0", " 4 + Edit x  +1 −0", "", "Create b  +1 −0", " 1 + b"]
    assert [text_of(line).rstrip() for line in lines] == expected


def test_a_diff_numbers_the_lines_of_each_hunk():
    lines = diff("@@ -9,2 +9,2 @@\n keep\n--- old\n+++ new\n@@ -40 +41 @@\n+last\n\\ No newline at end of file\n")
    assert [text_of(line).rstrip() for line in lines] == [
        "  9   keep",
        " 10 - -- old",
        " 10 + ++ new",
        "      ⋮",
        " 41 + last",
        "      \\ No newline at end of file",
    ]


def test_a_diff_marks_only_the_changed_words_and_keeps_syntax_colour():
    old, _, new = diff("@@ -1 +1,2 @@\n-return price * 2\n+log()\n+return cost * 2\n")
    assert [part.text for part in old if part.style.bgcolor.name == DARK.removed_word] == ["price"]
    assert [part.text for part in new if part.style.bgcolor.name == DARK.added_word] == ["cost"]
    assert next(part for part in new if "return" in part.text).style.color.name == DARK.keyword


def test_a_command_to_approve_is_whole_with_its_control_characters_spelled_out():
    command = "echo " + "长" * 40 + "\x1b[2K\r; \u202eok"
    lines = display_lines(Display(verb="Run", subject=command, kind="command"), 30, DARK)
    assert max(map(width_of, lines)) <= 30
    assert "".join(text_of(line)[2:] for line in lines) == "echo " + "长" * 40 + "\\x1b[2K\\r; \\u202eok"


def test_a_long_diff_line_wraps_and_loses_nothing():
    lines = diff("@@ -0,0 +1 @@\n+" + "z" * 5000)
    assert {width_of(line) for line in lines} == {40}
    assert "".join(map(text_of, lines)).count("z") == 5000


def test_an_excerpt_of_one_huge_line_is_capped_and_counts_the_rest():
    lines, _, left_out = excerpt("x" * 100_000, "text", "", 50, DARK, 10)
    assert (len(lines), left_out) == (10, 1990)


def test_a_progress_bar_shows_its_last_state():
    assert settled("10%\r50%\r100%\r\ndone\r\n") == "100%\ndone\n"


def test_an_excerpt_from_the_middle_of_a_diff_keeps_its_line_numbers():
    body = "@@ -1,0 +7,200 @@\n" + "".join(f"+line {number}\n" for number in range(7, 207))
    lines = excerpt(body, "diff", "", 50, DARK, 10, around=body.index("line 150")).lines
    assert " 150 + line 150" in [text_of(line).rstrip() for line in lines]


def test_changed_words_are_underlined_without_colour(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    _, new = diff("@@ -1 +1 @@\n-return price * 2\n+return cost * 2\n")
    assert [part.text for part in new if part.style.underline] == ["cost"]


def test_each_line_of_a_long_diff_is_at_its_place_whichever_is_read_first():
    code = [line for n in range(400) for line in (f"def f{n}():", f'    """价格 {"x" * (n % 50)}', "", '    """', "")]
    body = "@@ -0,0 +1,2000 @@\n" + "".join(f"+{line}\n" for line in code)
    shown = Display(verb="Write", kind="diff", body=body, path="a.py")
    lines, in_order = display_lines(shown, 40, DARK), list(display_lines(shown, 40, DARK))
    assert [lines[y] for y in reversed(range(len(lines)))] == in_order[::-1]
    keywords = {part.style for line in in_order for part in line if part.text.strip() == "def"}
    assert len(keywords) == 1 and sum(part.text.strip() == "def" for line in in_order for part in line) == 400


@pytest.mark.parametrize("width", range(16, 40))
def test_a_diff_wraps_between_words_and_keeps_every_character(width):
    text = "    return total(price, count)  # with the tax of the shop"
    rows = [text_of(row) for row in fold_at_words([Segment(text)], width)]
    assert "".join(rows) == text and max(map(len, rows)) <= width
    assert [word for row in rows for word in re.findall(r"\w+", row)] == re.findall(r"\w+", text)
