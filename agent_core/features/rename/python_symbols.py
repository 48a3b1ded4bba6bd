"""A program that finds all occurrences of one Python symbol. It reads a request as JSON, and prints the answer.

libcst settles the variables of each file. jedi follows imports, attributes, keyword arguments and base classes, one
place at a time, since its own search for references stops silently at 30 files. None of the project's code is run.
"""

import gc
import sys
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jedi
import libcst
import msgspec
from libcst.metadata import ClassScope, GlobalScope
from msgspec import Struct
from parso.grammar import load_grammar
from parso.utils import python_bytes_to_unicode

from jace.agent_core.errors import JaceError
from jace.agent_core.features.rename.python_names import Occurrence, Place, depth, holder, read_names
from jace.agent_core.text.language import Language, Message, use_language

_TRIES_IN_VAIN = 3
_IMPORTER = "__importer__.py"
"""The name of a module that is only imagined."""


class Request(Struct, frozen=True):
    root: str
    folders: list[str]
    packages: list[str]
    """Where the project's own modules are, and its installed ones."""
    texts: dict[str, str]
    path: str
    line: int | None
    owner: str
    name: str
    new_name: str
    language: Language = "en"


class Refusal(JaceError):
    """Raised with the reason why the symbol cannot be renamed."""


class Inference:
    """What jedi knows. It fails in many ways on unusual code, and then knows nothing."""

    def __init__(self, request: Request) -> None:
        path = [*request.folders, sysconfig.get_path("stdlib"), *request.packages]
        self._project = jedi.Project(request.root, sys_path=path, load_unsafe_extensions=False)
        self._environment = jedi.InterpreterEnvironment()
        self._texts = request.texts
        self._scripts: dict[str, Any] = {}
        self._in_vain: Counter[str] = Counter()
        self._classes = cache(self._read_classes)
        self._bases = cache(self._infer_bases)
        self._imported = cache(self._follow_import)

    def targets(self, occurrence: Occurrence) -> list[Any]:
        """Where a name is defined. A script gives up after some amount of work, so a fresh one gets a second try."""
        place, file = occurrence.place, Path(occurrence.place.path)
        # A plain import means the same throughout a folder, so jedi need not parse each file that has it.
        if occurrence.source and file.suffix == ".py" and "sys.path" not in self._texts[place.path]:
            found = self._imported(file.parent, f"from {occurrence.source} import {occurrence.name}")
            if found and all(each.module_path not in (file, file.with_name(_IMPORTER)) for each in found):
                return found
        is_used = place.path in self._scripts
        found = self._goto(place)
        if not found and is_used and self._in_vain[place.path] < _TRIES_IN_VAIN:
            del self._scripts[place.path]
            self._in_vain[place.path] += not (found := self._goto(place))
        return found

    def _follow_import(self, folder: Path, statement: str) -> list[Any]:
        with suppress(Exception):
            script = jedi.Script(
                statement, path=folder / _IMPORTER, project=self._project, environment=self._environment
            )
            return list(script.goto(1, len(statement)))
        return []

    def _goto(self, place: Place) -> list[Any]:
        with suppress(Exception):
            return list(self._script(place.path).goto(place.line, place.column))
        return []

    def ancestors(self, of: Place) -> list[Place]:
        """A class, and those that it inherits from."""
        found = [of]
        for each in found:
            found += [base for base in self._bases(each) if base not in found]
        return found

    def has_member(self, of: Place, name: str) -> bool:
        """Whether the class itself defines the name, in its body or on `self`."""
        if not (node := self._classes(of.path).get(of[1:])):
            return False
        for leaf in node.get_root_node().get_used_names().get(name, ()):
            if (statement := leaf.get_definition(include_setitem=False)) is None:
                continue
            if leaf.get_previous_leaf() == ".":
                is_own = leaf.get_previous_leaf().get_previous_leaf().value in ("self", "cls")
                if is_own and statement.search_ancestor("classdef") is node:
                    return True
            elif statement.search_ancestor("classdef", "funcdef", "lambdef") is node:
                return True
        return False

    def _text(self, path: str) -> str:
        return self._texts.get(path) or python_bytes_to_unicode(Path(path).read_bytes(), errors="replace")

    def _script(self, path: str) -> Any:
        if path not in self._scripts:
            text = self._text(path)
            self._scripts[path] = jedi.Script(text, path=path, project=self._project, environment=self._environment)
        return self._scripts[path]

    def _read_classes(self, path: str) -> dict[tuple[int, ...], Any]:
        with suppress(OSError):
            keywords = load_grammar().parse(self._text(path)).get_used_names().values()
            return {leaf.start_pos: leaf.parent for each in keywords for leaf in each if _names_class(leaf)}
        return {}

    def _infer_bases(self, of: Place) -> list[Place]:
        node, found = self._classes(of.path).get(of[1:]), list[Place]()
        if not (listed := node and node.get_super_arglist()):
            return found
        for base in listed.children[::2] if listed.type == "arglist" else [listed]:
            if base.type == "argument":
                continue
            is_generic = base.get_last_leaf() == "]"
            leaf = base.children[-1].get_previous_leaf() if is_generic else base.get_last_leaf()
            with suppress(Exception):
                inferred = self._script(of.path).infer(*leaf.start_pos)
                found += [_place_of(each) for each in inferred if each.type == "class" and each.line]
        return found


