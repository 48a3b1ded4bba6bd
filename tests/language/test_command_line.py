"""Help, bad usage and subcommands are in the user's language at a terminal, and in English in a pipe."""

import os
import re
import subprocess

import pytest
from rich.cells import cell_len

from jace.agent_core.text.language import speaking
from jace.app import flags
from support.evals import CHECK, YES, shop
from support.terminal import Terminal, installed
from support.tool_calls import lay_out

NAMES = re.compile(r"jace \w+|'[^']*'|calls, .*|(?m:^ {24}[a-z_, ]+$)")
"""Commands, rules, and the relations that `jace graph` takes."""


@pytest.mark.parametrize("name", ["", *flags.SUBCOMMANDS])
def test_help_is_chinese_and_fits_80_columns(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with speaking("zh"):
        text = (flags.subcommand_parser(name) if name else flags.parser("jace")).format_help()
    assert not re.findall(r"(?<![\w/.-])[a-z]{2,}[,.:]? [a-z]{2,}\b|\b[a-z]+:\s", NAMES.sub("|", text))
    assert not [line for line in text.splitlines() if cell_len(line) > 80]


@pytest.mark.parametrize(
    ("words", "chinese", "english"),
    [
        ("ps --help", "列出运行中的会话。", "List the live sessions."),
        ("--ui wide", "参数 --ui：'wide' 不是可选的值", "argument --ui: invalid choice"),
        ("stop", "缺少参数：ID", "the following arguments are required: ID"),
        ("ps", "没有运行中的会话。", "No session is live."),
        ("stop nobody", "没有", "There is no live session"),
    ],
)
def test_a_terminal_follows_the_setting_and_a_pipe_stays_english(project, words, chinese, english):
    command, environ = [installed("jace"), *words.split()], os.environ | {"JACE_UI__LANGUAGE": "zh"}
    with Terminal(command, project, env=environ) as terminal:
        terminal.wait_for_exit()
        assert terminal.text.count(chinese) == 1
    piped = subprocess.run(command, cwd=project, env=environ, capture_output=True, text=True, check=False)
    assert english in piped.stdout + piped.stderr


@pytest.mark.parametrize("settings", [b"[ui\n", b"\xff\0", b"ui = 3\n"])
def test_help_follows_the_locale_when_the_settings_are_broken(project, home, settings):
    lay_out(home, {".jace/config.toml": settings})
    with Terminal([installed("jace"), "ps", "--help"], project, env=os.environ | {"LANG": "zh_CN.UTF-8"}) as terminal:
        assert terminal.wait_for_exit() == 0
        assert "列出运行中的会话。" in terminal.text


def test_an_evaluation_is_told_in_chinese(server, project):
    shop(project)
    server.default = "好了。"
    command = [installed("jace"), "eval", "--check", CHECK, *YES]
    with Terminal(command, project, size=(100, 40), env=os.environ | {"LANG": "zh_CN.UTF-8"}) as terminal:
        terminal.wait_for("找到 1 个任务", "scripted：价格未知", "scripted：未解决，1 步", "95% 区间")
        terminal.wait_for_exit()
