"""Whatever the agent and the user do, undo spares the user's work and restores the rest exactly."""

import random
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.features.undo.reversal import merge
from support.changes import edit, on_disk, says, shell, turn, write

NAMES = ["a", "b c", "中文", "d", "d/e", "d/f", "d/f/g"]
CHANGES = [
    "rm -rf {0}",
    "mkdir -p {0}",
    "printf 'x\\r\\n\\377{2}' >> {0}",
    "test -L {0} || chmod {3} {0}",
    "mv {0} {1}",
    "rm -rf {0}; ln -s missing{2} {0}",
    "cp -a {0} {1}",
]


def random_command(chance):
    names = map(shlex.quote, chance.sample(NAMES, 2))
    return chance.choice(CHANGES).format(*names, chance.randrange(99), chance.choice([700, 750, 777]))


@pytest.mark.parametrize("seed", [*range(5), 70])
async def test_any_turns_are_undone_and_redone_exactly_around_the_users_work(agent, server, project, seed):
    chance = random.Random(seed)
    shared, own = project / "shared", project / "own"
    shared.write_text("".join(f"<{number}>\n" for number in range(40)))
    free = chance.sample(range(40), 40)
    subprocess.run("; ".join(random_command(chance) for _ in range(12)), shell=True, cwd=project, capture_output=True)
    mine = []

    def user_edits():
        mine.append(number := free.pop())
        shared.write_text(shared.read_text().replace(f"<{number}>\n", f"mine {number}\n"))
        own.write_text(str(mine))

    def with_my_edits(state):
        mode, text = state["shared"]
        for number in mine:
            text = text.replace(b"<%d>\n" % number, b"mine %d\n" % number)
        return {**state, "shared": (mode, text), "own": on_disk(project)["own"]}

    user_edits()
    states = [on_disk(project)]
    for index in range(3):
        number = free.pop()
        steps = [
            edit("shared", f"<{number}>\n", f"agent {number}\n" * chance.randrange(3)),
            shell("; ".join(random_command(chance) for _ in range(5))),
            write(f"made/{index}/file", "made"),
            user_edits,
        ]
        await turn(agent, server, *chance.sample(steps, len(steps)))
        states.append(on_disk(project))

    at = 3
    for _ in range(7):
        step = chance.choice([step for step in (-1, -1, 1) if 0 <= at + step <= 3])
        await says(agent, "/undo --all" if step < 0 else "/redo")
        at += step
        assert on_disk(project) == with_my_edits(states[at])
    assert own.read_text() == str(mine)


@given(st.lists(st.tuples(st.sampled_from("-ot"), st.integers(0, 2)), max_size=12), st.sampled_from([b"\n", b"\r\n"]))
def test_a_merge_has_both_sides_changes_to_different_lines(lines, end):
    def version(sides):
        return b"".join(
            b"\xffnew %d%s" % (index, end) * times if side in sides else b"old %d%s" % (index, end)
            for index, (side, times) in enumerate(lines)
        )

    assert merge(version(""), version("o"), version("t")) == version("ot")


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        (b"a\nb\n", b"a\nx\n", b"a\ny\n"),
        (b"a\nb\n", b"a\nx\nb\n", b"a\ny\nb\n"),
        (b"a\nb\nc\n", b"a\nb\nx\nc\n", b"a\n"),
        (b"a\n", b"a\nx\n", b"y"),
        (b"a\n\0\nb\n", b"x\n\0\nb\n", b"a\n\0\ny\n"),
    ],
)
def test_changes_that_touch_or_are_binary_do_not_merge(base, ours, theirs):
    assert merge(base, ours, theirs) is None and merge(base, theirs, ours) is None
