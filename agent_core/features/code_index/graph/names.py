"""Works out what the names in a project stand for, through scopes, imports, types and inheritance."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise

from jace.agent_core.features.code_index.graph import facts as step
from jace.agent_core.features.code_index.graph.facts import TYPES, Binding, Facts, Ref, Scope, word
from jace.agent_core.features.code_index.graph.languages.modules import (
    ANYTHING,
    FOREIGN,
    PACKAGE,
    UNBOUND,
    Modules,
    Value,
)
from jace.agent_core.features.code_index.graph.languages.table import MODULES

_END = 2**62
_HOLD_MEMBERS = (*TYPES, "impl")
_UNSEEN = {each._replace(sure=False): each for each in (FOREIGN, ANYTHING, UNBOUND)}
"""A base that is not in the project, and so may or may not have a member."""


class Names:
    """Resolves a name to all that it may be. It remembers its answers, so it is made anew when a file changes."""

    def __init__(self, files: Mapping[str, Facts], project: str) -> None:
        self.files = files
        self.modules = {language: rules(files, project) for language, rules in MODULES.items()}
        self._known: dict[Hashable, list[Value]] = {}

    def scope(self, value: Value) -> Scope:
        return self.files[value.path].scopes[value.scope]

    def rules(self, path: str) -> Modules:
        return self.modules[self.files[path].language]

    def evaluate(self, path: str, scope: int, ref: Ref, at: int = _END) -> list[Value]:
        head = ref[0]
        if head.startswith(step.SCOPE) and head[1:].isdecimal():
            values = [Value(path, int(head[1:]))]
        elif head.startswith(step.MODULE):
            values = self._once((path, head), lambda: self.rules(path).module(path, head[1:]))
        elif (head,) in (step.UNKNOWN, step.OUTSIDE):
            values = [ANYTHING if (head,) == step.UNKNOWN else FOREIGN]
        else:
            values = self._look_up(path, scope, head, at)
        for before, name in pairwise(ref):
            if name not in (step.MAYBE, step.HELD):
                values = [each for value in values for each in self._held(value)]
            if len(values) > 1:
                values = self._fitting(values, name)
            values = _distinct(
                result.doubted(not value.sure)
                for value in values
                for result in self._apply(path, value, name, before == step.SUPER)
            )
        return values

    def bases(self, value: Value) -> list[Value]:
        def find() -> list[Value]:
            return [
                base
                for part in (value, *self.attached(value))
                for ref in self.scope(part).bases
                for base in self.evaluate(part.path, self.scope(part).parent, ref)
                if base[:2] != value[:2]
            ]

        return self._once(("bases", *value[:2]), find)

    def attached(self, value: Value) -> list[Value]:
        """What adds to a type or a namespace from outside it."""
        parts = self._attached.get(self.scope(value).name, ())
        return self._once(
            ("attached", *value[:2]), lambda: [p for p in parts if value[:2] in [o[:2] for o in self.owners(p)]]
        )

    def owners(self, part: Value) -> list[Value]:
        """The type that a scope adds to."""
        scope = self.scope(part)
        if not scope.owner:
            return []
        # A Rust `impl` declares type parameters, which may stand for its type.
        where = part.scope if scope.kind == "impl" else scope.parent
        return self._once(("owners", *part[:2]), lambda: self.evaluate(part.path, where, scope.owner))

    def member(self, value: Value, name: str) -> list[Value]:
        """A type's member, which may be inherited."""
        return self._once(("member", *value[:2], name), lambda: self._member(Value(*value[:2]), name))

    @cached_property
    def spaces(self) -> dict[str, list[Value]]:
        spaces = defaultdict(list)
        for path, facts in self.files.items():
            for index, scope in enumerate(facts.scopes if facts.language == "c" else facts.scopes[:1]):
                if scope.space:
                    spaces[scope.space].append(Value(path, index))
        return spaces

    def _once(self, key: Hashable, find: Callable[[], list[Value]]) -> list[Value]:
        """Work out an answer once. While that is under way the answer is empty, which ends every cycle."""
        if key not in self._known:
            self._known[key] = []
            self._known[key] = find()
        return self._known[key]

    def _look_up(self, path: str, start: int, name: str, at: int) -> list[Value]:
        scopes, rules = self.files[path].scopes, self.rules(path)
        index, foreign_base = start, False
        while index >= 0:
            scope, place = scopes[index], Value(path, index)
            found: list[Value] = []
            if scope.kind in _HOLD_MEMBERS and rules.members_in_scope:
                found = self.member(place, name)
            elif scope.space:
                found = self._in_space(path, scope.space, name, place)
            elif scope.kind not in _HOLD_MEMBERS or name in scope.private or (index == start and rules.class_body_runs):
                found = self._bound(place, name, at)
            if not found and scope.owner and rules.members_in_scope:
                found = self._in_owner(place, name)
            if not found and scope.stars and not rules.export_mark:
                found = self._starred(path, place, name)
            if found and all(each in _UNSEEN for each in found):
                foreign_base = True
            elif found:
                return [each.doubted(foreign_base and self._is_method(each)) for each in found]
            index = -1 if scope.kind == "module" and not rules.nested_modules_see_out else scope.parent
        return rules.unbound(path, name)

    def _is_method(self, value: Value) -> bool:
        if value.scope <= 0 or (scope := self.scope(value)).kind != "function":
            return False
        return self.files[value.path].scopes[scope.parent].kind in TYPES

    def _bound(self, place: Value, name: str, at: int = _END) -> list[Value]:
        bindings = self.scope(place).names.get(name)
        if not bindings:
            return []
        if bindings[-1].at:
            bindings = [each for each in bindings if 0 < each.at <= at][-1:] or [b for b in bindings if not b.at]
        if not bindings:
            return []

        def value_of(binding: Binding) -> list[Value]:
            return self.evaluate(place.path, binding.scope, binding.ref, binding.at - 1 if binding.at else _END)

        key = (*place[:2], name, bindings[0].at)
        return self._once(key, lambda: _distinct(value for each in bindings for value in value_of(each)))

    def _starred(self, path: str, place: Value, name: str) -> list[Value]:
        def find() -> list[Value]:
            rules = self.rules(place.path)
            found = [
                each.doubted(not module.sure)
                for ref in self.scope(place).stars
                for module in self.evaluate(place.path, place.scope, ref)
                if module.scope >= PACKAGE and rules.starred(module, name)
                for each in self._inside(path, module, name)
            ]
            return _distinct(each for each in found if each.scope >= PACKAGE) or found[:1]

        return self._once(("stars", *place[:2], name), find)

    def _in_space(self, path: str, space: str, name: str, place: Value | None = None) -> list[Value]:
        if place and name in self.scope(place).private:
            return self._bound(place, name)
        places = self._once(("space", space), lambda: self._share(space)) and self._known.get((space, name), [])
        found = _distinct(value for each in places for value in self._bound(each, name))
        if len(found) > 1 and all(each.scope > 0 and self.scope(each).space for each in found):
            return found[:1]
        # Programs and platforms may each define the same name. A file means its own.
        own = {self.scope(each).shape for each in found if each.path == path and each.scope >= 0}
        found = [each for each in found if each.path == path or each.scope < 0 or self.scope(each).shape not in own]
        is_namespace = len(found) == 1 and found[0].scope > 0 and self.scope(found[0]).space
        return self.rules(path).visible(path, name, found) if found and not is_namespace else found

    def _share(self, space: str) -> list[Value]:
        """Note where each name of a space is bound."""
        places = self.spaces.get(space, [])
        for place in places:
            for name in self.scope(place).names.keys() - self.scope(place).private:
                self._known.setdefault((space, name), []).append(place)
        return places

    def _in_owner(self, part: Value, name: str) -> list[Value]:
        owners = [owner for owner in self.owners(part) if owner.scope >= 0]
        found = [each.doubted(not owner.sure) for owner in owners for each in self._inside(part.path, owner, name)]
        return found if owners else [ANYTHING._replace(sure=False)]

    def is_property(self, value: Value) -> bool:
        return value.scope > 0 and not value.instance and bool(self.scope(value).accessor)

    def _held(self, value: Value) -> list[Value]:
        """What a property gives. Anything else stands for itself."""
        if not self.is_property(value):
            return [value]
        gives = self._result(value, step.CALL) if self.scope(value).accessor == "get" else []
        return [each.doubted(not value.sure) for each in gives]

    def _fitting(self, values: list[Value], following: str) -> list[Value]:
        """Keep the values that fit what follows the name, since a module or a type may share it with a function."""
        if following in (step.HELD, step.MAYBE):
            return values
        unfit = ("file", "module") if following == step.CALL else ("function",)
        return [value for value in values if value.scope < 0 or self.scope(value).kind not in unfit] or values

    def _apply(self, path: str, value: Value, name: str, in_bases: bool) -> list[Value]:
        if value.scope < PACKAGE:
            return [FOREIGN if value == FOREIGN and name != step.CALL else ANYTHING]
        match name:
            case step.MAYBE | step.HELD:
                return [value.doubted(name == step.MAYBE or not value.instance)]
            case step.CALL | step.INSTANCE:
                return [each for called in self.callable(value) for each in self._result(called, name)]
            case step.SUPER:
                return [value]
        members = self._inherited(value, name, []) if in_bases and value.scope > 0 else self._inside(path, value, name)
        found = [_UNSEEN.get(each, each) for each in members]
        return found or [FOREIGN if value.scope == PACKAGE else ANYTHING]

    def callable(self, value: Value) -> list[Value]:
        """What calling a value calls. A CommonJS module is called as what it exports."""
        if value.scope == 0 and self.rules(value.path).export_mark:
            return [each.doubted(not value.sure) for each in self._inside(value.path, value, "default")] or [ANYTHING]
        return [value]

    def _result(self, called: Value, operation: str) -> list[Value]:
        if called.scope <= 0 or (called.instance and operation == step.CALL):
            return [ANYTHING]
        scope = self.scope(called)
        if scope.kind in TYPES or operation == step.INSTANCE:
            return [called._replace(instance=True)]
        # Python reads an annotation outside the function. The others declare type parameters within it.
        where = scope.parent if self.files[called.path].language in ("python", "go") else called.scope
        return self._once(("result", *called[:2]), lambda: self.evaluate(called.path, where, scope.returns, 0)) or [
            ANYTHING
        ]

    def _inside(self, path: str, value: Value, name: str) -> list[Value]:
        rules = self.rules(path)
        if value.scope == PACKAGE:
            return self._in_space(path, value.path, name) or rules.inside(value, name)
        scope = self.scope(value)
        if scope.space:
            return self._in_space(path, scope.space, name) or self._bound(value, name)
        if scope.kind not in ("file", "module"):
            return self.member(value, name) if scope.kind in TYPES or value.instance else []
        found = self._bound(value, rules.export_mark + name) or self._starred(path, value, name)
        if not found and rules.export_mark and value.scope == 0:
            exported = self._bound(value, f"{rules.export_mark}default")
            if name == "default":  # Importing the default of a CommonJS module gives the module.
                return [value]
            return [each for whole in exported if whole.scope > 0 for each in self._inside(path, whole, name)]
        return found or rules.inside(value, name)

    def _member(self, value: Value, name: str) -> list[Value]:
        own = self._bound(value, name) if self.scope(value).kind != "function" else []
        for part in self.attached(value):
            scope, owners = self.scope(part), self.owners(part)
            is_member = scope.name == name != self.scope(value).name  # A constructor does not hide its class.
            found = self._bound(part, name) if scope.kind == "impl" else [part] if is_member else []
            own = [*own, *(each.doubted(len(owners) > 1 or not all(o.sure for o in owners)) for each in found)]
        own = [each for each in own if each.scope < 0 or not self.scope(each).declared] or own
        # To assign to a property binds nothing.
        own = [each for each in own if self.is_property(each) and self.scope(each).name == name] or own
        overloads = self.rules(value.path).inherits_overloads and name.endswith(step.CALL)
        return own if own and not overloads else self._inherited(value, name, own)

    def _inherited(self, value: Value, name: str, own: list[Value]) -> list[Value]:
        overloads = self.rules(value.path).inherits_overloads and name.endswith(step.CALL)
        for base in self.bases(value):
            if base.scope <= 0:
                own = own or [(FOREIGN if base == FOREIGN else ANYTHING)._replace(sure=False)]
                continue
            overridden = {self.scope(each).shape for each in own if each.scope > 0 and overloads}
            inherited = [
                each.doubted(not base.sure)
                for each in self.member(base, name)
                if (self.scope(each).shape not in overridden if each.scope >= 0 else not own)
            ]
            own = [*own, *inherited]
        own = _distinct(own)
        if len(own) > 1 and self.rules(value.path).orders_bases and all(map(self._is_method, own)):
            classes = [Value(each.path, self.scope(each).parent) for each in own]
            overridden_in = {ancestor[:2] for each in classes for ancestor in self._ancestors(each)}
            winners = [each for each, kind in zip(own, classes, strict=True) if kind[:2] not in overridden_in]
            return winners[:1] or own
        return own

    def _ancestors(self, value: Value) -> list[Value]:
        bases = [base for base in self.bases(value) if base.scope > 0]
        return self._once(
            ("ancestors", *value[:2]), lambda: _distinct(a for b in bases for a in (b, *self._ancestors(b)))
        )

    @cached_property
    def _attached(self) -> dict[str, list[Value]]:
        parts = defaultdict(list)
        for path, facts in self.files.items():
            for index, scope in enumerate(facts.scopes):
                if scope.owner:
                    parts[word(scope.owner)].append(Value(path, index))
        return parts


def _distinct(values: Iterable[Value]) -> list[Value]:
    return list(dict.fromkeys(values))
