import json
import re

import pytest

from support.model_server import call

RELEASED = (
    "read_file write_file edit_file list_dir glob_files grep_code execute_command search_code load_skill find_tools "
    "create_project job git_status git_diff git_commit todo sub_agent spawn_teammate post_tasks send_message "
    "code_graph code_outline web_fetch save_memory take_note revert_turn recall"
).split()


def size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


async def test_the_fixed_prompt_is_small_and_offers_every_released_tool(hands, server, project):
    await hands.use_tool(name="list_dir")
    system, tools = server.requests[0]["messages"][:1], server.requests[0]["tools"]
    assert size(system) - size(str(project)) + size(tools) <= 4200 - 100, "100 bytes are for the project's path"
    offered = {tool["function"]["name"] for tool in tools} | set(re.findall(r"(\w+)\(", system[0]["content"]))
    assert offered >= set(RELEASED)


async def test_a_signature_is_enough_for_a_call_and_a_wrong_call_gets_the_schema(hands, server):
    wrong, right = await hands.together(
        call("use_tool", name="todo", arguments='{"items": [{"title": "Read", "status": "pending"}]}'),
        call("create_project", name="shop", type="cobol"),
    )
    assert "todo(items:[{title,status}])" in server.requests[0]["messages"][0]["content"]
    assert right.status == "ok"
    assert '"enum":["java","node","python"]' in wrong.text


@pytest.mark.parametrize(
    ("wish", "tool"),
    [
        ("roll back my edits, undo them", "revert_turn"),
        ("who calls this function", "code_graph"),
        ("open a website", "web_fetch"),
        ("terminate the running process", "job"),
        ("记住这个偏好", "save_memory"),
        ("提交代码", "git_commit"),
    ],
)
async def test_a_tool_is_found_by_meaning(hands, wish, tool):
    best, _ = (await hands.find_tools(query=wish)).text.split("Other tools:")
    assert f'"name":"{tool}"' in best


async def test_where_no_word_fits_the_model_can_choose_and_call_at_once(hands):
    assert "sub_agent(task): Delegate" in (await hands.find_tools(query="outsource")).text
    assert "Other tools" not in (await hands.find_tools(query="job, todo")).text
