"""The review that /diff opens, by keys alone and by mouse alone."""

import pytest

from jace.agent_core.errors import JaceError
from jace.agent_core.events.panels import ReviewPage
from jace.widgets.key_button import KeyButton
from support.changes import edit, turn, write
from support.screen import QUICK, using
from support.sessions import WiredSession

OLD = "".join(f"行 {number}\r\n" for number in range(1, 41))


def text_of(path):
    return path.read_bytes().decode("gbk")


@pytest.fixture
async def agent(make_agent, server, project):
    (project / "a.txt").write_bytes(OLD.encode("gbk"))
    agent = await make_agent(QUICK, answers="yes")
    await turn(agent, server, edit("a.txt", "行 2\n", "行 top\n"), edit("a.txt", " 39", " bottom"))
    await turn(agent, server, write("new/[b].txt", "[/fresh]\n"))
    return agent


async def test_keys_revert_a_hunk_and_a_file_and_put_them_back(agent, project):
    a = project / "a.txt"
    async with using(agent) as user:
        await user.submit("/diff")
        await user.sees("Changes in this session", "Hunk 1 of 2", "new/[b].txt")
        a.write_bytes(b"mine\r\n" + a.read_bytes())
        user.press("down", "r")
        await user.sees("Reverted a hunk", "Hunk 1 of 1")
        assert text_of(a) == "mine\r\n" + OLD.replace("行 2\r", "行 top\r")

        user.press("right")
        await user.sees("[/fresh]")
        user.press("f")
        await user.sees("1 file ")
        assert not (project / "new").exists()

        user.press("u", "u", "t")
        await user.sees("Changes in turn 2")
        assert "bottom" in text_of(a) and (project / "new/[b].txt").exists()
        user.press("escape")
        await user.until(lambda: len(user.app.screen_stack) == 1)


async def test_the_mouse_reverts_a_hunk_and_a_file(agent, project):
    async def click(text):
        y, row = next((y, row) for y, row in enumerate(user.text.split("\n")) if text in row)
        await user.pilot.click(offset=(row.index(text) + 1, y))

    async with using(agent, (160, 48)) as user:
        await user.submit("/diff")
        await user.sees("Hunk 2 of 2")
        await click(" revert")
        await user.sees("Hunk 1 of 1")
        assert text_of(project / "a.txt") == OLD.replace(" 39", " bottom")

        await click("new/[b].txt")
        await user.sees("[/fresh]")
        await user.pilot.click(next(button for button in user.app.screen.query(KeyButton) if button.key == "f"))
        await user.until(lambda: not (project / "new").exists())


async def test_a_hunk_that_the_user_has_changed_meanwhile_is_left_alone(agent, project):
    a = project / "a.txt"
    async with using(agent) as user:
        await user.submit("/diff a.txt")
        await user.sees("Hunk 1 of 2")
        a.write_bytes(a.read_bytes().replace(b"top", b"mine"))
        user.press("r")
        await user.sees("conflict")
        assert "mine" in text_of(a)


async def test_a_revert_from_a_review_that_a_newer_one_has_replaced_changes_nothing(agent, project):
    session, before = WiredSession(agent), (project / "a.txt").read_bytes()
    older = await session.query("review_page", ReviewPage, turn=None)
    await session.query("review_page", ReviewPage, turn=None)
    with pytest.raises(JaceError, match="out of date"):
        await session.query("review_revert", str, review_id=older.id, file=0, hunk=None)
    assert (project / "a.txt").read_bytes() == before


async def test_rewind_asks_where_to_and_hands_the_message_back(make_agent, server, project):
    agent = await make_agent({**QUICK, "permissions.mode": "edits"}, answers="ask")
    await turn(agent, server, write("a", "made\n"), text="Make a file")
    async with using(agent) as user:
        await user.submit("/rewind")
        for question in ("Go back to before", "Only the conversation", "Delete a"):
            await user.sees(question)
            await user.until(lambda: user.app.questions.armed)
            user.press("enter")
        await user.sees("Removed a", "The conversation is back")
        await user.until(lambda: user.app.prompt.text == "Make a file")
    assert not (project / "a").exists()


async def test_the_list_of_files_follows_the_one_that_is_shown(make_agent, server):
    agent = await make_agent(QUICK, answers="yes")
    await turn(agent, server, *(write(f"f{number:02}.txt", f"text {number}\n") for number in range(12)))
    async with using(agent) as user:
        await user.submit("/diff")
        await user.sees("A f00.txt  +1 −0", "text 0")
        assert "f11.txt" not in user.text
        user.press("left")
        await user.sees("A f11.txt  +1 −0", "text 11")
        assert "f00.txt" not in user.text
