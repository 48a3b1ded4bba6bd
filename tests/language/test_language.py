import pickle

import pytest

from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.text.language import language_for, speaking, tr

RUNNING = "A turn is running on this context. Wait for it, or cancel it first."


@pytest.mark.parametrize(
    ("setting", "environ", "language"),
    [
        ("auto", {"LANG": "zh_CN.UTF-8"}, "zh"),
        ("auto", {"LANG": "zh_CN.UTF-8", "LC_ALL": "C.UTF-8"}, "en"),
        ("auto", {"LANG": "en_GB.UTF-8", "LC_MESSAGES": "zh_SG.GBK", "LC_ALL": ""}, "zh"),
        ("en", {"LANG": "zh_CN.UTF-8"}, "en"),
        ("zh", {"LANG": "C"}, "zh"),
    ],
)
def test_the_setting_goes_before_the_locale(setting, environ, language):
    assert language_for(setting, environ) == language


def test_an_error_is_english_for_a_model_and_chinese_for_a_person_also_inside_another():
    with speaking("zh"):
        error = JaceError("{error} {name}", error=ToolError(RUNNING), name="{a}.py")
        chinese = tr(RUNNING)
    assert (str(error), error.local) == (f"{RUNNING} {{a}}.py", f"{chinese} {{a}}.py")
    assert "取消" in pickle.loads(pickle.dumps(error)).local
    assert tr(RUNNING) == RUNNING
