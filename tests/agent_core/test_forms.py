"""What is typed into a form."""

import pytest

from jace.agent_core.events.forms import Field

SIZES = {"s": "Small", "l": "Large"}


@pytest.mark.parametrize(
    ("field", "typed", "value"),
    [
        ({"kind": "integer"}, " １２ ", 12),
        ({"kind": "number", "default": 1.5}, "", 1.5),
        ({"kind": "boolean"}, "否", False),
        ({"options": SIZES}, "large", "l"),
        ({"kind": "array", "options": SIZES}, "Small，l, s", ["s", "l"]),
        ({"format": "date"}, "2030-01-31", "2030-01-31"),
    ],
)
def test_text_becomes_the_fields_value(field, typed, value):
    assert Field(name="x", label="X", **field).read(typed) == value


@pytest.mark.parametrize(
    ("field", "typed", "problem"),
    [
        ({"required": True}, " ", "X is required"),
        ({"kind": "integer"}, "1.5", "a whole number"),
        ({"kind": "number"}, "nan", "a number"),
        ({"most": 2}, "abc", "at most 2 characters"),
        ({"options": SIZES}, "m", "one of: s"),
        ({"format": "email"}, "li", "an e-mail address"),
    ],
)
def test_a_bad_value_is_told_what_fits(field, typed, problem):
    with pytest.raises(ValueError, match=problem):
        Field(name="x", label="X", **field).read(typed)
