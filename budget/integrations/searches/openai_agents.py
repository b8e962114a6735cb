"""OpenAI's tool search, through the Agents SDK.

OpenAI calls a deferred tool in a namespace of the tool's own name. The runner does not know that we deferred
it, and would not find it there. So the namespace is taken off each response, and put back in each request.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from typing import Any

from budget.formats.blocks import editable
from budget.integrations.extras import needs

with needs("openai-agents"):
    import agents


def can_defer(model: agents.Model, tools: Sequence[agents.Tool]) -> bool:
    """Only a function can be marked, and the names of those in namespaces need not be unique."""
    for tool in tools:
        if isinstance(tool, agents.CustomTool):
            return False
        if isinstance(tool, agents.FunctionTool) and tool.qualified_name != tool.name:
            return False
    return isinstance(model, agents.OpenAIResponsesModel)


def as_deferred(tool: Any) -> Any:
    deferred = copy(tool)
    deferred.defer_loading = True
    return deferred


def drop_namespaces(output: Iterable[Any], deferred: Collection[str]) -> None:
    for item in output:
        name = getattr(item, "name", None)
        if name in deferred and getattr(item, "namespace", None) == name:
            item.namespace = None


def output_in(event: Any) -> list[Any]:
    if hasattr(event, "item"):
        return [event.item]
    return getattr(getattr(event, "response", None), "output", None) or []


def with_namespaces(items: Iterable[Any], deferred: Collection[str]) -> list[Any]:
    restored = list(items)
    for at, fields in enumerate(map(editable, restored if deferred else ())):
        is_call = fields.get("type") == "function_call"
        if is_call and fields["name"] in deferred and not fields.get("namespace"):
            restored[at] = fields | {"namespace": fields["name"]}
    return restored
