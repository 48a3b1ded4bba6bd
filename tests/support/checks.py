"""A small project with real tests, and turns that change it."""

import os
import sys
from pathlib import Path

from jace.agent_core.events import QuestionAsked, ToolStarted, TurnEnded
from jace.agent_core.events.questions import Answer
from support.changes import edit, repository
from support.model_server import Say
from support.runs import stored

PRICES = "def total(price, count):\n    return price * count\n\n\ndef tax(price):\n    return price // 10\n"
TESTS = """import unittest

import prices


class Prices(unittest.TestCase):
    def test_total(self):
        self.assertEqual(prices.total(3, 4), 12)

    def test_tax(self):
        self.assertEqual(prices.tax(50), 5)
"""
UNITTEST = "python -m unittest"
TIDY = edit("prices.py", "price * count", "count * price")
BREAK_TOTAL = edit("prices.py", "price * count", "price + count")
FIX_TOTAL = edit("prices.py", "price + count", "count * price")
WRONG_TAX = PRICES.replace("// 10", "// 100")


def shop(project, home, monkeypatch, files=None):
    """A repository whose check is `UNITTEST`."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    # Python takes a file of the same size and second for the one that it has compiled.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    repository(project, home, {"prices.py": PRICES, "test_prices.py": TESTS, **(files or {})})


def replies(server, *steps):
    """A reply for each step: a call, or words."""
    server.script(*(step if isinstance(step, str) or callable(step) else Say(calls=[step]) for step in steps))


async def turn(agent, server, *steps, answers=()):
    """One turn, whose questions get these answers. Returns its summary and the questions."""
    replies(server, *steps)
    answers, asked = list(answers), []
    async for event in agent.stream("Change it"):
        if isinstance(event, QuestionAsked) and agent.is_open(event.id):
            asked.append(event.question)
            agent.answer(event.id, Answer(choice=answers.pop(0)))
        elif isinstance(event, TurnEnded):
            summary = event.summary
    return summary, asked


def run_by_jace(agent):
    return [event.display.subject for event in stored(agent, ToolStarted) if event.call_id.startswith("check")]


def statuses(summary):
    return {check.command: check.status for check in summary.checks}
