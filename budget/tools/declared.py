"""How the two tools are described to a model, and how they are known in a request."""

from __future__ import annotations

from budget.conversation.parts import Tool, ToolSet

RECALL = Tool(
    name="recall",
    description=(
        "Get back anything from earlier in this conversation that is no longer shown. Give `ref` to read a "
        "result or an argument that was cut or cleared, a page at a time. Give `query` to search the whole "
        "history, including what was summarised, or with `ref` to search that one text. Prefer this to "
        "running a tool again, unless its answer may have changed."
    ),
    schema={
        "type": "object",
        "properties": {
            "ref": {"type": "string", "description": "The ID that follows ref= in a notice."},
            "line": {"type": "integer", "description": "The line to start at. The first is 1."},
            "column": {"type": "integer", "description": "The character to start at, in a very long line."},
            "query": {"type": "string", "description": "Words to search for."},
        },
    },
)
FIND_TOOLS = Tool(
    name="find_tools",
    description=(
        "More tools exist than are listed. Search for them by name or by purpose, and the best matches "
        "become available to call."
    ),
    schema={
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "The names of tools, or what you need to do."},
        },
        "required": ["query"],
    },
)
OUR_TOOLS = (RECALL, FIND_TOOLS)


def declares(toolset: ToolSet, ours: Tool) -> bool:
    """A tool of the caller's own may have the same name, so the description is compared too."""
    return any(
        tool.name == ours.name and tool.description.startswith(ours.description) for tool in toolset.tools
    )
