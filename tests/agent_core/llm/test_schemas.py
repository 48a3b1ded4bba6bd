"""Tool schemas, as the strictest providers take them."""

import json

from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.events.messages import ToolSchema
from jace.agent_core.llm.schemas import portable

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")


def rewritten(parameters, unions=False):
    return portable(ToolSchema(name="t", description="", parameters=parameters), unions).parameters


def value(schema, unions=False, **definitions):
    return rewritten({"type": "object", "properties": {"x": schema}, "$defs": definitions}, unions)["properties"]["x"]


def check_plain(schema):
    assert schema["type"] in TYPES
    assert not schema.keys() & {"$ref", "$defs", "anyOf", "oneOf", "allOf", "const", "additionalProperties"}
    assert set(schema.get("required", ())) <= set(schema.get("properties", ()))
    assert schema["type"] != "array" or "items" in schema
    for inner in (*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else ())):
        check_plain(inner)


def test_a_reference_is_resolved_and_keeps_its_own_description():
    resolved = value({"$ref": "#/$defs/A", "description": "Mine"}, A=WHOLE | {"description": "Its"})
    assert resolved == WHOLE | {"description": "Mine"}


def test_recursion_ends():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    inner = value({"$ref": "#/$defs/Node"}, Node=node)["properties"]["next"]
    assert inner == {"type": "string", "description": "A JSON object, as text. Shaped like Node."}


def test_references_that_multiply_stay_small():
    levels = {f"L{n}": {"properties": {name: {"$ref": f"#/$defs/L{n + 1}"} for name in "abcdef"}} for n in range(30)}
    assert len(json.dumps(value({"$ref": "#/$defs/L0"}, **levels))) < 150_000


def test_unions_become_one_type_and_a_description():
    assert value({"anyOf": [{"type": "null"}, WHOLE]}) == value({"type": ["integer", "null"]}) == WHOLE
    assert value({"oneOf": [TEXT, WHOLE]}) == TEXT | {"description": "May also be: integer."}
    assert value(TEXT | {"anyOf": [{"const": "a"}, {"const": "b"}]}) == TEXT | {"enum": ["a", "b"]}
    assert value({"enum": [1, 2]}) == WHOLE | {"description": "One of: 1, 2."}


def test_a_union_at_the_top_is_merged_for_every_provider():
    options = [{"properties": {"id": WHOLE, name: TEXT}, "required": ["id", name]} for name in "ab"]
    for unions in (False, True):
        merged = rewritten({"type": "object", "oneOf": options}, unions)
        assert (merged["properties"], merged["required"]) == ({"id": WHOLE, "a": TEXT, "b": TEXT}, ["id"])


def test_alternative_requirements_are_described():
    schema = {"type": "object", "properties": {"a": TEXT, "b": TEXT}, "anyOf": [{"required": [name]} for name in "ab"]}
    assert rewritten(schema)["description"] == "Give one of these sets: a; b."


def test_a_provider_that_takes_unions_keeps_them():
    assert value({"anyOf": [{"$ref": "#/$defs/A"}, WHOLE]}, True, A=TEXT) == {"anyOf": [TEXT, WHOLE]}


def test_long_descriptions_are_shortened():
    tool = portable(ToolSchema(name="t", description="x" * 5000, parameters={}))
    assert len(tool.description) == len(value(TEXT | {"description": "x" * 5000})["description"]) == 1024


names = st.sampled_from(["a", "type", "properties", "anyOf"])
scalars = st.sampled_from([None, 1, 1.5, True, "a", [], {}])
schemas = st.recursive(
    st.booleans() | st.sampled_from([{"$ref": to} for to in ("#", "#/$defs/a", "#/anyOf/0", "other.json")]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "type": st.sampled_from(TYPES) | st.lists(st.sampled_from(TYPES), min_size=1, max_size=3),
            "const": scalars,
            "enum": st.lists(scalars, max_size=2),
            "required": st.lists(names, max_size=2),
            **dict.fromkeys(("items", "additionalProperties"), inner),
            **dict.fromkeys(("properties", "$defs"), st.dictionaries(names, inner, max_size=2)),
            **dict.fromkeys(("anyOf", "oneOf", "allOf", "prefixItems"), st.lists(inner, min_size=1, max_size=2)),
        },
    ),
    max_leaves=8,
)


@given(schemas)
def test_any_schema_comes_out_plain(schema):
    parameters = {"type": "object", "properties": {"x": schema}} | (schema if isinstance(schema, dict) else {})
    check_plain(rewritten(parameters))
    assert '"$ref"' not in json.dumps(rewritten(parameters, unions=True))
