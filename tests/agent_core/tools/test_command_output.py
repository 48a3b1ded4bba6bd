import shlex
import sys

import pytest

from jace.agent_core.events import Reminder
from jace.agent_core.events.features import JobEnded
from support.commands import execute, result_of, until
from support.model_server import Say, call
from support.runs import stored

SUITE = """
import unittest

def rate():
    return {}["vat"]

class Cart(unittest.TestCase):
    pass

for n in range(30):
    setattr(Cart, f"test_rate_{n}", lambda self: rate())
for n in range(12):
    setattr(Cart, f"test_own_{n}", lambda self, n=n: self.assertEqual(n, n + 100))
unittest.main(verbosity=2)
"""
RUN = f"{shlex.quote(sys.executable)} suite.py"


@pytest.fixture
async def agent(make_agent, project):
    (project / "suite.py").write_text(SUITE)
    return await make_agent(answers="yes")


async def run(agent, command, **arguments):
    return await agent.call("execute_command", {"command": command, **arguments})


@pytest.mark.parametrize("line", [RUN, f"{RUN} 2>&1 | tail -n 900", f"cat > note <<X\nx\nX\n{RUN}; echo done"])
async def test_the_model_gets_a_digest_and_the_screen_and_the_log_get_the_output(agent, line):
    result = await run(agent, line)
    log = agent.read_blob(result.display.log)
    assert len(result.text) < len(log) / 4
    assert all(f"{n} != {n + 100}" in result.text for n in range(12))
    assert result.text.count("KeyError") == 1
    assert "FAILED (failures=12, errors=30)" in result.text
    assert f"grep_code log:{result.display.log}" in result.text
    assert result.display.body.startswith(log.rstrip())


@pytest.mark.parametrize("line", ["cat out missing", "sed -n 1,900p out; false", "cat out | head -900", "grep '' out"])
async def test_output_that_was_asked_for_is_not_digested(agent, project, line):
    (project / "out").write_text(text := "a.c:1:1: error: the same\n" * 200 + "200 errors")
    assert (await run(agent, line)).text.startswith(text)


async def test_a_job_is_digested_too(agent):
    await run(agent, RUN, background=True)
    result = await agent.call("job", {"id": 1, "action": "wait"})
    assert result.text.count("KeyError") == 1
    assert result.display.body.count("KeyError") == 30


async def test_the_news_of_a_failed_job_brings_its_digest(agent, server):
    await run(agent, RUN, background=True)
    await until(lambda: stored(agent, JobEnded))
    await result_of(agent, server, execute("true"))
    news = next(each.text for each in stored(agent, Reminder) if each.topic == "job 1")
    assert all(f"{n} != {n + 100}" in news for n in range(12))


async def test_a_file_counts_as_read_only_if_its_whole_present_text_was_shown(agent, project):
    (project / "sub").mkdir()
    expected = {
        "cat a": "a",
        "cat a b; cat missing": "a b",
        "cat -n a": "a",
        "cd sub && cat c": "c",
        "cat sub/*": "c",
        "sed -n 1,500p a": "a",
        "sed -n 1,2p a": "",
        "cat a | tail -1": "",
        "cat a > copy; echo copied": "",
        "cat a; echo more >> a": "",
        "cat long": "",
    }
    for line, names in expected.items():
        texts = {"a": "one\n\nthree\n", "b": "二\r\nb\r\n", "sub/c": "c", "long": "a line\n" * 9000}
        for name, text in texts.items():
            (project / name).write_bytes(text.encode())
        assert [path.name for path in (await run(agent, line)).seen] == names.split(), line


async def test_a_file_shown_by_cat_may_be_written(agent, server, project):
    await result_of(agent, server, execute("cat suite.py"))
    await result_of(agent, server, Say(calls=[call("write_file", path="suite.py", content="new\n")]))
    assert (project / "suite.py").read_text() == "new\n"
