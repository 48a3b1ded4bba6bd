"""In Chinese, the user reads Chinese about changes, and the model reads what it reads in English."""

import json
import re

import pytest

from jace.agent_core.text.language import speaking
from support.changes import says, shell, turn, write
from support.model_server import call

CHINESE = re.compile("[\u4e00-\u9fff]")


@pytest.fixture
def sent(server):
    return lambda: json.dumps(server.requests[-1], ensure_ascii=False)


async def test_an_undo_is_reported_in_chinese_and_told_to_the_model_in_english(agent, server, sent):
    with speaking("zh"):
        await turn(agent, server, write("a", "new"))
        assert "已删除 a" in await says(agent, "/undo")
        await turn(agent, server)
    assert "The user took back turn 1" in sent() and not CHINESE.search(sent())


async def test_what_cannot_be_restored_is_explained_to_each_reader(agent, server, project, sent):
    with speaking("zh"):
        await turn(agent, server, write("a", "new"), shell("mkfifo pipe"))
        assert "pipe（新文件，未删除）：它不是普通文件" in await says(agent, "/diff")
        await turn(agent, server, call("revert_turn"))
    assert "it is not a regular file" in sent() and not CHINESE.search(sent())
