"""What terminals really send: input methods, pastes and an editor, through a pseudo-terminal."""

import os

import pytest

from jace.widgets.textual_fixes import KeyParser
from support.terminal import ENTER, Terminal, installed

PHRASE = "输入法一次提交的很长的一句话" * 2
LINES = [f"第 {number} 行\tof the log" for number in range(5000)]


def committed(key, text):
    return f"\x1b[{key};;{':'.join(str(ord(character)) for character in text)}u"


def caret_follows(terminal, text):
    cursor = terminal.screen.cursor
    row = terminal.screen.buffer[cursor.y]
    return "".join(row[column].data for column in range(cursor.x)).endswith(text)


@pytest.mark.parametrize("variables", [{}, {"TERM_PROGRAM": "iTerm.app"}])
def test_chinese_arrives_whole_with_the_terminals_cursor_at_the_caret(server, project, variables):
    with Terminal([installed("jace-tui")], project, env=os.environ | variables) as terminal:
        terminal.wait_for_session()
        terminal.send(committed(49, "你好") + committed(32, "有很大差别"))
        terminal.wait_until(lambda: caret_follows(terminal, "你好有很大差别"))
        terminal.send("\x1b[13;2u" + committed(13, PHRASE))
        terminal.wait_until(lambda: caret_follows(terminal, f"│ {PHRASE}"))
        assert (b"\x1b[>1u" in terminal.output) != bool(variables)
    assert not server.requests


def test_a_long_paste_is_one_fold_whether_or_not_the_terminal_marks_it(server, project):
    server.script("Both arrived.")
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.wait_for_session()
        terminal.paste("\r\n".join(LINES) + "\r\n")
        terminal.wait_for("[Paste 1: 5,000 lines]")
        terminal.send("\r\n".join(reversed(LINES)) + "\r\n")
        terminal.wait_for("[Paste 1: 5,000 lines][Paste 2: 5,000 lines]")
        assert not server.requests
        terminal.send(ENTER)
        terminal.wait_for("Both arrived.")
    assert "\n".join([*LINES, *reversed(LINES)]) in server.requests[0]["messages"][-1]["content"]


def test_the_editor_gets_the_terminal_and_the_unfolded_draft(server, project, tmp_path):
    editor = tmp_path / "my editor"
    editor.write_text(
        '#!/bin/sh\necho "$1 asks"; read -r word\n[ "$word" != quit ] || exit 1\n'
        'lines=$(wc -l <"$2"); echo "$word 改了 $((lines))" >"$2"\n'
    )
    editor.chmod(0o755)
    variables = {"VISUAL": f"'{editor}' editor", "EDITOR": "false"}
    with Terminal([installed("jace-tui")], project, env=os.environ | variables) as terminal:
        terminal.wait_for_session()
        terminal.paste("x\n" * 30)
        for times, word, shown in ((1, "quit", "ended with status 1"), (2, "kept", "kept 改了 30")):
            terminal.wait_for("[Paste 1: 30 lines]")
            terminal.send("\x07")
            terminal.wait_until(lambda times=times: terminal.output.count(b"editor asks") == times)
            terminal.send(f"{word}\n")
            terminal.wait_for(shown)
        terminal.send("!")
        terminal.wait_for("kept 改了 30!")
    assert not server.requests


@pytest.mark.parametrize(
    ("reads", "expected"),
    [
        (["hi\r"], ["h", "i", "enter"]),
        (["\x1b\r", "\x1b[27;2;13~"], ["alt+enter", "shift+enter"]),
        (["a\rb", "a\tb", "\x1b[31ma\rb"], ["a\rb", "a\tb", "\x1b[31ma\rb"]),
        (["x\x1b[200~\x1b[31ma\r\x1b[201~\x1b[200~b\x1b[201~y"], ["x", "\x1b[31ma\r", "b", "y"]),
        (["\x1b[20", "0~a", "\rb", "c\x1b[201", "~", "d\re"], ["a\rbc", "d\re"]),
        (["\x1b[0;;20320:99999999u"], ["你"]),
    ],
)
def test_keys_and_pastes_are_told_apart_however_the_reads_fall(reads, expected):
    parser = KeyParser()
    events = [event for data in reads for event in parser.feed(data)]
    assert [getattr(event, "key", None) or event.text for event in events] == expected
