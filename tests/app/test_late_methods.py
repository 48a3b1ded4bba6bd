import dataclasses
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


@pytest.mark.skipif(not hasattr(dataclasses, "_create_fn"), reason="This Python compiles a class's methods together")
@pytest.mark.parametrize("on", [True, False])
def test_a_method_is_compiled_at_its_first_call_only_while_the_switch_is_on(on):
    late_methods.switch(on=on)
    try:
        kind = dataclasses.make_dataclass("Kind", ["x"])
    finally:
        late_methods.switch(on=False)

    def compiled():
        return [name for name in ("__init__", "__eq__") if getattr(kind, name).__code__.co_name == name]

    assert compiled() == ([] if on else ["__init__", "__eq__"])
    assert kind(1).x == 1
    assert compiled() == (["__init__"] if on else ["__init__", "__eq__"])
