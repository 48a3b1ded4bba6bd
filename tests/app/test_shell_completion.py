"""The completion script, in a real bash."""

import subprocess

import pytest

from jace.app.flags import SUBCOMMANDS
from support.terminal import Terminal, installed


def script(shell):
    return subprocess.run([installed("jace"), "completion", shell], text=True, capture_output=True, check=True).stdout


@pytest.mark.installed
def test_bash_completes_subcommands_flags_choices_and_folders_even_with_broken_settings(project, home):
    (home / ".jace").mkdir()
    (home / ".jace" / "config.toml").write_text("broken = [")
    (project / "some-folder").mkdir()
    (home / "rc").write_text(f"{script('bash')}\nPS1='ready '")
    with Terminal(["bash", "--rcfile", str(home / "rc"), "-i"], project) as terminal:
        terminal.wait_for("ready")
        for typed, completed in {
            "jace doc\t--ti\t": "jace doctor --timeout",
            "jace task wo\t--wa\t": "jace task work --watch",
            "jace --ou\tjsonl -C so\t": "jace --output jsonl -C some-folder/",
            "jace-tui --ui in\t--dem\t": "jace-tui --ui inline --demo",
        }.items():
            terminal.send(f"\x15{typed}")
            terminal.wait_for(completed)


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_get_every_subcommand(shell):
    text = script(shell)
    assert [name for name in (*SUBCOMMANDS, "jace-tui", "max-cost") if name not in text] == []
