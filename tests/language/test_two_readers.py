"""In a Chinese session, the person reads Chinese, while models and files get what they get in any other."""

import json
import os
import re

import pytest

from jace.agent_core.commands.completion import complete
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.errors import SettingsError
from jace.agent_core.events import ToolFinished
from jace.agent_core.llm.proxies import proxy_of
from jace.agent_core.text.language import use_language
from support.changes import shell
from support.memory import checkpoint
from support.model_server import Fail, Say, call
from support.pdfs import pdf
from support.runs import results, stored

CHINESE = re.compile("[\u3000-\u9fff\uff01-\uff5e]")


@pytest.fixture(autouse=True)
def chinese():
    use_language("zh")
    yield
    use_language("en")


async def test_why_a_turn_failed_is_english_in_the_checkpoint(make_agent, server):
    server.script(Say(calls=[call("list_dir")]), Fail(402, "No {money}."))
    agent = await make_agent()
    summary = await agent.send("Look.")

    assert "余额或额度已用完（HTTP 402）：No {money}。" in summary.reason
    assert (
        "says that the balance or quota is used up (HTTP 402): No {money}." in (await checkpoint(agent))["Blockers"][0]
    )


async def test_a_parent_reads_in_english_why_its_sub_agent_failed(make_agent, server):
    server.script(Say(calls=[call("sub_agent", task="Look.")]), Fail(402), "It failed.")
    await (await make_agent()).send("Delegate.")

    assert "the balance or quota is used up" in results(server.requests[-1])[0]
    assert not CHINESE.search(json.dumps(server.requests[-1]["messages"][1:], ensure_ascii=False))


async def test_a_model_that_repeats_itself_is_warned_in_english(make_agent, server):
    server.default = Say(calls=[call("list_dir")])
    summary = await (await make_agent()).send("Go.")

    assert "相同的 list_dir 调用" in summary.reason
    assert "you have repeated the same list_dir call" in json.dumps(server.requests[-1])


async def test_help_is_chinese_but_for_the_users_own_command(make_agent, project):
    (project / ".jace" / "commands").mkdir(parents=True)
    (project / ".jace" / "commands" / "mine.md").write_text("---\ndescription: List the commands\n---\nHello.")
    rows = (await run_command(await make_agent(), "/help")).report.rows
    summaries = {row[0].split()[0]: row[1] for row in rows[1:] if len(row) > 1}

    assert rows[0] == ("基础",)
    assert summaries["/help"].startswith("列出命令")
    assert summaries["/mine"].startswith("List the commands")


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({"limits.max_steps": "many"}, "必须是整数。"),
        ({"commands.timeout": -1}, "必须大于 0。"),
        ({"limits.max_stepz": 1}, "不是设置项。是想写 limits.max_steps 吗？"),
        ({"models.m.input_price": 1}, "无效：价格须同时给出 input_price 和 output_price。"),
    ],
)
def test_a_bad_setting_is_explained_in_both_languages(make_config, flags, problem):
    with pytest.raises(SettingsError) as caught:
        make_config(flags)
    assert caught.value.local.endswith(problem)
    assert not CHINESE.search(str(caught.value))


async def test_what_the_system_and_a_parser_say_is_translated(make_agent, make_config, server, project, home):
    (project / "file").touch()
    server.script("Hi.")
    agent = await make_agent()
    await agent.send("Hello.")
    in_the_way = "文件已存在" if os.name == "nt" else "不是文件夹"
    assert in_the_way in (await run_command(agent, "/export file/a/b.md")).report.text
    assert "核实来源" in str((await run_command(agent, "/skill")).report.rows)

    (home / ".jace/config.toml").write_text("model = ,\n")
    with pytest.raises(SettingsError, match="Invalid value") as raised:
        make_config()
    assert "值无效" in raised.value.local


async def test_the_audit_is_stored_in_english_and_shown_in_chinese(make_agent, server):
    server.script(Say(calls=[shell("touch a"), shell("touch b")]), "Done.")
    agent = await make_agent({"permissions.allow": ["execute_command(touch a)"]})
    await agent.send("Go.")

    reasons = [row[-1] for row in (await run_command(agent, "/audit")).report.rows]
    assert reasons[0] == "规则 execute_command(touch a) 允许此操作。"
    assert reasons[1].startswith("需要批准，但无人可问。") and not re.search("[a-z]+ [a-z]+", reasons[1])
    (file,) = agent.config.folder("audit").iterdir()
    assert not CHINESE.search(file.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("text", "english", "chinese_words"),
    [
        ("[ui]\n[ui]\n", "Cannot declare ('ui',) twice", "不能重复声明 ('ui',)"),
        ('model = "a\n', "Illegal character '\\n'", "非法字符 '\\n'"),
    ],
)
def test_a_parsers_words_are_translated_with_their_values(make_config, home, text, english, chinese_words):
    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace" / "config.toml").write_text(text)
    with pytest.raises(SettingsError) as refusal:
        make_config()

    assert english in str(refusal.value) and chinese_words in refusal.value.local


async def test_the_notes_around_a_jobs_output_are_chinese_for_the_person_only(make_agent, server):
    server.script(
        Say(calls=[shell("true", background=True)]),
        Say(calls=[call("job", raw='{"id": 1, "action": "wait"}')]),
        "Done.",
    )
    agent = await make_agent(answers="yes")
    await agent.send("Go.")

    assert results(server.requests[-1])[-1].startswith("[No output.]\n[Job 1 (true) ended")
    assert stored(agent, ToolFinished)[-1].local_text.startswith("[没有输出。]\n[作业 1（true）已结束")


async def test_a_damaged_pdf_is_explained_to_both(make_agent, project):
    (project / "cut.pdf").write_bytes(pdf("a")[:90])
    result = await (await make_agent()).call("read_file", {"path": "cut.pdf"})
    assert "cannot be read: it is damaged (Pdf" in result.text
    assert "文件已损坏（Pdf" in result.local_text


@pytest.mark.skipif(os.name == "nt", reason="Windows has no variable in mixed case")
def test_the_systems_proxy_is_named_to_both(monkeypatch):
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    # Python reports this spelling as it does the settings of macOS.
    monkeypatch.setenv("Https_Proxy", "http://127.0.0.1:1")
    refusal = proxy_of("https").wants_sign_in()
    assert "in the system's proxy setting (http://127.0.0.1:1) wants" in str(refusal)
    assert refusal.local.startswith("系统代理设置（http://127.0.0.1:1）")


async def test_the_prompt_is_shown_as_the_model_reads_it_under_chinese_headings(make_agent, server):
    server.script("Hi.")
    agent = await make_agent()
    await agent.send("Hello.")
    whole, layer = [(await run_command(agent, line)).report for line in ("/prompt", "/prompt base")]
    assert whole.text == server.requests[0]["messages"][0]["content"]
    assert all(map(CHINESE.search, (whole.title, whole.columns[0], layer.title, *(row[2] for row in whole.rows))))


async def test_every_completion_is_described_in_chinese(make_agent):
    agent = await make_agent()
    commands = (await complete(agent, "/", 1)).items
    typed = ["@im", "@cl", *(item.text for item in commands if item.text.endswith(" "))]
    values = [item for text in typed for item in (await complete(agent, text, len(text))).items]
    assert [item for item in (*commands, *values) if item.note and not CHINESE.search(item.note)] == []
