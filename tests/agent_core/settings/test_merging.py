import pytest

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings import keys
from jace.agent_core.settings.layers import Entry, merge

VALUES = (0, 1, -1, 0.25, 5.0, 70_000, float("inf"), True, "", "7", "0.25", "yes", "null", "auto", [], ["a"], [1])


def outcome(*layers):
    try:
        return merge(layers, {}).settings
    except SettingsError as error:
        return str(error)


@pytest.mark.parametrize("table", ["limits", "models", "ui", "browser", "context_window"])
def test_a_value_means_the_same_whether_or_not_its_layer_overrides_another(table):
    other = [Entry(("version",), 1, "other")]
    for key in keys.all_keys((table,)):
        for value in VALUES:
            layer = [*other, Entry(key, value, "here")]
            assert outcome(layer) == outcome(other, layer), (key, value)
