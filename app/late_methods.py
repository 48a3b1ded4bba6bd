"""Has dataclasses compile each of their methods when it is first called, not when they are defined.

Before Python 3.13 a frozen dataclass takes six runs of the compiler. A launch defines two hundred of them, most in
libraries, and calls few of their methods. Only Jace's own programs do this, never a program that embeds the core.
"""

import dataclasses
import inspect
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

_COMPILE = vars(dataclasses).get("_create_fn")
_NO_SIGNATURES = SimpleNamespace(**vars(inspect) | {"signature": lambda _: ""})
"""A dataclass with no docstring would get the signature of a stand-in as one."""


def switch(on: bool) -> None:
    """Affects the classes that are defined from now on."""
    if _COMPILE:
        vars(dataclasses)["_create_fn"] = partial(_stand_in, _COMPILE) if on else _COMPILE
        vars(dataclasses)["inspect"] = _NO_SIGNATURES if on else inspect


def _stand_in(build: Callable[..., Any], name: str, *source: Any, **scope: Any) -> Callable[..., Any]:
    @cache
    def compiled(kind: type) -> Any:
        real = build(name, *source, **scope)
        real.__qualname__ = method.__qualname__
        for owner in kind.__mro__:
            if vars(owner).get(name) is method:
                setattr(owner, name, real)
        return real

    def method(self: object, /, *arguments: Any, **options: Any) -> Any:
        kind: type = type(self)
        return compiled(kind)(self, *arguments, **options)

    method.__name__ = name
    return method
