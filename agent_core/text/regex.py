"""Regular expressions that are compiled when first used."""

import re
from typing import Any, AnyStr, cast


class _Uncompiled:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self.pattern, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := getattr(re.compile(self.pattern, self._flags), name))
        return value


def regex(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Like `re.compile`, for a module's constants: compiling them all at import is a twentieth of the launch.

    Call its methods. It cannot be passed to the functions of `re`.
    """
    return cast("re.Pattern[AnyStr]", _Uncompiled(source, flags))