def _names_class(leaf: Any) -> bool:
    return bool(leaf.parent.type == "classdef" and leaf.parent.name is leaf)


def _place_of(name: Any) -> Place:
    return Place(str(name.module_path), name.line or 0, name.column or 0)


class Symbols:
    """Sorts the occurrences of a name into symbols, by joining those that must be renamed together."""

    def __init__(self, request: Request) -> None:
        self._request, self._jedi = request, Inference(request)
        self._joined: dict[Hashable, Hashable] = {}
        self._files: dict[str, list[Occurrence]] = {}
        self._at: dict[Place, Occurrence] = {}
        self._followed: set[Occurrence] = set()
        self._fixed: dict[Occurrence, Message] = {}
        """Those that cannot be renamed, with the reason."""
        self._unknown: set[Occurrence] = set()
        self._unparsed: list[Place] = []

    def answer(self) -> dict[str, Any]:
        request = self._request
        choices = self._choices()
        if len(choices) != 1:
            return {"choices": [each.place for each in choices]}
        (chosen,) = choices
        is_local = chosen.scope and not isinstance(chosen.scope, GlobalScope | ClassScope)
        if not is_local or any(each.is_parameter or each.is_import for each in self._with(chosen)):
            for path in request.texts:
                self._read(path)
            self._follow_all(chosen)
        renamed = self._with(chosen)
        if reason := next((self._fixed[each] for each in renamed if each in self._fixed), ""):
            raise Refusal("{name} {reason}.", name=request.name, reason=reason)
        if not any(each.defines for each in renamed):
            raise Refusal(
                "The definition of this {name} was not found. Give the file and line that define it.", name=request.name
            )
        if collisions := list(self._collisions(renamed)):
            return {"collisions": collisions}
        return {"places": [each.place for each in renamed], "left": self._left(renamed)}

    def _read(self, path: str) -> list[Occurrence]:
        """The file's occurrences of the old name."""
        request = self._request
        if path not in self._files:
            text = request.texts[path].replace("\r\n", "\n").replace("\r", "\n")
            try:
                self._files[path] = read_names(path, text, (request.name, request.new_name))
            except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError) as error:
                if path == request.path:
                    raise Refusal(
                        "Line {line} of the file does not parse.", line=getattr(error, "editor_line", 1)
                    ) from None
                self._files[path] = []
                self._unparsed += [
                    Place(path, at, 0) for at, row in enumerate(text.split("\n"), 1) if request.name in row
                ]
            module = Path(path).with_suffix("")
            has_stub = all(f"{module}{suffix}" in request.texts for suffix in (".py", ".pyi"))
            for each in self._files[path]:
                if each.name == request.name:
                    self._at[each.place] = each
                    self._join(each, each.scope or each)
                    if _is_member(each):
                        self._join(each, each.owner)
                    if (
                        has_stub
                        and (each.defines or each.is_import)
                        and each.kind != "module"
                        and _sort(each) != "local"
                    ):
                        self._join(each, (module, each.owner_name, _sort(each)))
        return [each for each in self._files[path] if each.name == request.name]

    def _top(self, item: Hashable) -> Hashable:
        while (above := self._joined.get(item, item)) != item:
            self._joined[item] = self._joined.get(above, above)
            item = above
        return item

    def _join(self, one: Hashable, other: Hashable) -> None:
        self._joined[self._top(one)] = self._top(other)

    def _with(self, occurrence: Occurrence) -> list[Occurrence]:
        return [each for each in self._at.values() if self._top(each) == self._top(occurrence)]

    def _choices(self) -> list[Occurrence]:
        """One occurrence for each symbol that the request may mean."""
        request = self._request
        found = [each for each in self._read(request.path) if each.kind != "string"]
        if request.line:
            found = [each for each in found if each.place.line == request.line]
        elif request.owner:
            in_module = request.owner in Path(request.path).with_suffix("").parts[-2:]
            owned = [each for each in found if each.owner_name == request.owner]
            found = owned or [each for each in found if in_module and isinstance(each.scope, GlobalScope)]
        # What the file defines or imports goes before its local variables, and those before what it only uses.
        bound = [each for each in found if each.defines or (each.is_import and each.kind != "module")]
        found = [each for each in bound if _sort(each) in ("global", "member")] or bound or found
        found = [each for each in found if each.kind != "module"] or found
        for each in found:
            self._follow(each)
        return list({self._top(each): each for each in reversed(found)}.values())

    def _follow_all(self, chosen: Occurrence) -> None:
        """Follow the occurrences that may belong to the symbol. Which those are depends on what it has proved to be."""
        while True:
            kinds = {_sort(each) for each in self._with(chosen)}
            waiting = [each for each in self._at.values() if each not in self._followed and _may_join(each, kinds)]
            if not waiting:
                return
            for each in waiting:
                self._follow(each)

    def _follow(self, occurrence: Occurrence) -> None:
        if occurrence in self._followed:
            return
        self._followed.add(occurrence)
        if occurrence.kind == "module":
            self._fixed[occurrence] = Message("is a module. Move its file, then edit the imports")
        elif _is_member(occurrence) and (occurrence.defines or self._join_relatives(occurrence)):
            self._join_relatives(occurrence)
        elif occurrence.is_parameter:
            self._join_overrides(occurrence)
        elif occurrence.is_import or (occurrence.scope is None and occurrence.kind != "string"):
            self._join_targets(occurrence)

    def _join_relatives(self, member: Occurrence) -> bool:
        """Join a member with those of the base classes. Returns whether one of them, or its own class, defines it."""
        assert member.owner
        owners = [each for each in self._jedi.ancestors(member.owner) if self._jedi.has_member(each, member.name)]
        for owner in owners:
            if owner.path in self._request.texts:
                self._read(owner.path)
                self._join(member, owner)
            else:
                self._fixed[member] = Message(
                    "is inherited from {name}, outside the project's source", name=Path(owner.path).name
                )
        if member.name.startswith("__") and member.name.endswith("__"):
            self._fixed[member] = Message("is called by Python itself")
        return bool(owners)

    def _join_overrides(self, parameter: Occurrence) -> None:
        """A method's parameter keeps one name in all its overrides, and in all overloads of a function."""
        if parameter.method_of and parameter.owner_name not in ("__init__", "__new__"):
            for owner in self._jedi.ancestors(parameter.method_of):
                if owner.path in self._request.texts and self._jedi.has_member(owner, parameter.owner_name):
                    self._join(parameter, (owner, parameter.owner_name))
        elif parameter.owner and parameter.scope:
            self._join(parameter, (parameter.scope.parent, parameter.owner_name))

    def _join_targets(self, occurrence: Occurrence) -> None:
        inside, outside = list[Occurrence](), list[Any]()
        for target in self._jedi.targets(occurrence):
            if (place := _place_of(target)).path in self._request.texts:
                self._read(place.path)
            if place != occurrence.place:
                inside += [self._at[place]] if place in self._at else []
                outside += [] if place in self._at else [target]
        if outside and not inside:
            is_module = outside[0].type in ("module", "namespace")
            reason = (
                Message("is a module. Move its file, then edit the imports")
                if is_module
                else Message("is defined outside the project")
            )
            self._fixed[occurrence] = reason
        elif outside or not inside:
            self._unknown.add(occurrence)
        else:
            for target in inside:
                self._join(occurrence, target)
                self._follow(target)

    def _collisions(self, renamed: list[Occurrence]) -> Iterator[Place]:
        """The occurrences of the new name that would hide the symbol, or be hidden by it."""
        old, new = self._request.name, self._request.new_name
        scopes = {each.scope for each in renamed if each.scope}
        hiding = {
            found
            for each in renamed
            if each.kind == "variable" and (found := holder(new, each.seen_from)) and depth(found) >= depth(each.scope)
        }
        classes = {each.owner for each in renamed if _is_member(each) and each.owner}
        above = {ancestor for each in classes for ancestor in self._jedi.ancestors(each)}
        for each in (each for file in self._files.values() for each in file if each.name == new):
            if each.kind in ("variable", "module"):
                own = each.scope or holder(new, each.seen_from)
                nearer = holder(old, each.seen_from)
                if own in hiding or (each.kind == "variable" and nearer in scopes and depth(nearer) >= depth(own)):
                    yield each.place
            owner = each.owner if classes and _is_member(each) and each.defines else None
            if owner and (owner in above or classes.intersection(self._jedi.ancestors(owner))):
                yield each.place
        for owner in above:
            if owner.path not in self._request.texts and self._jedi.has_member(owner, new):
                raise Refusal("A base class in {name} has a {new} already.", name=Path(owner.path).name, new=new)

    def _left(self, renamed: list[Occurrence]) -> dict[str, list[Place]]:
        kinds, others = {_sort(each) for each in renamed}, set(self._at.values()).difference(renamed)

        def places(occurrences: Iterable[Occurrence]) -> list[Place]:
            return sorted(each.place for each in occurrences)

        return {
            "unknown": places(each for each in others & self._unknown if _may_join(each, kinds)),
            "alike": places(each for each in others if "member" in kinds and _is_member(each) and each.defines),
            "strings": places(each for each in others if each.kind == "string" and kinds != {"local"}),
            "unparsed": self._unparsed,
        }


