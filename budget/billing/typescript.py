"""Tools as OpenAI shows them to its models: TypeScript types, with the descriptions as comments."""

from __future__ import annotations

from budget.billing.schemas import Walk, compact, listed, mapping, string, types, variants
from budget.formats.parts import Json, Object, Tool

_TYPES = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}


def declaration(tool: Tool) -> str:
    walk = Walk(tool.schema)
    with walk.into(tool.schema) as schema:
        parameters = f"_: {_object(schema, walk)}" if mapping(schema, "properties") else ""
    return f"{_comment(tool.description)}type {tool.name} = ({parameters}) => any;\n\n"


def _comment(text: str) -> str:
    return "".join(f"// {line}\n" for line in map(str.strip, text.splitlines()) if line)


def _object(schema: Object, walk: Walk) -> str:
    required, fields = set(map(str, listed(schema, "required"))), []
    for name, value in mapping(schema, "properties").items():
        with walk.into(value) as field:
            comment = _comment(string(field, "title")) + _comment(string(field, "description"))
            fields.append(f"{comment}{name}{'' if name in required else '?'}: {_type(field, walk)}")
    if any("//" in field for field in fields):
        return "{\n" + "".join(f"{field},\n" for field in fields) + "}"
    return "{ " + ", ".join(fields) + " }"


def _nested(node: Json, walk: Walk) -> str:
    with walk.into(node) as schema:
        return _type(schema, walk)


def _type(schema: Object, walk: Walk) -> str:
    if choices := listed(schema, "enum"):
        return " | ".join(map(compact, choices))
    if options := variants(schema):
        return " | ".join(_nested(option, walk) for option in options)
    return " | ".join(_named(kind, schema, walk) for kind in dict.fromkeys(types(schema))) or "any"


def _named(kind: str, schema: Object, walk: Walk) -> str:
    if kind == "object":
        return _object(schema, walk) if mapping(schema, "properties") else "object"
    if kind == "array":
        return _nested(schema.get("items"), walk) + "[]"
    return _TYPES.get(kind, "any")
