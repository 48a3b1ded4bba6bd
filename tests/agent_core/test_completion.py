"""Completion of commands, their arguments and paths in a real project."""

import asyncio

import pytest

from jace.agent_core.events.client import Completions
from support.sessions import WiredSession

FILES = (
    "README.md",
    "src/cart.py",
    "src/shop/shopping_cart.py",
    "src/shop/checkout_api.py",
    "cart/notes.txt",
    "my docs/使用 说明.md",
    "文档/设计.md",
    "build/cart.o",
)


@pytest.fixture
async def complete(make_agent, project):
    """Takes a text with `|` at the cursor, or with it at the end. Returns the text as each item would leave it."""
    for name in FILES:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    (project / ".gitignore").write_text("build/\n")
    session = WiredSession(await make_agent())

    async def complete(marked):
        text, cursor = marked.replace("|", ""), len(marked.partition("|")[0])
        while (found := await session.query("complete", Completions, text=text, cursor=cursor)).partial:
            await asyncio.sleep(0.01)
        return [text[: found.start] + item.text + text[found.end :] for item in found.items]

    return complete


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("/hit", "/hitl "),
        ("/h", "/help "),
        ("/QUI", "/exit"),
        ("/hitl of", "/hitl off"),
        ("fix @chapi", "fix @src/shop/checkout_api.py "),
        ("@readme", "@README.md "),
        ("@src/", "@src/cart.py "),
        ("@./src/s/sc", "@src/shop/shopping_cart.py "),
        ("看看@设计", "看看@文档/设计.md "),
        ("@说明", '@"my docs/使用 说明.md" '),
        ('@"my d', '@"my docs/"'),
        ('@"my docs/"使', '@"my docs/使用 说明.md" '),
        ("a\n@REA|DX.md,b", "a\n@README.md ,b"),
        ("@build/", "@build/cart.o "),
        ("@../proj", "@../project/"),
    ],
)
async def test_the_best_match_comes_first(complete, typed, first):
    assert (await complete(typed))[0] == first


async def test_names_rank_above_folders_and_ignored_files_are_left_out(complete):
    assert await complete("@cart") == ["@cart/", "@src/cart.py ", "@src/shop/shopping_cart.py ", "@cart/notes.txt "]


async def test_prose_addresses_and_odd_input_offer_nothing(complete):
    for typed in ("", "bob@cart", "see /hel", "/usr/bin", "/nope ", "!echo @cart", "@cart ", "@[^\\", "@~nobody-x/\0/"):
        assert await complete(typed) == []


async def test_a_new_file_is_found(complete, project):
    assert not await complete("@fresh")
    (project / "fresh.py").touch()
    async with asyncio.timeout(30):
        while await complete("@fresh") != ["@fresh.py "]:
            await asyncio.sleep(0.02)
