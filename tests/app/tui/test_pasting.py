"""Ctrl+V, and the completion of images, in the real App."""

import pytest

from support.pictures import picture, sent_images, stand_in
from support.screen import QUICK, using


@pytest.fixture
def programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


async def test_each_paste_keeps_the_image_that_the_clipboard_had_then(server, make_agent, programs):
    server.script("They differ.")
    async with using(await make_agent(QUICK)) as user:
        user.type("compare")
        for number, colour in enumerate(("red", "blue"), 1):
            stand_in(programs, "wl-paste", {"image/png": picture(colour)})
            user.press("ctrl+v")
            await user.until(lambda number=number: user.app.prompt.text.count(" @image:pasted-") == number)
        user.press("enter")
        await user.sees("They differ.", "+ pasted-")
    assert sent_images(server.requests[0]) == [picture("red"), picture("blue")]


async def test_with_no_image_it_pastes_text_or_says_so(make_agent, programs):
    stand_in(programs, "xclip", {})
    async with using(await make_agent(QUICK)) as user:
        user.press("ctrl+v")
        await user.sees("The clipboard holds no image or text.")
        stand_in(programs, "xclip", {"-o": "你好\r\n\x1b[31mworld".encode()})
        user.press("ctrl+v")
        await user.until(lambda: user.app.prompt.text == "你好\nworld")


async def test_an_image_is_completed_and_enter_does_not_swap_clipboard_for_a_file(
    server, make_agent, programs, project
):
    (project / "clipboard_test.py").touch()
    (project / "my shot.png").write_bytes(picture("blue"))
    stand_in(programs, "xclip", {"image/png": picture()})
    server.script("Both seen.")
    async with using(await make_agent(QUICK)) as user:
        user.type("@image:shot")
        await user.sees('@image:"my shot.png"')
        user.press("tab")
        await user.until(lambda: user.app.prompt.text == '@image:"my shot.png" ')
        user.type("@clipboard")
        await user.sees("@clipboard_test.py")
        user.press("enter")
        await user.sees("Both seen.")
    assert sent_images(server.requests[0]) == [picture("blue"), picture()]
