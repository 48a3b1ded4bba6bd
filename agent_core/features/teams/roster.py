"""Who the named teammates are, and their mail."""

from jace.agent_core import events as ev
from jace.agent_core.events.features import MailRead, MailSent, TeammateJoined, mail_name
from jace.agent_core.text.language import language, marked, tr


class Roster:
    """The teammates of a session and their inboxes, rebuilt from its log so that both outlast a crash."""

    def __init__(self) -> None:
        self.members: dict[str, TeammateJoined] = {}
        self.mail: dict[str, MailSent] = {}
        self._read: dict[str, int] = {}
        """By mail, the turn in which it was read."""

    def apply(self, event: ev.Event) -> None:
        match event:
            case TeammateJoined():
                self.members[event.name] = event
            case MailSent():
                self.mail[event.id] = event
            case MailRead():
                self._read |= dict.fromkeys(event.ids, event.turn)
            case ev.Rewound():
                self.members = {name: member for name, member in self.members.items() if member.turn < event.to_turn}
                self.mail = {name: mail for name, mail in self.mail.items() if mail.turn < event.to_turn}
                self._read = {name: turn for name, turn in self._read.items() if turn < event.to_turn}
            case ev.SessionStarted() | ev.Cleared(agent_id=ev.MAIN):
                self.members, self.mail, self._read = {}, {}, {}

    @property
    def present(self) -> dict[str, TeammateJoined]:
        """The teammates who have not shut down."""
        return {name: member for name, member in self.members.items() if not self._granted(member, "shutdown")}

    def next_id(self) -> str:
        return f"m{len(self.mail) + 1}"

    def name_of(self, agent_id: str) -> str:
        """The teammate's name, or nothing for another agent."""
        return next((name for name, member in self.members.items() if member.agent_id == agent_id), "")

    def is_read(self, mail: MailSent) -> bool:
        return mail.id in self._read

    def unread(self, name: str) -> list[MailSent]:
        return [mail for mail in self._since_joining(name) if mail.to == name and not self.is_read(mail)]

    def answer(self, request: MailSent) -> MailSent | None:
        return next((mail for mail in self.mail.values() if mail.reply_to == request.id), None)

    def open_requests(self, name: str) -> list[MailSent]:
        """The unanswered requests that were sent by or to someone."""
        return [mail for mail in self._since_joining(name) if mail.kind != "message" and not self.answer(mail)]

    def may_change(self, member: TeammateJoined) -> bool:
        return not member.plan_first or self._granted(member, "plan")

    def awaits_approval(self, member: TeammateJoined) -> bool:
        return any(request.kind == "plan" for request in self.open_requests(member.name))

    def _since_joining(self, name: str) -> list[MailSent]:
        """Someone's mail since they joined, since an earlier teammate may have had the same name."""
        since = self.members[name].seq if name in self.members else 0
        return [mail for mail in self.mail.values() if mail.seq > since and name in (mail.sender, mail.to)]

    def _granted(self, member: TeammateJoined, kind: str) -> bool:
        answers = (self.answer(mail) for mail in self._since_joining(member.name) if mail.kind == kind)
        return any(answer and answer.approve for answer in answers)


def mail_text(mails: list[MailSent]) -> str:
    """The mails as text for the recipient's conversation."""
    return "\n\n".join(f"{_heading(mail)}\n{mail.text}".rstrip() for mail in mails)


def local_mail_text(mails: list[MailSent]) -> str:
    """The same for the user, in the recipient's transcript. Empty in English."""
    parts = (f"{_local_heading(mail)}\n{mail.local_text or mail.text}".rstrip() for mail in mails)
    return "" if language() == "en" else "\n\n".join(parts)


def _local_heading(mail: MailSent) -> str:
    if mail.reply_to:
        text = marked("{sender} has approved request {id}" if mail.approve else "{sender} has refused request {id}")
    elif mail.kind == "message":
        text = marked("Mail from {sender}")
    else:
        text = marked(
            "{sender} asks to have a plan approved" if mail.kind == "plan" else "{sender} asks for a shutdown"
        )
    return tr(text, sender=mail_name(mail.sender), id=mail.reply_to)


def _heading(mail: MailSent) -> str:
    if mail.reply_to:
        return f"# {mail.sender} has {'approved' if mail.approve else 'refused'} your request {mail.reply_to}"
    if mail.kind == "message":
        return f"# Mail from {mail.sender}"
    wish = "approve this plan" if mail.kind == "plan" else "shut down"
    return f'# Request {mail.id}: {mail.sender} asks you to {wish}. Answer with send_message and reply_to="{mail.id}"'
