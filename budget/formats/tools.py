"""Tool definitions and response schemas, in any provider's shape or MCP's."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from budget.conversation.parts import Json, Opaque, Part, ResponseSchema, Tool, ToolLoad, ToolSet
from budget.errors import RequestError
from budget.formats.mirror import Foreign, mirror, plain
from budget.formats.node import MARKER_KEYS, Node

_SCHEMA_KEYS = (
    "input_schema",
    "inputSchema",
    "parameters_json_schema",
    "parametersJsonSchema",
    "format",  # the grammar of an OpenAI custom tool
    "parameters",
)
_RESULT_SCHEMA_KEYS = ("output_schema", "response_json_schema", "responseJsonSchema", "response")
_DECLARATIONS = ("function_declarations", "functionDeclarations")
_GEMINI_KEYWORDS = {
    "additional_properties": "additionalProperties",
    "any_of": "anyOf",
    "defs": "$defs",
    "max_items": "maxItems",
    "max_length": "maxLength",
    "max_properties": "maxProperties",
    "min_items": "minItems",
    "min_length": "minLength",
    "min_properties": "minProperties",
    "property_ordering": "propertyOrdering",
    "ref": "$ref",
}


def read_tools(parent: Node, key: str = "tools") -> tuple[Tool, ...]:
    single = isinstance(parent.get(key), dict)  # Gemini takes one tool without a list
    entries = [(parent.get(key), parent.at(key))] if single else parent.items(key)
    return tuple(tool for value, place in entries for tool in read_entry(value, place))


def read_tool(parent: Node, key: str) -> list[Tool]:
    """One entry of a tool list, which a namespace or a group makes several tools."""
    return read_entry(parent.get(key), parent.at(key)) if key in parent else []


def as_loads(tools: Iterable[Tool], *, lasts: bool) -> list[Part]:
    """Tools that are defined among the messages. One of the provider's own has no definition to count."""
    return [
        Opaque(tool.builtin, tool.source, lasts=lasts)
        if tool.builtin
        else ToolLoad(tool.name, replace(tool, is_unlisted=False), lasts)
        for tool in tools
    ]


def read_entry(value: Json, place: str) -> list[Tool]:
    if isinstance(value, Foreign) and hasattr(value.value, "to_dict"):  # Anthropic's decorated functions
        value = mirror(value.value.to_dict(), place)
    if isinstance(value, Foreign) and callable(value.value):
        return _read_python_function(value.value, place)
    entry = Node(value, place)
    kind = entry.text("type")
    if kind == "namespace":
        members = [replace(tool, is_unlisted=tool.deferred) for tool in read_tools(entry)]
        return [*_described(entry.text("name"), entry.text("description")), *members]
    if "toolSpec" in entry:
        spec = entry.child("toolSpec")
        return [_read_function(spec, entry, spec.child("inputSchema").json("json"))]
    for wrapper in ("function", "custom"):
        if wrapper in entry:
            return [_read_function(entry.child(wrapper), entry)]
    if kind not in ("", "function", "custom"):
        name = entry.text(entry.first_of("name", "server_label")) or kind
        own = Tool(name, deferred=bool(entry.get("defer_loading")), builtin=kind, source=_source(entry))
        return [own, *_given_to_builtin(entry, name)]
    if kind or any(key in entry for key in ("name", "description", *_SCHEMA_KEYS)):
        return [_read_function(entry, entry)]
    return _read_group(entry)


def _given_to_builtin(entry: Node, name: str) -> list[Tool]:
    """The caller's own words in a provider's tool: a description, a shell's skills, a server's tools."""
    tools = _described(
        name, entry.text("description") or entry.text("server_description"), entry.json("parameters")
    )
    for skill in entry.child_if_object("environment").children("skills"):
        tools += _described(name, skill.text("description"))
    is_deferred = bool(entry.child("default_config").get("defer_loading"))
    listed = read_tools(entry) if entry.text("type") == "mcp_toolset" else ()
    return tools + [replace(tool, deferred=is_deferred) for tool in listed]


def _described(name: str, description: str, schema: Json = None) -> list[Tool]:
    """A tool that was not written as one, if there is anything to say of it."""
    declared = {"name": name, "description": description, "parameters": schema or {}}
    source = {"type": "function", "function": declared}
    return [Tool(name, description, schema, source=source)] if description or schema else []


