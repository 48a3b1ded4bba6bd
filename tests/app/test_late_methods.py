import pickle
from dataclasses import FrozenInstanceError, dataclass, field, replace

import pytest

from jace.app import late_methods

late_methods.switch(on=True)
try:

    @dataclass(frozen=True, order=True)
    class Point:
        x: int
        name: str = field(default="p", repr=False)

    @dataclass(frozen=True)
    class Tagged(Point):
        tags: tuple = field(default_factory=tuple, kw_only=True)

    @dataclass(slots=True)
    class Slotted:
        self: int

finally:
    late_methods.switch(on=False)


@pytest.mark.parametrize("_call", ["first", "later"])
def test_dataclasses_behave_as_ever(_call):
    assert repr(Tagged(1, tags=("a",))) == "Tagged(x=1, tags=('a',))"
    assert Point(1) == Point(x=1) != Tagged(1)
    assert Point(1) < replace(Point(1), x=2)
    assert {Point(1): "found"}[pickle.loads(pickle.dumps(Point(1)))] == "found"
    assert Slotted(self=3).self == 3
    with pytest.raises(FrozenInstanceError):
        Tagged(1).x = 2
    with pytest.raises(TypeError, match=r"Point.__init__\(\) missing 1 required"):
        Point()
