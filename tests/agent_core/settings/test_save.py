import multiprocessing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.load import load
from jace.agent_core.settings.save import save
from jace.agent_core.settings.state_file import StateFile


def test_a_first_save_makes_a_private_file(make_config):
    config = save(make_config(), {"platforms.glm.api_key": "k", ("models", "glm-5.3", "platform"): "glm", "model": "m"})
    assert (config.settings.model, config.settings.models["glm-5.3"].platform) == ("m", "glm")
    assert (config.file.stat().st_mode & 0o777, config.home.stat().st_mode & 0o777) == (0o600, 0o700)


def test_comments_line_ends_and_a_symlink_stay(make_config, user_file, tmp_path):
    target = tmp_path / "dotfiles.toml"
    target.write_bytes(b"# mine\r\n[limits]\r\nmax_steps = 1 # few\r\nrepeats = 4\r\n")
    target.chmod(0o644)
    user_file.symlink_to(target)
    save(make_config(), {"limits.max_steps": "2", "limits.repeats": None, "log.level": None})
    assert target.read_bytes() == b"# mine\r\n[limits]\r\nmax_steps = 2 # few\r\n"
    assert target.stat().st_mode & 0o777 == 0o644
    assert save(make_config(), {"api_key": "k"}).settings.api_key == "k"
    assert (user_file.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize(
    "text",
    [
        "platforms = { a = { api_key = 'a' } }",
        "platforms.a.api_key = 'a'\n[log]",
        "[platforms]\na.api_key = 'a'",
        "[platforms.a]\napi_key = 'a'\n[log]\n[platforms.c]",
    ],
)
def test_any_style_of_table_can_be_added_to(make_config, user_file, text):
    user_file.write_text(text)
    saved = save(make_config(), {"platforms.b": {"api_key": "b"}, "platforms.a.series": "glm", "model": "m"}).settings
    assert (saved.platforms["a"].api_key, saved.platforms["a"].series) == ("a", "glm")
    assert (saved.platforms["b"].api_key, saved.model) == ("b", "m")
    assert "a" not in save(make_config(), {"platforms.a": None}).settings.platforms


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["${", "$", "}", "HOME", ":-", '"', "\\", "\n", "\x1b", "密"])).map("".join))
def test_saved_text_comes_back_as_it_was(make_config, text):
    save(make_config(), {"api_key": text})
    assert make_config().settings.api_key == text.strip()


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ('model = "a",', {"model": "b"}, "line 1: not valid TOML"),
        ("version = 2", {"model": "b"}, "Upgrade Jace"),
        ("", {"limits.max_steps": 0}, "Not saved: limits.max_steps must be greater than 0"),
        ("", {"modle": "b"}, "Did you mean model"),
        ("", {"models.a.id": "b"}, "models.a.platform is missing"),
        ("", {"model": "\ud800"}, "Not saved"),
    ],
)
def test_a_refused_save_changes_nothing(make_config, user_file, text, values, expected):
    config = make_config({"limits.max_steps": 5})
    user_file.write_text(text)
    with pytest.raises(SettingsError, match=expected):
        save(config, values)
    assert user_file.read_text() == text


def test_a_key_is_never_saved_into_the_project(make_config, project):
    (project / "jace.toml").write_text("")
    config = load(replace(make_config().origin, config_file=project / "jace.toml"))
    with pytest.raises(SettingsError, match="in the project"):
        save(config, {"platforms.glm.api_key": "k"})
    assert save(config, {"model": "m"}).sources["model"] == str(project / "jace.toml")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_ten_processes_at_once_lose_nothing(make_config):
    config, forking = make_config(), multiprocessing.get_context("fork")
    state, start = StateFile(config.folder("state") / "rules.json"), forking.Barrier(10)

    def write(name):
        start.wait()
        save(config, {f"platforms.{name}.api_key": name})
        with state.edit() as data:
            data[name] = True

    processes = [forking.Process(target=write, args=[name]) for name in "abcdefghij"]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert set(make_config().settings.platforms) == set(state.read()) == set("abcdefghij")
