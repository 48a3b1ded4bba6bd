"""Properties of an edit, from the bytes before to the bytes after."""

import codecs
import stat
import tempfile
from pathlib import Path

from hypothesis import assume, example, given
from hypothesis import strategies as st

from jace.agent_core.errors import ToolError
from jace.agent_core.workspace import files
from jace.agent_core.workspace.diffs import changes
from jace.agent_core.workspace.edits import edit, overwrite
from jace.agent_core.workspace.encoding import decode

ENCODINGS = [
    (b"", "utf-8", "中é’😀\u2028"),
    (codecs.BOM_UTF8, "utf-8", "中é"),
    (codecs.BOM_UTF16_LE, "utf-16-le", "中😀\u0a0d"),
    (codecs.BOM_UTF16_BE, "utf-16-be", "中😀"),
    (codecs.BOM_UTF32_LE, "utf-32-le", "中😀"),
    (b"", "gbk", "中文們"),
    (b"", "big5", "中文功"),
    (b"", "shift_jis", "日本表"),
    (b"", "cp1251", "Жук"),
    (b"", "latin-1", "éü\x85"),
]
ENDS = st.sampled_from(["\n", "\r\n"])
INDENTS = st.sampled_from(["", " ", "\t", "    "])


def edited(data, old, new, replace_all=False):
    text, encoding = decode(data, "f")
    return encoding.encode(edit(text, old, new, replace_all, "f").text, "f")


@given(st.data(), st.sampled_from(ENCODINGS))
def test_only_the_named_bytes_change_in_any_encoding(data, encoding):
    bom, name, letters = encoding
    around = st.lists(st.sampled_from([*letters, *"ab \t'\x0c\r\n", "\r\n"]), max_size=60).map("".join)
    head, tail = data.draw(around), data.draw(around)
    before, after = (bom + f"{head} {word} {tail}".encode(name) for word in ("OLD", "NEWER"))
    assert edited(before, "OLD", "NEWER") == after


@given(st.binary(max_size=40), st.binary(max_size=40))
def test_any_bytes_are_kept_or_the_edit_is_refused(head, tail):
    assume(b"OLD" not in head + tail)
    try:
        after = edited(head + b"\nOLD\n" + tail, "OLD", "NEW")
    except ToolError as error:
        assert any(reason in str(error) for reason in ("binary", "damaged", "not found"))
    else:
        assert after == head + b"\nNEW\n" + tail


@given(st.text("ab \t\n'", max_size=30), st.text("ab \t\n'", max_size=6), st.text("ab \t\n'", max_size=12), ENDS)
def test_an_exact_edit_is_plain_replacement_in_the_files_line_ends(around, old, new, end):
    text = f"{around}{old}|\n"
    assume(old and old != new)
    expected = text.replace(old, new).replace("\n", end)
    assert edited(text.replace("\n", end).encode(), old, new, replace_all=True) == expected.encode()


@given(st.lists(st.tuples(INDENTS, st.sampled_from(["'", "’", "“", ""]), ENDS), min_size=1, max_size=8), st.data())
def test_lines_and_quotes_that_an_edit_only_quotes_keep_their_bytes(rows, data):
    text = "".join(f"{indent}{quote}w{n}{quote} end{end}" for n, (indent, quote, end) in enumerate(rows))
    old = text.replace("\r", "").replace("’", "'").replace("“", '"')
    word = f"w{data.draw(st.integers(0, len(rows) - 1))}"
    assert edited(text.encode(), old, old.replace(word, "new")) == text.replace(word, "new").encode()


@given(st.lists(st.integers(0, 3), min_size=2, max_size=6), st.permutations(["\t", "  ", "    "]), ENDS, st.data())
def test_new_lines_take_the_files_indentation(depths, units, end, data):
    assume(len(set(depths)) > 1 and depths[0])
    lines = [(depth, f"line{n}") for n, depth in enumerate(depths)]
    at = data.draw(st.integers(1, len(lines)))
    grown = [*lines[:at], (lines[at - 1][0] + 1, "added"), *lines[at:]]

    def spelled(rows, unit, ending="\n"):
        return "".join(unit * depth + word + ending for depth, word in rows)

    assume(spelled(lines, units[1]) not in spelled(lines, units[0]))
    after = edited(spelled(lines, units[0], end).encode(), spelled(lines, units[1]), spelled(grown, units[1]))
    assert after.decode() == spelled(grown, units[0], end)


@given(st.lists(st.sampled_from([*"ab \r\n", "\r\n"])).map("".join), st.text("ab \n"))
@example("a\r\r\nb\r\n", "a\nb\n")
def test_an_overwrite_holds_exactly_the_new_text_line_ends_aside(old, new):
    assert overwrite(old, new).replace("\r\n", "\n") == new


@given(st.lists(st.sampled_from("abcdef")), st.lists(st.sampled_from("abcdef")))
def test_a_diff_turns_the_old_into_the_new(old, new):
    patched = list(old)
    for a, b, c, d in reversed(changes(old, new)):
        patched[a:b] = new[c:d]
    assert patched == new


@given(st.binary(), st.binary(), st.integers(0, 0o777), st.booleans())
def test_a_write_keeps_the_mode_and_leaves_other_hard_links_alone(before, after, mode, linked):
    with tempfile.TemporaryDirectory() as folder:
        path, twin = Path(folder, "f"), Path(folder, "twin")
        path.write_bytes(before)
        path.chmod(mode | 0o600)
        if linked:
            twin.hardlink_to(path)
        with path.open("rb") as reader:
            files.replace(path, before, after)
            assert reader.read() == before, "a reader sees one whole version"
        assert stat.S_IMODE(path.stat().st_mode) == mode | 0o600
        assert [each.read_bytes() for each in sorted(Path(folder).iterdir())] == [after, before][: 1 + linked]
