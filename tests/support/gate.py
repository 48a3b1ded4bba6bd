"""Ways to try the gate without letting a command near a shell."""

from jace.agent_core import events as ev
from jace.agent_core.events.display import Display
from jace.agent_core.policy.action import Action
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import Tool, ToolResult
from support.model_server import Say


def shell(line):
    return Action("execute_command", "shell", command=line)


def in_bash(path):
    """An absolute path as bash and Claude Code's rules spell it, also on Windows."""
    return f"/{path.drive[0].lower()}{path.as_posix()[2:]}" if path.drive else str(path)


def read(path):
    return Action("read_file", "read", (str(path),))


def write(path, tool="write_file"):
    return Action(tool, "write", (str(path),))


class Line(Arguments, frozen=True):
    command: str
    options: list[dict[str, str]] | None = None


class Pretend(Tool[Line]):
    """Judged as a command line is, but it only notes the line."""

    name, description, arguments, effect = "pretend", "Note a command line.", Line, "shell"

    def __init__(self):
        self.ran = []

    def action(self, arguments):
        return Action(self.name, self.effect, command=arguments.command)

    async def run(self, arguments, context):
        self.ran.append(arguments.command)
        failed = arguments.command.startswith("fail")
        return ToolResult("noted", Display(verb="Run", note="exit 1" if failed else ""), failed=failed)


async def turn(agent, server, *calls, answers=()):
    """Have the model make these calls, a list in one reply, and give the answers. Returns the questions and results.

    An answer may be a function of the question.
    """
    server.script(*(Say(calls=each if isinstance(each, list) else [each]) for each in calls), "Done.")
    answers, questions, results = iter(answers), [], []
    events = agent.events()
    agent.submit("Go.")
    async for event in events:
        if isinstance(event, ev.QuestionAsked):
            questions.append(event.question)
            if agent.attended:
                answer = next(answers)
                agent.answer(event.id, answer(event.question) if callable(answer) else answer)
        elif isinstance(event, ev.ToolFinished):
            results.append(event)
        elif isinstance(event, ev.TurnEnded):
            break
    events.close()
    return questions, results