def _is_member(occurrence: Occurrence) -> bool:
    return occurrence.owner is not None and (occurrence.kind == "attribute" or isinstance(occurrence.scope, ClassScope))


def _sort(occurrence: Occurrence) -> str:
    """What an occurrence shows its symbol to be."""
    if _is_member(occurrence):
        return "member"
    if occurrence.is_parameter:
        return "parameter"
    return "global" if isinstance(occurrence.scope, GlobalScope) or occurrence.is_import else "local"


def _may_join(occurrence: Occurrence, kinds: set[str]) -> bool:
    """Whether an occurrence may belong to a symbol of these sorts."""
    if _is_member(occurrence):
        return "member" in kinds
    if occurrence.kind == "attribute":
        return bool(kinds & {"member", "global"})
    if occurrence.kind == "keyword":  # The fields of a dataclass are keywords too.
        return bool(kinds & {"member", "parameter"})
    return "parameter" in kinds if occurrence.is_parameter else "global" in kinds


def main() -> None:
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=Request)
    use_language(request.language)
    jedi.settings.auto_import_modules = []
    gc.set_threshold(200_000)  # The trees live to the end, and looking through them again and again is half the time.
    with tempfile.TemporaryDirectory(prefix="jace-jedi-") as jedi.settings.cache_directory:
        try:
            answer = Symbols(request).answer()
        except Refusal as refusal:
            answer = {"refusal": str(refusal), "local_refusal": refusal.local}
    sys.stdout.buffer.write(msgspec.json.encode(answer))


if __name__ == "__main__":
    main()
