"""Masking a stream, and putting values back in place of masks."""

import json

import pytest

from jace.agent_core.errors import ToolError
from jace.agent_core.secrets.events import MaskedStream
from jace.agent_core.secrets.secrets import Secrets

ONE, TWO = "q8Zr2Lx9Tb4Wn6Yc1Hd5", "J3fKs7Vg0Ap2Eu4Mm9Qx"
FILE = f'[test]\napi_key = "{ONE}"\n\n[live]\napi_key = "{TWO}"\nport = 1\n'


@pytest.fixture
def secrets(make_config, project):
    (project / ".env").write_text("DB_PASSWORD=plum-2291\n")
    return Secrets(make_config())


def test_a_known_value_is_masked_wherever_a_read_splits_it(secrets):
    text = "a plum-2291 b plum-"
    for cut in range(len(text)):
        stream = MaskedStream(secrets)
        assert stream(text[:cut], False) + stream(text[cut:], True) == "a [redacted] b plum-"


def test_the_secrets_of_a_large_state_file_are_masked_and_its_ids_are_not(make_config, project):
    resources = [{"etag": f"{TWO}{number}", "tags": {}} for number in range(10_000)]
    (project / "terraform.tfstate").write_text(json.dumps([*resources, {"master_password": ONE}], indent=2))
    assert Secrets(make_config()).mask(f"{ONE} and {TWO}7") == f"[redacted] and {TWO}7"


def test_a_stream_masks_what_the_whole_text_would(make_config):
    key = "-----BEGIN PRIVATE " + "KEY-----\n" + f"{ONE * 3}abcd\n" * 30 + "Ab1=\n-----END PRIVATE KEY-----\n"
    diff = "diff --git a/.env b/.env\n@@ -1 +1 @@\n" + " A=1\n" * 400 + "-pass: 'old-lantern'\n"
    text, config = ("word " * 300 + "\n").join(["", FILE, key, diff, FILE]), make_config()
    whole = Secrets(config).mask(text)
    assert whole.count("[redacted]") == 36

    for size in range(1024, 1600, 13):
        stream = MaskedStream(Secrets(config))
        assert (
            "".join(stream(text[at : at + size], False) for at in range(0, len(text), size)) + stream("", True) == whole
        )


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("port = 1", "port = 2"),
        lambda text: "\n\n".join(reversed(text.strip().split("\n\n"))),
        lambda text: text.partition("\n\n")[2],
        lambda text: text.replace('"\nport', '"  # rotate\nport'),
        lambda text: text.replace("[live]\napi_key", "[live]\nsigning"),
    ],
)
def test_a_change_to_the_masked_text_is_the_same_change_to_the_real_one(secrets, change):
    assert ONE not in (shown := secrets.mask(FILE))
    assert secrets.restore(change(shown), FILE) == change(FILE)


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ('api_key = "[redacted]"\n', FILE),
        ('a = "[redacted]"\nb = "[redacted]"\n', FILE),
        ("DB_PASSWORD=[redacted]\n", ""),
        ('connect(api_key="[redacted]", port=1)\n', ""),
    ],
)
def test_a_mask_that_cannot_be_placed_is_refused(secrets, new, old):
    secrets.mask(FILE)
    with pytest.raises(ToolError, match="stands for a secret"):
        secrets.restore(new, old)


def test_the_word_itself_can_be_written(secrets):
    code = 'def hide(text):\n    return "[redacted]"\n'
    assert secrets.restore(secrets.mask(FILE) + code, FILE) == FILE + code
