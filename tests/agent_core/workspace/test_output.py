import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.text.decoding import OutputDecoder
from jace.agent_core.workspace.output import Excerpt, Output


def decoded(*reads, **options):
    decoder = OutputDecoder(**{"code_page": ""} | options)
    return "".join(map(decoder.decode, reads)) + decoder.decode(b"", final=True)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"\x1b[?1049hX", "X"),
        (b"\x1b]0;title\x07\x1b[31mred\x1b[0m\r\nnext", "red\nnext"),
        ("你好, é 🙂\n".encode(), "你好, é 🙂\n"),
        ("找不到文件\n".encode("gbk"), "找不到文件\n"),
        ("中文\n".encode() + "错误\n".encode("gbk"), "中文\n错误\n"),
        (b"a.txt\0b.txt\0", "a.txt\nb.txt\n"),
    ],
)
def test_bytes_become_clean_text_wherever_a_read_splits_them(data, text):
    assert {decoded(data[:cut], data[cut:]) for cut in range(len(data) + 1)} == {text}


def test_binary_output_is_described_by_its_size():
    noise = random.Random(1).randbytes(4096)
    assert decoded(b"before\n", noise, b"after\n") == "before\n[4,096 bytes of binary output]\nafter\n"


@pytest.mark.parametrize(("page", "text"), [("cp936", "拒绝访问。"), ("cp866", "Отказано"), ("cp850", "Größe")])
def test_a_known_code_page_is_used_for_what_is_not_utf8(page, text):
    assert decoded(f"{text}\r\n".encode(page), "好\r\n".encode(), code_page=page) == f"{text}\n好\n"


@given(st.lists(st.binary(max_size=40), max_size=6))
def test_no_bytes_reach_the_screen_as_controls(reads):
    assert not [c for c in decoded(*reads) if (c < " " and c not in "\n\t") or "\x7f" <= c <= "\x9f"]


@given(st.lists(st.text("ab中🙂\n", max_size=40), max_size=8))
def test_an_excerpt_counts_exactly_what_it_leaves_out(pieces):
    excerpt, whole = Excerpt(60), "".join(pieces)
    for piece in pieces:
        excerpt.add(piece.encode())
    if len(whole.encode()) <= 60:
        assert excerpt.text() == whole
        return
    head, _, rest = excerpt.text().partition("\n[")
    note, _, tail = rest.partition("]\n")
    assert whole.startswith(head)
    assert whole.endswith(tail)
    line_end = len(whole.encode()) - len((head + tail).encode()) - int(note.split()[0])
    assert line_end == 0 or (line_end == 1 and whole[len(head)] == "\n")


def test_one_endless_line_takes_no_more_memory(tmp_path):
    output, read = Output(tmp_path / "log", 30_000, 100_000), b"x" * 65_536
    tracemalloc.start()
    for _ in range(300):
        output.feed(read)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000
    assert f"[{300 * 65_536 - 30_000:,} bytes left out" in output.take_unread().text()


def test_a_log_that_cannot_be_written_costs_no_output(tmp_path):
    output = Output(tmp_path / "missing" / "log", 1000, 1000)
    output.feed(b"kept\n")
    assert (output.take_unread().text(), output.log_complete) == ("kept\n", False)
