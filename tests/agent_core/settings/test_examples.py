import re
import subprocess
import sys
from pathlib import Path

from jace.agent_core.settings.env_file import is_relevant
from jace.agent_core.settings.keys import all_keys

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "config.example.toml"
STALE = "config.example.toml is stale: run scripts/example-config"


def test_the_example_is_up_to_date(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "example-config", tmp_path / "fresh.toml"], check=True)
    assert EXAMPLE.read_text() == (tmp_path / "fresh.toml").read_text(), STALE


def test_the_example_as_it_is_changes_nothing(make_config, user_file):
    defaults = make_config().settings.model_dump()
    user_file.write_text(EXAMPLE.read_text())
    assert make_config().settings.model_dump() == defaults


def test_the_example_uncommented_is_valid_and_sets_every_key(make_config, user_file):
    text = re.sub(r"(?m)^# ", "", EXAMPLE.read_text())
    user_file.write_text(text)
    config = make_config(**dict.fromkeys(re.findall(r"\$\{(\w+)", text), "value"))
    empty = re.findall(r"(?m)^(\w+) = \{\}$", text)
    unset = [
        key for key in all_keys() if not any(f"{name}.".startswith(f"{'.'.join(key)}.") for name in config.sources)
    ]
    assert [key for key in unset if key[-1] not in empty] == [], STALE


def test_the_env_example_uncommented_is_valid(make_config, home):
    lines = re.findall(r"(?m)^# (\w+=.*)", (ROOT / ".env.example").read_text())
    (home / ".env").write_text("\n".join(lines))
    assert make_config().settings.limits.max_steps == 100
    assert all(is_relevant(line.partition("=")[0]) for line in lines)
