import re
from pathlib import Path

from jace.agent_core.settings.env_file import is_relevant
from jace.agent_core.settings.keys import all_keys

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "config.example.toml"


def test_the_example_as_it_is_changes_nothing(make_config, user_file):
    defaults = make_config().settings
    user_file.write_text(EXAMPLE.read_text())
    assert make_config().settings == defaults


def test_the_example_uncommented_is_valid_and_short(make_config, user_file):
    user_file.write_text(re.sub(r"(?m)^# ", "", EXAMPLE.read_text()))
    assert 30 < len(make_config().sources) < 50


def test_the_reference_has_every_key_and_each_takes_the_default_shown(make_config, user_file):
    defaults, listed, lines = make_config().settings, [], []
    for part in (ROOT / "docs/settings-reference.md").read_text().split("\n## ")[1:]:
        table = "".join(re.findall(r"\A`\[(.+)\]`", part))
        for name, default in re.findall(r"(?m)^\| `(\w+)` \| [^|]+ \| (?:not set|`(.+?)`) \|", part):
            listed.append(key := f"{table}.{name}".lstrip("."))
            if default and "NAME" not in key:
                lines.append(f"{key} = {default}")
    assert sorted(listed) == sorted(".".join(key) for key in all_keys())
    user_file.write_text("\n".join(lines))
    config = make_config()
    assert len(config.sources) > 150
    assert config.settings == defaults


def test_the_env_example_uncommented_is_valid(make_config, home):
    lines = re.findall(r"(?m)^# (\w+=.*)", (ROOT / ".env.example").read_text())
    (home / ".env").write_text("\n".join(lines))
    assert make_config().settings.limits.max_steps == 100
    assert all(is_relevant(line.partition("=")[0]) for line in lines)
