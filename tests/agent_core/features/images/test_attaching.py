"""Which images reach the model, and what the user is told about the others."""

import base64
import io

import pytest
from PIL import Image

from jace.agent_core.engine.runner import Assignment
from jace.agent_core.events import Notice, UserMessage
from support.model_server import Say, call
from support.pictures import picture, sent_images, stand_in
from support.runs import results, said, stored, tool

RED = picture()
BLIND = {"models.scripted.vision": False}


@pytest.fixture(autouse=True)
def shots(server, project, home, tmp_path, monkeypatch):
    server.default = "Seen."
    for path in (project / "shot.png", project / "我的 图.png", home / "desk top.png"):
        path.write_bytes(RED)
    # The machine's own clipboard stays out of reach.
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


@pytest.mark.parametrize(
    ("text", "answers", "sent"),
    [
        ("{project}/shot.png what is this?", "ask", 1),
        ("看看{project}/我的 图.png里的错误", "ask", 1),
        ("'{home}/desk top.png' and @shot.png", "ask", 1),
        ("{home}/desk\\ top.png", "ask", 1),
        ("file://{home}/desk%20top.png", "ask", 1),
        ("Save it as {project}/new.png, not as shot.png or `{project}/shot.png`", "ask", 0),
        ("{home}/desk top.png", "yes", 0),
    ],
)
async def test_the_full_path_of_an_image_that_a_person_pastes_attaches_it(
    make_agent, server, project, home, text, answers, sent
):
    agent = await make_agent(answers=answers)
    await agent.send(text.format(project=project, home=home.as_posix()))
    assert (len(sent_images(server.requests[0])), stored(agent, Notice)) == (sent, [])


@pytest.mark.parametrize(
    ("mention", "source"),
    [
        ("@image:shot.png, please", "shot.png"),
        ("看@image:shot.png里的字", "shot.png"),
        ("@shot.png and @image:./shot.png", "shot.png"),
        ("@image:<我的 图.png>", "我的 图.png"),
        ('@"我的 图.png"', "我的 图.png"),
        ("@image:file://{project}/shot.png.", "shot.png"),
        ("@file://localhost{project}/shot.png", "shot.png"),
        ("@image:file://{home}/desk%20top.png", "{home}/desk top.png"),
        ("@image:<~/desk top.png>", "{home}/desk top.png"),
    ],
)
async def test_each_way_to_name_an_image_attaches_it(server, make_agent, project, home, mention, source):
    agent = await make_agent()
    await agent.send(mention.format(project=project, home=home))

    assert sent_images(server.requests[0]) == [RED]
    assert [image.source for image in stored(agent, UserMessage)[0].images] == [source.format(home=home.as_posix())]
    assert not stored(agent, Notice)


async def test_it_is_scaled_for_the_provider_and_resent_unchanged_after_a_resume(server, make_agent, project):
    (project / "shot.png").write_bytes(picture(size=(4096, 100), kind="WEBP"))
    agent = await make_agent()
    await agent.send("@shot.png")
    await agent.close()
    (project / "shot.png").unlink()
    await (await make_agent(resume="latest")).send("and now?")

    (first,), (second,) = map(sent_images, server.requests)
    assert first == second
    assert Image.open(io.BytesIO(first)).size == (2048, 50)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("@image:nope.png", "no such file"),
        ("@image:notes.txt", "not an image"),
        ("@image:.", "not a regular file"),
        ("@image:link.png", "outside the project"),
        ("@image:private.png", "deny rule"),
        ("@image:https://example.invalid/a.png", "local files only"),
        ("@clipboard", "No program to read the clipboard"),
        ("@image:shot.png @image:<我的 图.png>", "at most 1"),
    ],
)
async def test_no_money_is_spent_on_a_message_that_lacks_its_image(server, make_agent, project, home, text, reason):
    (project / "notes.txt").write_text("words")
    (project / "private.png").write_bytes(RED)
    (project / "link.png").symlink_to(home / "desk top.png")
    agent = await make_agent({"permissions.deny": ["read_file(private.png)"], "images.per_message": 1})
    summary = await agent.send(text)

    assert (summary.status, server.requests) == ("failed", [])
    assert reason in summary.reason
    assert (await agent.send("never mind")).status == "success"


