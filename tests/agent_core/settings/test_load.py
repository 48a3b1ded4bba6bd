import os

import pytest
from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

KEY = "sk-0123456789-private"


def test_each_layer_beats_the_weaker_ones(home, project, user_file, project_file):
    files = [project / ".env", home / ".env", project_file, user_file]
    for number, file in enumerate(files):
        file.write_text(f"JACE_MODEL=m{number}" if file.name == ".env" else f'model = "m{number}"')
    origin = Origin(project, {"HOME": str(home), "JACE_MODEL": "variable"}, {"model": "flag"}, trust=True)
    assert (load(origin).settings.model, load(origin).sources["model"]) == ("flag", "--model")
    origin = replace(origin, flags={})
    assert (load(origin).settings.model, load(origin).sources["model"]) == ("variable", "JACE_MODEL")
    origin = replace(origin, environ={"HOME": str(home), "JACE_MODEL": ""})
    for number, file in enumerate(files):
        assert load(origin).settings.model == f"m{number}"
        assert str(file) in load(origin).sources["model"]
        file.unlink()


def test_rules_add_up_and_tables_merge(make_config, user_file):
    user_file.write_text('[permissions]\ndeny = ["a"]\nallow = "one"\n[limits]\nrepeats = 9')
    settings = make_config({"permissions.deny": ["c"], "limits.max_steps": 2}, JACE_PERMISSIONS__DENY='["b"]').settings
    assert (settings.permissions.deny, settings.permissions.allow) == (("a", "b", "c"), ("one",))
    assert (settings.limits.repeats, settings.limits.max_steps) == (9, 2)


def test_the_environment_of_the_process_is_neither_read_nor_changed(home, project, monkeypatch):
    for name in ("JACE_MODEL", "MODEL", "model"):
        monkeypatch.setenv(name, "leaked")
    (project / ".env").write_text(f"DB=real\nGLM_API_KEY={KEY}")
    before = dict(os.environ)
    config = load(Origin(project, {"HOME": str(home)}, trust=True))
    assert config.settings.model == ""
    assert config.variables == {"HOME": str(home), "GLM_API_KEY": KEY}
    assert dict(os.environ) == before
    assert {path.name for path in home.rglob("*.json")} == {"projects.json"}


def test_a_variable_reaches_a_name_that_it_cannot_spell(make_config, user_file):
    user_file.write_text('[platforms.My-Box]\nbase_url = "http://localhost:1/v1"')
    config = make_config(JACE_PLATFORMS__MY_BOX__API_KEY=KEY, JACE_SOMETHING_ELSE="1")
    assert {name: platform.api_key for name, platform in config.settings.platforms.items()} == {"My-Box": KEY}


def test_variables_expand_in_strings(make_config, user_file):
    user_file.write_text('model = "${A}/${EMPTY:-${A}}/$${A}/$A"\n[limits]\nmax_steps = "${STEPS:-7}"')
    settings = make_config(A="${B}", EMPTY="").settings
    assert (settings.model, settings.limits.max_steps) == ("${B}/${B}/${A}/$A", 7)


def test_a_missing_variable_stops_only_the_platform_that_needs_it(make_config, user_file):
    user_file.write_text('[platforms.work]\napi_key = "${WORK_KEY}"\n[models.big]\nplatform = "work"')
    config = make_config(JACE_MODEL="other")
    assert config.settings.platforms["work"].api_key == ""
    with pytest.raises(SettingsError, match=r"line 2: platforms\.work\.api_key needs the variable WORK_KEY"):
        config.check_platform("work")
    for model in ("big", "work", "work/small"):
        with pytest.raises(SettingsError, match="WORK_KEY"):
            make_config(JACE_MODEL=model)


