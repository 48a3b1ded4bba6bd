"""What calls a user who is looking elsewhere."""

from jace.agent_core.events import Summary, TurnEnded
from jace.app.notifications import notification

ITERM = {"TERM_PROGRAM": "iTerm.app"}


def ended(status="success", answer="Done", agent_id="main"):
    return TurnEnded(summary=Summary(status=status, answer=answer), agent_id=agent_id)


def test_a_desktop_notification_goes_only_to_terminals_that_know_it():
    assert notification(ended(), "desktop", ITERM) == "\x1b]9;Jace: Finished. Done\x1b\\\a"
    for method, environ in (("bell", ITERM), ("desktop", {"TERM": "xterm"}), ("desktop", {**ITERM, "TMUX": "x"})):
        assert notification(ended(), method, environ) == "\a"


def test_a_cancel_a_sub_agent_and_the_off_switch_call_nobody():
    assert not notification(ended("cancelled"), "desktop", ITERM)
    assert not notification(ended(agent_id="worker-1"), "desktop", ITERM)
    assert not notification(ended(), "off", ITERM)


def test_an_answer_cannot_end_the_sequence_early():
    sequence = notification(ended(answer="a\x07\x1b\\\x1b]0;title\x07\nb"), "desktop", ITERM)
    assert (sequence.count("\x1b"), sequence.count("\a")) == (2, 1)