async def test_a_model_without_vision_is_not_paid_to_guess(server, make_agent):
    agent = await make_agent(BLIND)
    assert "cannot see images" in (await agent.send("what is in @image:shot.png")).reason
    assert not server.requests

    assert (await agent.send("move @shot.png to assets/")).status == "success"
    assert "cannot see images" in stored(agent, Notice)[0].text
    assert not sent_images(server.requests[0])


async def test_a_conversation_with_images_goes_on_with_a_model_without_vision(server, make_agent, make_config):
    agent = await make_agent()
    await agent.send("@shot.png")
    agent.configure(make_config(BLIND), "scripted")

    assert (await agent.send("go on")).status == "success"
    assert not sent_images(server.requests[1])
    assert "shot.png is left out" in said(server.requests[1])


@pytest.mark.parametrize(
    ("program", "answers"),
    [
        ("wl-paste", {"image/png": RED}),
        ("xclip", {"image/png": b"some text", "image/jpeg": RED}),
        ("osascript", {"PNGf": f"«data PNGf{RED.hex().upper()}»\n".encode()}),
        ("powershell.exe", {"GetImage": base64.b64encode(RED) + b"\r\n"}),
    ],
)
async def test_the_clipboard_is_read_on_each_system(server, make_agent, tmp_path, program, answers):
    stand_in(tmp_path / "bin", program, answers)
    await (await make_agent()).send("what is @clipboard?")
    assert sent_images(server.requests[0]) == [RED]


@pytest.mark.parametrize(("flags", "images", "text"), [({}, [RED], "40×20"), (BLIND, [], "cannot see images")])
async def test_read_file_shows_an_image(server, make_agent, project, flags, images, text):
    (project / "data.bin").write_bytes(bytes(100))
    (project / "cut.png").write_bytes(RED[:60])
    server.script(Say(calls=[call("read_file", path=name) for name in ("shot.png", "data.bin", "cut.png")]))
    await (await make_agent(flags)).send("look")

    shown, binary, cut = results(server.requests[1])
    assert sent_images(server.requests[1]) == images
    assert text in shown
    assert "binary file" in binary
    assert ("cannot see" if flags else "damaged") in cut


async def test_other_agents_get_the_turns_images_once_and_no_further_reach(server, make_agent, home, tmp_path):
    stand_in(tmp_path / "bin", "xclip", {"image/png": picture("green")})
    (home / "desk top.png").write_bytes(picture("blue"))
    agent = await make_agent()
    await agent.send("build @shot.png")
    for text in ("Do the header.", "Also @clipboard and @image:<~/desk top.png>"):
        await agent.runner.deliver(UserMessage(text=text), "worker-1")
    await agent.runner.run(Assignment("worker-1"))

    assert sent_images(server.requests[-1]) == [RED]


async def test_compression_replaces_old_images_first_and_names_them(server, make_agent, project, monkeypatch):
    monkeypatch.setenv("JACE_CONTEXT_WINDOW", "16000")
    (project / "notes.txt").write_text("a fact worth keeping\n" * 20)
    server.script(Say(calls=[call("read_file", path="notes.txt")]))
    agent = await make_agent()
    for number in range(14):
        (project / f"s{number}.png").write_bytes(picture((number, 0, 0)))
        server.script(Say("Seen.", usage=False))
        await agent.send(f"@s{number}.png")
        if "was removed" in said(server.requests[-1]):
            break

    assert "[Image s0.png was removed" in said(server.requests[-1])
    assert "a fact worth keeping" in said(server.requests[-1])
    assert sent_images(server.requests[-1])[-1] == picture((number, 0, 0))


async def test_a_missing_image_in_a_steering_message_does_not_end_the_turn(server, make_agent):
    agent = await make_agent(tools=[tool("pause", lambda _: steer())])

    async def steer():
        agent.submit("also @image:nope.png and @image:shot.png")
        return "Paused."

    server.script(Say(calls=[call("pause")]))
    assert (await agent.send("go")).status == "success"
    assert sent_images(server.requests[1]) == [RED]
    assert "nope.png was not attached" in stored(agent, Notice)[0].text
