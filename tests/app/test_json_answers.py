"""`--json-schema`."""

import json

import pytest

from jace.agent_core.errors import SettingsError
from jace.agent_core.session import Session
from support.runs import jace, said

SCHEMA = json.dumps({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})


@pytest.fixture
def answer(make_agent):
    async def run(schema=SCHEMA):
        session = Session(await make_agent())
        await session.query("require_json", type(None), schema=schema)
        return await session.wait(await session.send("Count"))

    return run


@pytest.mark.parametrize(
    "reply",
    ['{"n": 1}', 'See [1].\n```json\n{"n": 1}\n```\nBye!', '结果：{"n": 1}。', '<think>{"n": 2}</think>{"n": 1}'],
)
async def test_the_words_around_the_json_are_dropped(answer, server, reply):
    server.script(reply)
    assert (await answer()).answer == '{"n": 1}'
    assert '"required":["n"]' in said(server.requests[0])


@pytest.mark.parametrize(
    "reply", ["One.", '{"n": "1"}', '{"all": {"n": 1}, "more', '{"n": 1}\n{"n": 2}', '{"n": 1, "x": NaN}', "{'n': 1}"]
)
async def test_an_answer_that_does_not_fit_goes_back(answer, server, reply):
    server.script(reply, '{"n": 3}')
    assert (await answer()).answer == '{"n": 3}'
    first, second = (request["messages"] for request in server.requests)
    assert second[: len(first)] == first and "does not fit" in second[-1]["content"]


@pytest.mark.parametrize("schema", ["missing.json", "{", '{"type": "thing"}', '{"name": "a", "schema": {}}'])
async def test_a_bad_schema_is_refused_before_any_request(answer, server, schema):
    with pytest.raises(SettingsError):
        await answer(schema)
    assert not server.requests


async def test_a_reference_is_never_fetched(answer, server):
    server.script("{}")
    assert "which is not in it" in (await answer(json.dumps({"$ref": f"{server.url}/schema"}))).reason
    assert "/v1/schema" not in server.fetched


def test_stdout_is_the_json_or_nothing(server, project):
    (project / "s.json").write_text(SCHEMA, "utf-16")
    server.script('{"n": 1,\n "s": "茶\u202e"}', *['{"n": "one"}'] * 3)
    good = jace(project, "-p", "Count", "--json-schema", "s.json", "--output", "json")
    summary = json.loads(good.stdout)
    assert summary["structured_output"] == json.loads(summary["answer"]) == {"n": 1, "s": "茶\u202e"}
    bad = jace(project, "-p", "Count", "--json-schema", "s.json")
    assert (bad.returncode, bad.stdout) == (1, "")
    assert "At $.n: 'one' is not of type 'integer'" in bad.stderr
