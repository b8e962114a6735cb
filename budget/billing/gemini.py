"""How Gemini models are billed."""

from __future__ import annotations

from collections.abc import Sequence

from budget.billing import schemas
from budget.billing.family import Cost, ToolsCost
from budget.billing.framed import Framed
from budget.formats.parts import Call, Message, ResponseSchema, Setup, Tool


class Gemini(Framed):
    def definition(self, tool: Tool) -> Cost:
        return self.text(
            schemas.spaced({"description": tool.description, "name": tool.name, "parameters": tool.schema})
        )

    def call(self, call: Call) -> Cost:
        return self.text(call.name + schemas.compact(schemas.parsed(call.arguments))) + Cost(*self.rules.call)

    def response_schema(self, schema: ResponseSchema) -> Cost:
        return self.text(schemas.compact(schema.schema))

    def joint(self, messages: Sequence[Message], setup: Setup, tools: ToolsCost) -> int:
        return 0
