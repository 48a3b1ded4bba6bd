"""`/model`."""

from jace.agent_core.agent import Agent
from jace.agent_core.display import Report
from jace.agent_core.llm.resolve import choices
from jace.agent_core.text import tokens
from jace.app.commands.command import Command, Outcome, said


async def model(agent: Agent, name: str) -> Outcome:
    if name == "setup":
        return Outcome(action="setup")
    if name:
        agent.configure(agent.config, name)
        return said(f"Now using {agent.model.endpoint.model} on {agent.model.endpoint.platform}.")
    current = agent.endpoint
    if current is None:
        return Outcome(Report(text=agent.model_problem), action="setup")
    endpoints = {current.name: current} | {
        other.name: other for other in choices(agent.config) if other.name != current.name
    }
    rows = tuple(
        (
            "●" if endpoint is current else "",
            endpoint.name,
            endpoint.platform,
            tokens(endpoint.context_window) if endpoint.context_window else "unknown",
        )
        for endpoint in endpoints.values()
    )
    text = "/model NAME switches. /model setup connects another provider."
    return Outcome(Report(title="Models", text=text, columns=("", "Model", "Platform", "Window"), rows=rows))


def names(agent: Agent) -> list[str]:
    return [*(endpoint.name for endpoint in choices(agent.config)), "setup"]


COMMANDS = (Command("model", "Show or switch the model", model, "[NAME|setup]", choices=names),)
