"""Built-in themes, theme files and `/theme`."""

import pytest
from msgspec.structs import asdict
from rich.color import Color as RichColor
from rich.color import ColorSystem
from textual.color import Color

from jace.agent_core.errors import SettingsError
from jace.app.theme_files import load_theme
from jace.themes.palette import PALETTES
from support.screen import QUICK, using


@pytest.fixture
def themes(home):
    folder = home / ".jace" / "themes"
    folder.mkdir(parents=True)
    return folder


def contrast(*colours):
    """The ratio of WCAG 2."""

    def light(colour):
        linear = (c / 12.92 if c <= 0.03928 else ((c + 0.055) / 1.055) ** 2.4 for c in Color.parse(colour).normalized)
        return sum(weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), linear, strict=True)) + 0.05

    return max(map(light, colours)) / min(map(light, colours))


@pytest.mark.parametrize(("name", "least"), [("dark", 4.5), ("light", 4.5), ("high-contrast", 7)])
def test_text_stands_out_from_its_ground(name, least):
    palette = asdict(PALETTES[name])
    inks = ["text", "muted", "accent", "success", "warning", "error"]
    inks += ["keyword", "string", "number", "function", "type", "comment"]
    pairs = [(ink, ground) for ink in inks for ground in ("background", "surface")]
    pairs += [("text", ground) for ground in ("selection", "added", "added_word", "removed", "removed_word")]
    assert not [pair for pair in pairs if contrast(*(palette[role] for role in pair)) < least]


def test_a_file_changes_only_the_colours_that_it_names(themes, make_config):
    (themes / "海 sea.toml").write_bytes(
        'base = "Light"\r\naccent = "#0AF"\r\nerror = "bright red"\r\n'.encode("utf-16")
    )
    palette = load_theme(make_config(), "海 SEA")
    assert (palette.accent, palette.error, palette.dark) == ("#00aaff", "bright_red", False)
    assert palette.text == PALETTES["light"].text
    (themes / "paper.toml").write_text('background = "#fffff0"')
    assert load_theme(make_config(), "paper").text == PALETTES["light"].text


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('text = "#fff"\nacent = "#123456"', "line 2: a theme has no key 'acent'. Did you mean accent?"),
        ('accent = "#12345"', "line 1: accent is '#12345', which is not a colour"),
        ("accent = 7", "not a colour"),
        ("accent = #123456", "not valid TOML"),
        ('base = "drak"', "base must be one of dark, light"),
        ('text = "#111111"\nbackground = "#111"', "text and background are both"),
        ("version = 2", "Upgrade Jace"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(themes, make_config, text, problem):
    (themes / "mine.toml").write_text(text)
    with pytest.raises(SettingsError, match=r"mine\.toml") as refusal:
        load_theme(make_config(), "mine")
    assert problem in str(refusal.value)


async def test_the_picker_previews_escape_goes_back_and_enter_saves(themes, make_agent, make_config):
    (themes / "broken.toml").write_text('accent = "[/x]"')
    (themes / "my sea.toml").write_text('background = "#002233"')
    async with using(await make_agent(QUICK)) as user:

        def ground():
            return user.app.transcript.styles.background.hex.lower()

        await user.submit("/theme")
        await user.sees("high-contrast")
        user.press("down")
        await user.until(lambda: ground() == PALETTES["light"].background)
        user.press("down", "down", "down")
        await user.sees("'[/x]'")
        user.press("escape")
        await user.until(lambda: ground() == PALETTES["dark"].background)
        assert make_config().settings.ui.theme == "dark"
        await user.submit("/theme")
        await user.click("my sea")
        await user.sees("The theme is my sea.")
        assert ground() == "#002233"
    assert make_config().settings.ui.theme == "my sea"


async def test_an_unknown_theme_does_not_keep_the_session_from_starting(make_agent):
    async with using(await make_agent({"ui.theme": "drak"})) as user:
        await user.sees("There is no theme 'drak'", "high-contrast")


@pytest.mark.parametrize("name", ["dark", "light", "high-contrast"])
def test_a_diff_stays_green_and_red_in_256_colours(name):
    def reduced(colour):
        return RichColor.parse(colour).downgrade(ColorSystem.EIGHT_BIT).get_truecolor()

    added, removed = reduced(PALETTES[name].added), reduced(PALETTES[name].removed)
    assert added.green > added.red
    assert removed.red > removed.green


def test_the_dark_ground_of_code_and_messages_stays_a_lighter_grey_in_256_colours():
    ground, surface = (
        RichColor.parse(colour).downgrade(ColorSystem.EIGHT_BIT).get_truecolor()
        for colour in (PALETTES["dark"].background, PALETTES["dark"].surface)
    )
    assert surface.red == surface.green == surface.blue > ground.red
