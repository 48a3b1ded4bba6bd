"""/team: run a task with workers and a reviewer, or see who is on the team."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.events.display import Report
from jace.agent_core.events.features import MailSent, TeammateJoined, mail_name
from jace.agent_core.events.progress import STATES
from jace.agent_core.features.plans import wording
from jace.agent_core.features.plans.commands import enter
from jace.agent_core.features.plans.feature import Plans
from jace.agent_core.features.teams.feature import Teams
from jace.agent_core.features.teams.roster import Roster
from jace.agent_core.text import one_line
from jace.agent_core.text.language import plural, tr

_READ_MAIL_SHOWN = 10


async def team(agent: Agent, text: str) -> Outcome:
    return status(agent) if text.lower() == "status" else enter(agent, "team", text)


def status(agent: Agent) -> Outcome:
    teams, plan = agent.feature(Teams), agent.feature(Plans).boards.plan
    roster, parts = teams.roster, []
    for board in filter(None, [teams.teammates.board, plan if plan and plan.kind == "team" else None]):
        tasks = [
            f"  {name} [{tr(STATES[node.state])}] {one_line(node.task.title)}" for name, node in board.nodes.items()
        ]
        goal = tr("The teammates' tasks") if board is teams.teammates.board else one_line(board.goal, 60)
        parts.append("\n".join([tr("{goal}: {progress}", goal=goal, progress=wording.progress(board)), *tasks]))
    if mails := list(roster.mail.values()):
        shown = [mail for mail in mails if not roster.is_read(mail) or mail in mails[-_READ_MAIL_SHOWN:]]
        parts.append(
            "\n".join(
                [
                    tr("Mail: {messages}", messages=plural("{n} message", "{n} messages", len(mails))),
                    *(_mail(roster, mail) for mail in shown),
                ]
            )
        )
    if not roster.members:
        return said("\n\n".join([tr("No teammates. Ask the agent to spawn one, or run /team TASK."), *parts]))
    rows = tuple(
        (name, one_line(member.role, 60), _state(teams, member), str(len(roster.unread(name))))
        for name, member in roster.members.items()
    )
    return Outcome(
        Report(
            title=tr("Team"),
            columns=(tr("Name"), tr("Role"), tr("State"), tr("Unread")),
            rows=rows,
            text="\n\n".join(parts),
        )
    )


def _state(teams: Teams, member: TeammateJoined) -> str:
    if member.name not in teams.roster.present:
        return tr("shut down")
    if member.name in teams.teammates.working:
        return tr("working on {id}", id=node.task.id) if (node := teams.teammates.claimed(member)) else tr("working")
    return tr("awaits plan approval") if teams.roster.awaits_approval(member) else tr("idle")


def _mail(roster: Roster, mail: MailSent) -> str:
    facts = [
        mail.kind == "plan" and tr("plan request" if roster.answer(mail) else "plan request, open"),
        mail.kind == "shutdown" and tr("shutdown request" if roster.answer(mail) else "shutdown request, open"),
        mail.reply_to and tr("approves {id}" if mail.approve else "refuses {id}", id=mail.reply_to),
        not roster.is_read(mail) and tr("unread"),
    ]
    note = ", ".join(fact for fact in facts if fact)
    way, text = f"{mail_name(mail.sender)} → {mail_name(mail.to)}", one_line(mail.local_text or mail.text, 120)
    return f"  {mail.id} {way}{note and f' ({note})'}: {text}".rstrip(": ")


async def status_rows(agent: Agent) -> list[tuple[str, str]]:
    files = agent.feature(Teams).sub_agent.files
    return [(tr("Agent files"), ", ".join(each.name for each in files.agents.values()))] if files else []


COMMANDS = (
    Command(
        "team",
        "Run a task with workers and a reviewer, or stay in team mode",
        team,
        "[TASK|status|resume]",
        choices=lambda _: ("status", "resume"),
        topic="Plans",
    ),
)