def test_all_keys_are_known_as_secrets_and_none_is_in_the_repr(make_config, user_file, home):
    user_file.write_text('api_key = "overridden-1"\n[platforms.glm]\napi_key = "${MINE}"')
    (home / ".env").write_text("MINE=expanded-2\nKIMI_API_KEY=dotenv-3")
    config = make_config(JACE_API_KEY=KEY, OTHER_API_KEY="other-4")
    assert config.secrets == {"overridden-1", "expanded-2", "dotenv-3", KEY, "other-4"}
    assert not any(secret in repr(config) for secret in config.secrets)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# c\n[limits]\n\nmax_step = 3", "line 4: limits.max_step is not a setting. Did you mean limits.max_steps?"),
        ("[limit]\nmax_steps = 3", "line 1: limit is not a setting. Did you mean limits?"),
        ("max_steps = 3", "Did you mean limits.max_steps?"),
        ('[log]\nmodel = "m"', "Did you mean model? It goes above the first [table]."),
        ("[log]\nzzz = 1", "use one of: level"),
        ('[log]\nlevel = "loud"', "line 2: log.level must be 'debug', 'info', 'warning', 'error' or 'off'."),
        ("[limits]\nmax_steps = 0", "limits.max_steps must be greater than 0."),
        ("[limits]\nmax_steps = true", "must be a number"),
        ("[limits]\nmax_cost = nan", "limits.max_cost must be greater than 0."),
        ("[limits]\nmax_cost = inf", "limits.max_cost must be a finite number."),
        (f'context_window = "{KEY}"', "context_window must be a whole number."),
        (f'api_key = ["{KEY}"]', "api_key must be text"),
        ("[permissions]\nallow = [\n'a',\n1]", "line 2: permissions.allow must be text"),
        ("limits = 3", "limits is a table"),
        ("\n[models.big]\nid = 'x'", "models.big.platform is missing"),
        ("[models.glm-5.3]\nplatform = 'glm'", 'needs quotes: [models."glm-5.3"]'),
        ('model = "${NOPE}"', "line 1: model needs the variable NOPE"),
        (f"\napi_key = {KEY}", "line 2: not valid TOML (Invalid value). Text needs quotes"),
        ('model = "m",\n', "stray comma"),
        ("```toml", "Markdown"),
        ("model = “m”", "plain quotes"),
        ("version = 2\nnew_thing = 1", "Upgrade Jace"),
    ],
)
def test_a_bad_setting_gets_its_file_key_and_fix(make_config, user_file, text, expected):
    user_file.write_text(text)
    with pytest.raises(SettingsError) as error:
        make_config()
    assert str(error.value).startswith(str(user_file))
    assert expected in str(error.value)
    assert KEY not in str(error.value)


@pytest.mark.parametrize(
    ("flags", "variables", "expected"),
    [
        ({"limits.max_steps": -1}, {}, "--max-steps: limits.max_steps must be greater than 0"),
        ({}, {"JACE_CONTEXT_WINDOW": "big"}, "JACE_CONTEXT_WINDOW: context_window must be a whole number"),
        ({}, {"JACE_LIMITS_MAX_STEPS": "3"}, "Did you mean JACE_LIMITS__MAX_STEPS"),
        ({}, {"JACE_BASEURL": "x"}, "Did you mean JACE_BASE_URL"),
        ({}, {"JACE_PERMISSIONS__DENY": "[a"}, "not valid JSON"),
    ],
)
def test_a_bad_flag_or_variable_is_named(make_config, flags, variables, expected):
    with pytest.raises(SettingsError, match=expected):
        make_config(flags, **variables)


@pytest.mark.parametrize("line", ["JACE_CONTEXT_WINDOW=big", "JACE_MODEL: m", "JACE_MODEL=${NOPE}", 'JACE_MODEL="m'])
def test_a_bad_line_of_an_env_file_is_found(make_config, home, line):
    (home / ".env").write_text(f"another program's line\n\n{line}\n")
    with pytest.raises(SettingsError, match=r"\.env, line 3: "):
        make_config()


def test_a_named_file_replaces_the_users_and_must_exist(make_config, user_file, tmp_path):
    user_file.write_text('model = "usual"')
    origin = replace(make_config().origin, config_file=tmp_path / "other.toml")
    with pytest.raises(SettingsError, match=r"other\.toml: (No such file|File not found|The system cannot find)"):
        load(origin)
    origin.config_file.write_text("")
    assert load(origin).settings.model == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_read_the_same_however_they_are_saved(make_config, user_file, home, encoding, line_end):
    text = '# 设置\nmodel = " 模型 "\n[permissions]\n\u3000mode =\u3000"Ｒead_Only"\n'
    user_file.write_text(text, encoding=encoding, newline=line_end)
    text = f"# 密钥\n export JACE_API_KEY = {KEY} \nJACE_BASE_URL= # none\nset JACE_LOG__LEVEL=“DEBUG”\n"
    (home / ".env").write_text(text, encoding=encoding, newline=line_end)
    settings = make_config().settings
    assert (settings.model, settings.permissions.mode) == ("模型", "read-only")
    assert (settings.api_key, settings.base_url, settings.log.level) == (KEY, "", "debug")


def test_western_accents_are_not_taken_for_chinese(make_config, user_file):
    user_file.write_text('model = "modèle"', encoding="cp1252")
    assert make_config().settings.model == "modèle"


def test_an_env_that_is_no_file_is_skipped(make_config, home, project):
    (project / ".env").mkdir()
    (home / ".env").symlink_to(home / ".env")
    assert make_config().pending == ()


def test_state_folders_can_be_moved(make_config, home):
    (home / ".env").write_text("JACE_HOME=~/elsewhere")
    config = make_config(JACE_FOLDERS__LOGS="~/logs")
    assert (config.folder("logs"), config.folder("state")) == (home / "logs", home / "elsewhere" / "state")


def test_a_value_that_a_stronger_layer_overrides_needs_none_of_its_variables(make_config, user_file):
    user_file.write_text('[ui]\ntheme = "${UNSET}"\nmouse = false\n')
    config = make_config(JACE_UI__THEME="light")
    assert (config.settings.ui.theme, config.settings.ui.mouse) == ("light", False)
    assert (config.sources["ui.theme"], config.sources["ui.mouse"]) == ("JACE_UI__THEME", str(user_file))
