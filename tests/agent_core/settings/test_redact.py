import pytest

from jace.agent_core.settings.redact import redact, redact_known


def test_known_keys_go_whole_and_placeholders_stay():
    secrets = ["abc12345", "abc12345-longer", "", "x", "ollama", "not-needed"]
    assert redact_known("abc12345-longer x ollama not-needed", secrets) == "[redacted] x ollama not-needed"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("key sk-proj-0123456789abcdefgh.", "key [redacted]."),
        ("0123456789abcdef0123456789abcdef.AbCdEfGh01234567", "[redacted]"),
        ("{'Authorization': 'Bearer abc'}", "{'Authorization': 'Bearer [redacted]'}"),
        ("GLM_API_KEY=abcdefgh12345678", "GLM_API_KEY=[redacted]"),
        ("https://ada:hunter2@proxy/v1", "https://ada:[redacted]@proxy/v1"),
    ],
)
def test_unknown_keys_go_by_their_shape_only_when_asked(text, expected):
    assert (redact(text, []), redact_known(text, [])) == (expected, text)


def test_ordinary_text_stays():
    text = "task-0123456789abcdefgh, the bearer of news, api_key = settings.api_key, http://localhost:80/a@b"
    assert redact(text, []) == text
