import base64
import os

from jace.agent_core.workspace.shell import environment, shell_command

KEY = "sk-test-0123456789abcdef"


def test_a_key_is_withheld_under_any_name(make_config):
    environ = environment(make_config(DEEPSEEK_API_KEY=KEY, HEADER=f"Bearer {KEY}", GITHUB_TOKEN="the-users-own-1"))
    assert KEY not in str(environ)
    assert environ["GITHUB_TOKEN"] == "the-users-own-1"


def test_a_placeholder_key_takes_no_innocent_variable_with_it(make_config):
    environ = environment(make_config(OPENAI_API_KEY="test", NODE_ENV="test"))
    assert (environ.get("OPENAI_API_KEY"), environ["NODE_ENV"]) == (None, "test")


def test_powershell_gets_the_command_with_no_quoting_to_go_wrong(tmp_path):
    (pwsh := tmp_path / ("pwsh.exe" if os.name == "nt" else "pwsh")).touch(0o755)
    command = "if ($true) { echo \"中文 'a'\" } # note"
    program, *options, script = shell_command(command, {"PATH": str(tmp_path)}, windows=True)
    assert (program, options[-1]) == (str(pwsh), "-EncodedCommand")
    assert command in base64.b64decode(script).decode("utf-16-le").splitlines()


def test_without_powershell_windows_uses_cmd(tmp_path):
    line = shell_command('dir "a b"', {"PATH": str(tmp_path), "COMSPEC": r"C:\Windows\cmd.exe"}, windows=True)
    assert line == r'"C:\Windows\cmd.exe" /d /s /c "dir "a b""'
