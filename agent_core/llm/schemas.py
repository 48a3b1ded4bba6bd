"""Rewrites a tool's JSON Schema into the part of that language which providers take."""

from typing import Any

from jace.agent_core.events.messages import ToolSchema

Schema = dict[str, Any]
_DESCRIPTION = 1024
_DEEPEST = 12
_MOST_REFERENCES = 300
"""The most references that are followed. References to references can multiply without bound."""
_UNIONS = ("anyOf", "oneOf")
_PLAIN = {"type", "description", "enum", "default", "required", "minimum", "maximum"}
_PLAIN |= {"minLength", "maxLength", "minItems", "maxItems", "pattern"}
_FULL = _PLAIN | {"const", "format", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"}
_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_IMPLIED = {"properties": "object", "items": "array", "prefixItems": "array", "minimum": "number", "maximum": "number"}


def portable(tool: ToolSchema, unions: bool = False) -> ToolSchema:
    """The schema in the form that providers take.

    Without references, and an object at the top. Without `unions`, each value also has exactly one type,
    and an object of free form is a string that holds its JSON.

    What the schema can no longer say moves into descriptions. Whoever runs the tool still checks the arguments.
    """
    parameters = _Rewrite(tool.parameters, unions).of(tool.parameters, ("#",), 0)
    parameters = {key: value for key, value in parameters.items() if key not in ("enum", "const", "default", "items")}
    parameters |= {"type": "object", "properties": parameters.get("properties", {})}
    if parameters["properties"] and not unions:
        parameters = _free_objects_as_text(parameters)
    return ToolSchema(name=tool.name, description=_short(tool.description), parameters=parameters)


class _Rewrite:
    def __init__(self, root: Schema, unions: bool) -> None:
        self._root, self._unions = root, unions
        self._references = 0

    def of(self, schema: Any, trail: tuple[str, ...], depth: int) -> Schema:
        """Rewrite a schema. `trail` is the references that led here."""
        if depth > _DEEPEST:
            return {"type": "object"}
        schema, trail = self._resolved(schema, trail)
        whole = self._unions and depth > 0
        done = {key: value for key, value in schema.items() if key in (_FULL if self._unions else _PLAIN)}
        if isinstance(properties := schema.get("properties"), dict):
            done["properties"] = {
                name: self.of(inner, trail, depth + 1) for name, inner in properties.items() if inner is not False
            }
        items = schema.get("prefixItems") or schema.get("items")
        if items is not None:
            done["items"] = self.of({"anyOf": items} if isinstance(items, list) else items, trail, depth + 1)
        if isinstance(values := schema.get("additionalProperties"), dict) and values:
            inner = self.of(values, trail, depth + 1)
            done = done | {"additionalProperties": inner} if whole else _noted(done, f"Values: {_gist(inner)}.")
        for part in _listed(schema.get("allOf")):
            done = _both(self._part(part, trail, depth), done)
        if options := [option for key in _UNIONS for option in _listed(schema.get(key))]:
            if whole and "properties" not in done:
                kind = {"type": done.pop("type")} if "type" in done else {}
                done["anyOf"] = [self.of(kind | _table(option), trail, depth + 1) for option in options]
            else:
                kind = {"type": done["type"]} if "type" in done else {}
                done = _both(_either([self._part(kind | _table(one), trail, depth) for one in options]), done)
        return _tidy(done if whole else _single(done, schema))

    def _part(self, schema: Any, trail: tuple[str, ...], depth: int) -> Schema:
        """Rewrite one of several schemas for the same value, which need not say its type."""
        resolved, trail = self._resolved(schema, trail)
        if resolved.keys() <= {"required", "description", "title", "type"} and resolved.get("type") in (None, "object"):
            return {key: value for key, value in resolved.items() if key != "title"}
        return self.of(resolved, trail, depth + bool(depth and not self._unions))

    def _resolved(self, schema: Any, trail: tuple[str, ...]) -> tuple[Schema, tuple[str, ...]]:
        schema = dict(_table(schema))
        while isinstance(reference := schema.pop("$ref", None), str):
            self._references += 1
            target = target_of(reference, self._root)
            if reference in trail or self._references > _MOST_REFERENCES:
                name = reference.rpartition("/")[2].strip("#") or "the arguments"
                return _noted({"type": target.get("type", "object")} | schema, f"Shaped like {name}."), trail
            schema, trail = target | schema, (*trail, reference)
        return schema, trail


def target_of(reference: str, root: Schema) -> Schema:
    """What a `$ref` points to. Empty for one that leads outside the schema: nothing is fetched."""
    node: Any = root if reference.startswith("#") else {}
    for step in reference.split("/")[1:]:
        node = (
            dict(enumerate(node)).get(int(step))
            if isinstance(node, list) and step.isdecimal()
            else (_table(node).get(step.replace("~1", "/").replace("~0", "~")))
        )
    return _table(node)


def _free_objects_as_text(schema: Schema) -> Schema:
    """Ask for JSON text in place of an object with no properties, which some providers fill with `{}`."""
    if "items" in schema:
        return schema | {"items": _free_objects_as_text(schema["items"])}
    if properties := schema.get("properties"):
        return schema | {"properties": {name: _free_objects_as_text(inner) for name, inner in properties.items()}}
    if schema.get("type") != "object":
        return schema
    return _tidy({"type": "string", "description": f"A JSON object, as text. {schema.get('description', '')}".strip()})


def _single(done: Schema, source: Schema) -> Schema:
    """The schema with one type, and with an `enum` only of strings."""
    values = [source["const"]] if "const" in source else _listed(done.pop("enum", None))
    values = [value for value in values if value is not None]
    named = done.get("type")
    kinds = [kind for kind in (named if isinstance(named, list) else [named]) if isinstance(kind, str)]
    kinds = [kind for kind in kinds if kind != "null"] or kinds
    kinds = kinds or [_TYPES.get(type(value), "string") for value in values[:1]]
    kinds = kinds or [kind for key, kind in _IMPLIED.items() if key in source or key in done]
    if not kinds:
        done = _noted(done, "Any value; write an object or a list as JSON.")
    elif isinstance(named, list) and kinds[1:]:
        done = _noted(done, f"May also be: {', '.join(kinds[1:])}.")
    done["type"] = kinds[0] if kinds else "string"
    if values and done["type"] == "string" and all(isinstance(value, str) for value in values):
        done["enum"] = values
    elif values:
        done = _noted(done, f"One of: {', '.join(map(str, values))}.")
    return _noted(done, f"Format: {source['format']}.") if "format" in source else done


def _either(options: list[Schema]) -> Schema:
    """Merge several schemas into one: objects and enums are joined, and of other types the first stays."""
    options = [option for option in options if option.get("type") != "null"] or options
    first = dict(options[0])
    alike = [option for option in options if option.get("type") == first.get("type")]
    if names := [name for option in alike for name in option.get("properties", ())]:
        first["properties"] = {
            name: _either([option["properties"][name] for option in alike if name in option.get("properties", ())])
            for name in names
        }
    needs = [_listed(option.get("required")) for option in alike]
    first["required"] = [name for name in needs[0] if all(name in other for other in needs)]
    if any(other != needs[0] for other in needs):
        first = _noted(first, f"Give one of these sets: {'; '.join(', '.join(map(str, names)) for names in needs)}.")
    if all("enum" in option for option in alike):
        first["enum"] = list(dict.fromkeys(value for option in alike for value in map(str, option["enum"])))
    else:
        first.pop("enum", None)
    if others := [_gist(option) for option in options if option not in alike]:
        first = _noted(first, f"May also be: {', '.join(others)}.")
    return _tidy(first)


def _both(one: Schema, other: Schema) -> Schema:
    both = one | other | {"type": one.get("type") or other.get("type")}
    if "properties" in both:
        both["properties"] = one.get("properties", {}) | other.get("properties", {})
    both["required"] = [*_listed(one.get("required")), *_listed(other.get("required"))]
    both["description"] = " ".join(str(part["description"]) for part in (other, one) if part.get("description"))
    return {key: value for key, value in both.items() if value not in (None, "", [])}


def _tidy(schema: Schema) -> Schema:
    if schema.get("type") == "array":
        schema.setdefault("items", {"type": "string", "description": "Any value."})
    if "description" in schema:
        schema["description"] = _short(str(schema["description"]))
    if schema.get("default", "") is None:
        del schema["default"]
    known = [name for name in _listed(schema.get("required")) if name in tuple(schema.get("properties", ()))]
    if known:
        return schema | {"required": list(dict.fromkeys(known))}
    return {key: value for key, value in schema.items() if key != "required"}


def _gist(schema: Schema) -> str:
    if inner := schema.get("properties") or schema.get("enum"):
        return f"{schema.get('type')} ({', '.join(map(str, inner))})"
    return f"array of {_gist(schema['items'])}" if "items" in schema else str(schema.get("type", "any"))


def _noted(schema: Schema, note: str) -> Schema:
    return schema | {"description": f"{schema.get('description', '')} {note}".strip()}


def _short(text: str) -> str:
    return text if len(text) <= _DESCRIPTION else text[: _DESCRIPTION - 1] + "…"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _table(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}
