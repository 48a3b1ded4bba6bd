"""The query that holds a session's answers to a JSON Schema."""

from jace.agent_core.agent import Agent


async def require_json(agent: Agent, schema: str) -> None:
    """`schema` is a file's path, or the schema itself. Raises `SettingsError` if it cannot be used."""
    from jace.agent_core.features.json_answer.json_answer import JsonAnswer, read_schema

    agent.runner.load_features()
    agent.runner.features.insert(-1, JsonAnswer(agent.runner, read_schema(schema)))


QUERIES = (require_json,)
