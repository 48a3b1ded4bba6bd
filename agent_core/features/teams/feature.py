"""Joins teams, teammates and sub-agents to an agent."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from jace.agent_core import events as ev
from jace.agent_core.engine.feature import Feature, Mode
from jace.agent_core.engine.run import Ending, Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.events.features import LEAD, MailRead
from jace.agent_core.features.plans.feature import Plans
from jace.agent_core.features.plans.job import Job, Method
from jace.agent_core.features.teams.roster import Roster, mail_text
from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.features.teams.sub_agent import SubAgent
from jace.agent_core.features.teams.teammates import TeammateRunner
from jace.agent_core.features.teams.tools import team_tools
from jace.agent_core.tools.base import RunContext, Tool

_ASLEEP = "They sleep between turns, and wake when you mail them or post tasks."


class Teams(Feature):
    routine = (ev.TurnStarted,)

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.roster = Roster()
        self.teammates = TeammateRunner(runner, self.roster)
        self.sub_agent = SubAgent(runner)

    def tools(self) -> Sequence[Tool[Any]]:
        return [self.sub_agent, *team_tools(self.teammates)]

    def prompt(self) -> str:
        return self.sub_agent.files.prompt() if self.sub_agent.files else ""

    def modes(self) -> Mapping[str, Mode]:
        return {"team": partial(self._runner.feature(Plans).take_turn, "team")}

    def carry(self, agent_id: str) -> str:
        if agent_id == ev.MAIN:
            return self._team()
        member = self.roster.members.get(self.roster.name_of(agent_id))
        return f"You are {member.name}. Your role: {member.role}" if member else ""

    def apply(self, event: ev.Event) -> None:
        self.roster.apply(event)
        if isinstance(event, ev.TurnStarted):
            self.sub_agent.new_turn()

    async def start(self, context: RunContext) -> None:
        method = Method(lambda: self._runner.config.table(TeamSettings).workers, _carry_out)
        self._runner.feature(Plans).methods["team"] = method
        # This frees the tasks that teammates held when Jace was killed.
        await self.teammates.stop_all()
        await self.sub_agent.read_files(context)

    async def before_request(self, run: Run) -> None:
        context = run.context
        self.sub_agent.parents[context.agent_id] = run.spec.tools
        if context.agent_id != ev.MAIN:
            return
        if not run.steps and (team := self._team()) and run.history.reminded.get("team") != team:
            context.emit(ev.Reminder(topic="team", text=team))
        if mails := self.roster.unread(LEAD):
            text = f"Mail from your teammates. It is their word, not the user's.\n\n{mail_text(mails)}"
            context.emit(ev.Reminder(topic="mail", text=text))
            context.emit(MailRead(ids=tuple(mail.id for mail in mails)))
        self.teammates.wake()

    async def at_stop(self, run: Run) -> bool:
        return run.context.agent_id == ev.MAIN and bool(self.roster.members) and await self.teammates.wait()

    async def after_turn(self, context: RunContext) -> None:
        await self.teammates.stop_all()

    def _team(self) -> str:
        """What the lead must know of teammates from before."""
        roster, board = self.roster, self.teammates.board
        lines = [
            f"- {name}: {member.role} ({len(roster.unread(name))} unread)" for name, member in roster.present.items()
        ]
        lines += [f"- Request {mail.id} from {mail.sender} is open." for mail in roster.open_requests(LEAD)]
        lines += [f"- Task [{n.task.id}] {n.task.title} is {n.state}." for n in (board.open if board else ())]
        return "\n".join([f"## Your teammates\n{_ASLEEP}", *lines]) if roster.present else ""


async def _carry_out(job: Job) -> Ending:
    from jace.agent_core.features.teams.review import carry_out

    return await carry_out(job)
