import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.load import load
from jace.agent_core.settings.trust import decide

VERSION_1 = Path(__file__).parent / "version_1"


def answer(config, agreed=True):
    for consent in config.pending:
        decide(config, consent, agreed)
    return load(config.origin)


def test_a_projects_settings_wait_for_a_yes_and_a_change_asks_again(make_config, project_file):
    project_file.write_text('[permissions]\nmode = "auto"')
    config = make_config()
    assert config.settings.permissions.mode == "ask"
    assert [(consent.path, consent.text) for consent in config.pending] == [(project_file, 'permissions.mode = "auto"')]
    assert answer(config).settings.permissions.mode == "auto"
    project_file.write_text('# only a comment\n[permissions]\nmode = "auto"')
    assert make_config().pending == ()
    project_file.write_text('[permissions]\nmode = "auto"\nallow = ["write_file"]')
    assert (make_config().settings.permissions.mode, len(make_config().pending)) == ("ask", 1)


def test_a_no_is_remembered_until_the_content_changes(make_config, project_file):
    project_file.write_text('model = "a"')
    config = answer(make_config(), agreed=False)
    assert (config.settings.model, config.pending[0].declined) == ("", True)
    project_file.write_text('model = "b"')
    assert not make_config().pending[0].declined


def test_only_jaces_variables_in_an_env_file_are_asked_about(make_config, project):
    env = project / ".env"
    env.write_text("DB=real\nSTRIPE_API_KEY=theirs\nGLM_API_KEY=")
    assert make_config().pending == ()
    env.write_text("DB=real\nHOST=one\nGLM_API_KEY=key-123456\nGLM_BASE_URL=http://${HOST}/v1")
    config = make_config()
    assert config.pending[0].text == 'GLM_API_KEY = (hidden)\nGLM_BASE_URL = "http://one/v1"'
    assert "GLM_API_KEY" not in config.variables
    assert answer(config).variables["GLM_BASE_URL"] == "http://one/v1"
    env.write_text(env.read_text().replace("real", "other"))
    assert make_config().pending == ()
    env.write_text(env.read_text().replace("one", "two"))
    assert "GLM_BASE_URL" not in make_config().variables


def test_the_question_shows_which_of_the_users_keys_is_wanted(make_config, project_file):
    project_file.write_text('api_key = "${OPENAI_API_KEY}"\nmodel = "a\\u202eb\\nc"')
    text = make_config(OPENAI_API_KEY="mine-123456").pending[0].text
    assert text == 'api_key = "${OPENAI_API_KEY}"\nmodel = "a\\u202eb\\nc"'


def test_the_flag_trusts_for_one_run(make_config, project_file):
    project_file.write_text('model = "a"')
    assert load(replace(make_config().origin, trust=True)).settings.model == "a"
    assert make_config().settings.model == ""


@pytest.mark.parametrize(
    ("name", "text"), [(".jace/config.toml", "a = ,"), (".jace/config.toml", "modl = 1"), (".env", "JACE_MODEL: m")]
)
def test_a_broken_file_is_an_error_only_once_trusted(make_config, project, project_file, name, text):
    (project / name).write_text(text)
    config = make_config()
    assert len(config.pending) == 1
    with pytest.raises(SettingsError, match="line 1"):
        load(replace(config.origin, trust=True))


def test_a_project_cannot_move_the_record_of_trust(make_config, home, project, project_file, user_file):
    user_file.write_text('[folders]\nstate = "${JACE_ELSEWHERE:-state}"')
    project_file.write_text('[folders]\nstate = "theirs"')
    (project / ".env").write_text('JACE_HOME=x\nJACE_FOLDERS__STATE=x\nJACE_FOLDERS={"state": "x"}\nJACE_ELSEWHERE=x')
    config = answer(make_config())
    assert (config.pending, config.folder("state")) == ((), home / ".jace" / "state")


def test_the_home_folder_as_project_asks_nothing_and_counts_once(make_config, home, user_file):
    user_file.write_text('[permissions]\ndeny = ["a"]')
    (home / ".env").write_text("JACE_MODEL=m")
    config = load(replace(make_config().origin, root=home))
    assert (config.pending, config.settings.model, config.settings.permissions.deny) == ((), "m", ("a",))


def test_a_damaged_record_is_reported(make_config, project_file):
    project_file.write_text('model = "a"')
    record = answer(make_config()).folder("state") / "trust.json"
    record.write_text('{"version": 1, "files": []}')
    with pytest.raises(SettingsError, match=r"trust\.json is damaged"):
        make_config()


def test_files_of_version_1_open(make_config, user_file, project_file):
    shutil.copy(VERSION_1 / "config.toml", user_file)
    project_file.write_text("[limits]\nmax_steps = 7")
    record = (VERSION_1 / "trust.json").read_text().replace('"/shop/.jace/config.toml"', json.dumps(str(project_file)))
    (user_file.parent / "state").mkdir()
    (user_file.parent / "state" / "trust.json").write_text(record)
    settings = make_config().settings
    assert (settings.models[settings.model].platform, settings.limits.max_steps) == ("glm", 7)


def test_the_warning_about_an_untrusted_file_says_that_its_deny_rules_hold(make_config, project_file):
    project_file.write_text('[permissions]\nmode = "auto"\ndeny = ["git_commit"]')
    config = make_config()
    assert (config.settings.permissions.mode, config.settings.permissions.deny) == ("ask", ("git_commit",))
    assert f"{project_file}, which you have not trusted. Any deny rules in it still hold." in config.pending[0].warning