def _read_group(entry: Node) -> list[Tool]:
    """Gemini's and Bedrock's entries, whose keys say what they hold."""
    tools = []
    for key in entry.fields:
        if key in _DECLARATIONS:
            for declared in entry.children(key):
                tools.append(_read_function(declared, declared, from_gemini(declared.json("parameters"))))
        elif key in entry and key not in MARKER_KEYS:
            tools.append(Tool(key, builtin=key, source={key: entry.json(key)}))
    return tools


def _read_function(function: Node, entry: Node, schema: Json = None) -> Tool:
    if not function.text("name"):
        raise RequestError(f"{function.place} has no name")
    if schema is None:
        schema = function.json(function.first_of(*_SCHEMA_KEYS))
    if "input_examples" in function and isinstance(schema, dict):
        schema = schema | {"examples": function.json("input_examples")}
    return Tool(
        function.text("name"),
        function.text("description") + _what_it_returns(function),
        schema,
        strict=bool(function.get("strict")),
        deferred=bool(entry.get("defer_loading") or function.get("defer_loading")),
        source=_source(entry),
    )


def _what_it_returns(function: Node) -> str:
    """No provider says how it shows the schema of a result. That of an MCP tool is never sent."""
    key = function.first_of(*_RESULT_SCHEMA_KEYS)
    if key not in function or "input_schema" in function:
        return ""
    return "\n" + json.dumps(function.json(key), ensure_ascii=False, separators=(",", ":"))


def _source(entry: Node) -> Json:
    """Without cache markers, which litellm also takes inside `function`."""
    fields = {key: value for key, value in plain(entry.fields).items() if key not in MARKER_KEYS}
    if isinstance(fields.get("function"), dict):
        fields["function"] = _source(entry.child("function"))
    return fields


def _read_python_function(function: Any, place: str) -> list[Tool]:
    name, description = getattr(function, "__name__", type(function).__name__), inspect.getdoc(function) or ""
    schema = _schema_of(function, place)
    for argument in schema.get("properties", {}).values():
        argument.pop("title", None)
    return _described(name, description, schema)


def _schema_of(annotation: Any, place: str) -> Json:
    import pydantic

    try:
        return pydantic.TypeAdapter(annotation).json_schema()
    except (pydantic.PydanticUserError, NameError) as error:
        raise RequestError(f"{place} has no JSON schema: {str(error).splitlines()[0]}") from error


def from_gemini(schema: Json) -> Json:
    """Gemini's dialect of schema (upper-case types; snake_case in its SDK) as JSON Schema."""
    if isinstance(schema, list):
        return [from_gemini(option) for option in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {_GEMINI_KEYWORDS.get(key, key): value for key, value in schema.items() if value is not None}
    for key, value in converted.items():
        if key == "type" and isinstance(value, str):
            converted[key] = value.lower()
        elif key in ("properties", "$defs") and isinstance(value, dict):
            converted[key] = {name: from_gemini(inner) for name, inner in value.items()}
        elif key in ("items", "anyOf", "additionalProperties"):
            converted[key] = from_gemini(value)
    return converted


def read_response_class(parent: Node, key: str) -> ResponseSchema | None:
    """The schema of a Python type, which the SDKs' `parse` methods take in place of one."""
    value = parent.get(key)
    if not isinstance(value, Foreign):
        return None
    return ResponseSchema(
        _schema_of(value.value, parent.at(key)), getattr(value.value, "__name__", ""), strict=True
    )


def read_response_schema(spec: Node) -> ResponseSchema | None:
    if "schema" not in spec:
        return None
    return ResponseSchema(
        spec.json("schema"), spec.text("name"), spec.text("description"), bool(spec.get("strict"))
    )


def make_toolset(
    tools: tuple[Tool, ...], mode: str, forced: str, schema: ResponseSchema | None, *, parallel: bool = True
) -> ToolSet:
    """`mode` is any provider's word for the tool choice."""
    if forced:
        return ToolSet(tools, "forced", forced, parallel, schema)
    if mode in ("any", "required"):
        return ToolSet(tools, "any", "", parallel, schema)
    return ToolSet(tools, "none" if mode == "none" else "auto", "", parallel, schema)
