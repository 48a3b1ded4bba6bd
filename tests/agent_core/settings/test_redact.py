import pytest

from jace.agent_core.settings.redact import redact, redact_known


def test_known_keys_go_whole_and_placeholders_stay():
    secrets = ["abc12345", "abc12345-longer", "", "x", "ollama", "not-needed"]
    assert redact_known("abc12345-longer x ollama not-needed", secrets) == "[redacted] x ollama not-needed"


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("key {}.", "sk-proj-0123456789abcdefgh"),
        ("-{}", "sk_" + "live_4eC39HqLyjWDarjtT1zdp7"),
        ("{}", "0123456789abcdef0123456789abcdef.AbCdEfGh01234567"),
        ("{{'Authorization': 'Bearer {}'}}", "a8Zr2Lx9Tb4Wn6"),
        ("Authorization: Basic {}", "c2hvcDpwbHVtLTIyOTE="),
        ("GLM_API_KEY={}", "abcdefgh12345678"),
        ("12│+SMTP_PASSWORD={}\nPORT=1", "summer-lantern"),
        ("https://ada:{}@proxy/v1", "hunter2"),
        ("redis://:{}@cache", "p@ss-w0rd"),
        ("https://{}@example.com/a.git", "3f9a1c7e5b2d8046af13c9e7"),
        ("https://example.com/?access_token={}&page=2", "q8Zr2Lx9Tb4Wn6Yc1Hd5"),
        ('{{\\"clientSecret\\": \\"{}\\"}}', "q8Zr2Lx9Tb4Wn6Yc1Hd5"),
        ("  password: {}", "vK7-p2291!x"),
        ("密码 aws_secret_access_key = {}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY9z"),
    ],
)
def test_unknown_secrets_go_by_their_shape(around, secret):
    assert redact(around.format(secret)) == around.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "task-0123456789abcdefgh, the bearer of news, api_key = settings.api_key, http://localhost:80/a@b",
        "def sign(private_key: Ed25519PrivateKey, auth: OAuth2AuthSetting)",
        "token = base64.b64encode(raw_sha256_digest)",
        'login(password="testpassword123", token=tokens[0])',
        "postgres://user:password@localhost postgres://shop:${DB_PASSWORD}@db git+ssh://git@example.com",
        "MAX_TOKENS=100000\nPWD=/home/ada/project-2024\nTOKEN_FILE=/run/secrets/token1\nAPI_KEY=your-api-key-here",
        "cache_key = 3f9a1c7e5b2d8046af13c9e73f9a1c7e5b2d8046",
        "Author: ada2024@example.com\nclass='sk-toggleable__label-arrow2'",
        'if "-----BEGIN PRIVATE KEY-----" in text:\n    return True',
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text
