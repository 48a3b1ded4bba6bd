"""An editor is given all of what the user is asked to approve."""

from pathlib import Path

from jace.agent_core.events.display import Display
from jace.app.acp.calls import displayed


def test_a_subject_too_long_for_a_title_and_a_change_without_a_diff_are_in_the_content():
    address = "https://example.com/" + "a" * 300 + "\u202e?end"
    for display, words in [
        (Display(verb="Fetch", subject=address), "a\\u202e?end"),
        (Display(verb="Delete", subject="data.bin", note="binary"), "Delete data.bin  binary"),
    ]:
        assert words in displayed(display, Path())[0].content.text
