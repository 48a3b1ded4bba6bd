"""What one file says by itself: its scopes, the names that they bind, and the names that it uses."""

from typing import Literal

from msgspec import Struct

Ref = tuple[str, ...]
"""An expression as steps: a name or a head below, then members and operations. `a.b()` is `("a", "b", CALL)`."""

# Heads.
MODULE = ">"
"""The head of a `Ref` that is followed by a module as the import writes it."""
SCOPE = "@"
"""The head of a `Ref` that is followed by the index of a scope in the same file."""
UNKNOWN: Ref = ("?",)
OUTSIDE: Ref = ("!",)
"""What is known to be nothing that the project defines, such as a literal."""

# Operations.
CALL = "()"
INSTANCE = "{}"
SUPER = "^"
MAYBE = "~"
HELD = "="
"""Marks a variable whose later assignments are not followed: its type is certain, but not which function it holds."""

Accessor = Literal["get", "set"]

TYPES = ("class", "interface", "type")
ANY_NUMBER = 999


class Binding(Struct, array_like=True, gc=False):
    ref: Ref
    scope: int
    """Where the names of `ref` are looked up."""
    at: int = 0
    """The byte from which it holds, or 0 for all of its scope."""


class Scope(Struct, array_like=True, gc=False):
    kind: str
    """`file`, `block`, or the kind of a definition."""
    parent: int
    symbol: str = ""
    line: int = 1
    first_line: int = 1
    """Its first line, including its decorators and the comment above."""
    last_line: int = 1
    signature: str = ""
    names: dict[str, list[Binding]] = {}
    stars: list[Ref] = []
    """Modules all of whose names are in scope."""
    space: str = ""
    """A package or namespace, whose names it shares with other files."""
    private: set[str] = set()
    bases: list[Ref] = []
    owner: Ref = ()
    """The type that it adds to from outside, as does a Go method or a Rust `impl`."""
    returns: Ref = UNKNOWN
    arity: tuple[int, int] = (0, ANY_NUMBER)
    shape: str = ""
    """The types of its parameters, which tell an overload from an override."""
    declared: bool = False
    """Whether it is only declared here, with no body."""
    accessor: Accessor | None = None
    """Set for a property, which runs when it is read or assigned to."""

    @property
    def name(self) -> str:
        return self.symbol.rpartition(".")[2]


class Use(Struct, array_like=True, gc=False, frozen=True):
    relation: str
    ref: Ref
    scope: int
    """Where the names of `ref` are looked up."""
    source: int
    line: int
    column: int
    """The column of the end of the name, in bytes."""
    at: int
    arguments: int = -1
    bare: bool = False
    """Whether it is a member without brackets, and so a call only if that is a property."""


class Facts(Struct, array_like=True, gc=False):
    language: str = ""
    """The file's language. Empty for one that is skipped, or is a manifest."""
    prefix: str = ""
    """What qualifies its symbols."""
    scopes: list[Scope] = []
    uses: dict[str, list[Use]] = {}
    """The uses of names, by `word`."""
    renames: dict[str, set[str]] = {}
    """By `word`, the other names that it goes by here."""
    offered: set[str] | None = None
    """Python's `__all__`, or what a C file declares without defining it."""
    manifest: str = ""
    digest: str = ""
    """That of the bytes which were read."""


def word(ref: Ref) -> str:
    """The last name, bare of the marks that keep methods, macros and exports apart from other names."""
    last = ref[-1] if ref else ""
    if last.isidentifier():
        return last
    if last in (MAYBE, HELD):
        return word(ref[:-1])
    return "default" if last.startswith(MODULE) else last.rpartition(" ")[2].rstrip("()!")
