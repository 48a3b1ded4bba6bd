"""What reaches the model when a message names a path, and what the user is told."""

import os

import pytest

from jace.agent_core.events import Notice, UserMessage
from support.model_server import Say, call


@pytest.fixture
def send(server, make_agent, project):
    """Returns the sources that were attached, the warnings, and all that the model was sent."""
    (project / "a.py").write_text("".join(f"line {number}\n" for number in range(1, 31)))

    async def send(text, flags=None):
        server.script("Seen.")
        agent = await make_agent(flags)
        assert (await agent.send(text)).status == "success"
        events = list(agent.stored())
        sources = [one.source for event in events if isinstance(event, UserMessage) for one in event.attachments]
        warnings = "\n".join(event.text for event in events if isinstance(event, Notice))
        return sources, warnings, "\n".join(message["content"] for message in server.requests[-1]["messages"])

    return send


async def test_files_and_folders_are_attached_once_each(send, project):
    (project / "文档").mkdir()
    (project / "文档/使用 说明.txt").write_bytes("这是一份用国标编码保存的中文说明文档\r\n".encode("gbk"))
    sources, warnings, sent = await send('@a.py里面有什么？(@./a.py), @"文档/使用 说明.txt" 和@文档/。')
    assert (sources, warnings) == (["a.py", "文档/使用 说明.txt", "文档/"], "")
    assert "30│line 30" in sent
    assert "1│这是一份用国标编码保存的中文说明文档" in sent


async def test_a_range_attaches_only_its_lines(send):
    sources, warnings, sent = await send('@a.py:2-3, @a.py#L5-L6 @"a.py":8 @a.py:29- @a.py:11:4: error')
    assert (sources, warnings) == (["a.py:2-3", "a.py:5-6", "a.py:8-8", "a.py:29-30", "a.py:11-11"], "")
    assert "│line 2\nline 3\n" in sent
    assert "line 4" not in sent


async def test_words_that_only_look_like_mentions_pass_in_silence(send):
    text = "@alice: 张三@example.com wants @types/node and @pytest.fixture."
    assert (await send(text + "\n@~x\0\n@app.get('/')\n@app.task\ndef f(): ..."))[:2] == ([], "")


@pytest.mark.parametrize("text", ["@a.py(第3行)", "@a.py\ndef f(): is wrong", "**@a.py**", "is it @a.py's fault?"])
async def test_a_real_file_is_attached_whatever_follows_it(send, text):
    assert (await send(text))[:2] == (["a.py"], "")


@pytest.mark.parametrize(
    ("mention", "reason"),
    [
        ("@../outside.txt", "outside the project"),
        ("@link.txt", "outside the project"),
        ("@.env", "may hold secrets"),
        ("@denied.txt", "deny rule"),
        ("@missing.py,", "@missing.py was not attached. There is no such file"),
        ("@blob.bin", "binary"),
        ("@pipe", "not a regular file"),
        ("@a.py:99", "30 lines"),
        ("@a.py:5-2", "A range goes"),
    ],
)
async def test_what_is_not_attached_is_named_with_its_reason(send, project, mention, reason):
    for name in ("../outside.txt", ".env", "denied.txt"):
        (project / name).write_text("PRIVATE=1\n")
    (project / "link.txt").symlink_to("../outside.txt")
    (project / "blob.bin").write_bytes(bytes(range(256)))
    os.mkfifo(project / "pipe")
    sources, warnings, sent = await send(mention, {"permissions.deny": ["read_file(denied.txt)"]})
    assert not sources
    assert reason in warnings
    assert "PRIVATE" not in sent


async def test_the_caps_cut_a_file_and_then_close_the_message(send, project):
    for name in "xyz":
        (project / f"{name}.txt").write_text("0123456789\n" * 1000)
    flags = {"prompt.attach_file_characters": 600, "prompt.attach_characters": 1000}
    sources, warnings, sent = await send("@x.txt @y.txt @z.txt", flags)
    assert [source.partition("-")[0] for source in sources] == ["x.txt:1", "y.txt:1"]
    assert "Only the first 600 characters of x.txt" in warnings
    assert "@z.txt was not attached. The message is full" in warnings
    assert sent.count("0123456789") < 100
    assert "read_file with offset=" in sent


async def test_an_attached_file_can_be_rewritten_without_a_read(server, make_agent, project):
    (project / "a.py").write_text("old\n")
    server.script(Say(calls=[call("write_file", path="a.py", content="new\n")]), "Done.")
    await (await make_agent(answers="yes")).send("Rewrite @a.py")
    assert (project / "a.py").read_text() == "new\n"


async def test_an_attached_file_still_counts_as_read_after_a_resume(server, make_agent, project):
    (project / "a.py").write_text("old\n")
    server.script("Seen.", Say(calls=[call("write_file", path="a.py", content="new\n")]), "Done.")
    agent = await make_agent()
    await agent.send("look at @a.py")
    await agent.close()
    await (await make_agent(resume="latest", answers="yes")).send("rewrite it")

    assert (project / "a.py").read_text() == "new\n"
