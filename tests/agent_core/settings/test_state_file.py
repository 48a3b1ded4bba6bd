import pytest

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.state_file import StateFile


def test_an_edit_is_kept_unless_it_fails(tmp_path):
    state = StateFile(tmp_path / "new" / "state.json")
    assert state.read() == {}
    with state.edit() as data:
        data["路径\udcff"] = 1
    with pytest.raises(KeyError), state.edit() as data:
        data.clear()
        raise KeyError
    assert state.read() == {"路径\udcff": 1}


@pytest.mark.parametrize(("text", "expected"), [("{,", "line 1"), ("[]", "damaged"), ('{"version": 2}', "Upgrade")])
def test_a_damaged_or_newer_file_is_left_alone(tmp_path, text, expected):
    state = StateFile(tmp_path / "state.json")
    state.path.write_text(text)
    with pytest.raises(SettingsError, match=expected), state.edit() as data:
        data["a"] = 1
    assert state.path.read_text() == text
