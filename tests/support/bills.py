"""A scripted model with round prices, and replies whose usage is given."""

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.plain_text import report_text
from support.model_server import Say

PRICED = {
    f"models.scripted.{kind}_price": price for kind, price in (("input", 1000), ("cached", 100), ("output", 2000))
}
"""A request of 1,000 tokens in, none cached, and none out costs a dollar."""


def billed(text="Done.", read=1000, cached=0, wrote=0, **reply):
    usage = {"prompt_tokens": read, "completion_tokens": wrote, "prompt_tokens_details": {"cached_tokens": cached}}
    return Say(text, usage=usage, **reply)


async def rows(agent, line):
    """A command's table, each row by its columns' names."""
    report = (await run_command(agent, line)).report
    assert not report.failed, report.text
    return [dict(zip(report.columns, row, strict=True)) for row in report.rows]


async def printed(agent, line):
    return report_text((await run_command(agent, line)).report)
