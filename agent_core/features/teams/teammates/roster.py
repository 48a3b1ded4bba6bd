"""The teammates of a session and their inboxes, folded from its log, so that both outlast a crash."""

from jace.agent_core import events as ev
from jace.agent_core.events.features import MailRead, MailSent, TeammateJoined

BOARD = "teammates"


class Roster:
    def __init__(self) -> None:
        self.mates: dict[str, TeammateJoined] = {}
        self.mail: dict[str, MailSent] = {}
        self._read: dict[str, int] = {}
        """By mail, the turn in which it was read."""

    def apply(self, event: ev.Event) -> None:
        match event:
            case TeammateJoined():
                self.mates[event.name] = event
            case MailSent():
                self.mail[event.id] = event
            case MailRead():
                self._read |= dict.fromkeys(event.ids, event.turn)
            case ev.Rewound():
                self.mates = {name: mate for name, mate in self.mates.items() if mate.turn < event.to_turn}
                self.mail = {name: mail for name, mail in self.mail.items() if mail.turn < event.to_turn}
                self._read = {name: turn for name, turn in self._read.items() if turn < event.to_turn}
            case ev.SessionStarted() | ev.Cleared(agent_id=ev.MAIN):
                self.mates, self.mail, self._read = {}, {}, {}

    @property
    def present(self) -> dict[str, TeammateJoined]:
        """Those who have not shut down."""
        return {name: mate for name, mate in self.mates.items() if not self._granted(mate, "shutdown")}

    def next_id(self) -> str:
        return f"m{len(self.mail) + 1}"

    def name_of(self, agent_id: str) -> str:
        """Empty for an agent that is no teammate."""
        return next((name for name, mate in self.mates.items() if mate.agent_id == agent_id), "")

    def is_read(self, mail: MailSent) -> bool:
        return mail.id in self._read

    def unread(self, name: str) -> list[MailSent]:
        return [mail for mail in self._since_joining(name) if mail.to == name and not self.is_read(mail)]

    def answer(self, request: MailSent) -> MailSent | None:
        return next((mail for mail in self.mail.values() if mail.reply_to == request.id), None)

    def open_requests(self, name: str) -> list[MailSent]:
        """Sent by or to someone."""
        return [mail for mail in self._since_joining(name) if mail.kind != "message" and not self.answer(mail)]

    def may_change(self, mate: TeammateJoined) -> bool:
        return not mate.plan_first or self._granted(mate, "plan")

    def awaits_approval(self, mate: TeammateJoined) -> bool:
        return any(request.kind == "plan" for request in self.open_requests(mate.name))

    def _since_joining(self, name: str) -> list[MailSent]:
        """A name can be given again, and the mail of its last bearer is not the new one's."""
        since = self.mates[name].seq if name in self.mates else 0
        return [mail for mail in self.mail.values() if mail.seq > since and name in (mail.sender, mail.to)]

    def _granted(self, mate: TeammateJoined, kind: str) -> bool:
        answers = (self.answer(mail) for mail in self._since_joining(mate.name) if mail.kind == kind)
        return any(answer and answer.approve for answer in answers)


def worded(mails: list[MailSent]) -> str:
    """For the recipient's conversation."""
    return "\n\n".join(f"{_heading(mail)}\n{mail.text}".rstrip() for mail in mails)


def _heading(mail: MailSent) -> str:
    if mail.reply_to:
        return f"# {mail.sender} has {'approved' if mail.approve else 'refused'} your request {mail.reply_to}"
    if mail.kind == "message":
        return f"# Mail from {mail.sender}"
    wish = "approve this plan" if mail.kind == "plan" else "shut down"
    return f'# Request {mail.id}: {mail.sender} asks you to {wish}. Answer with send_message and reply_to="{mail.id}"'
