"""OpenAI's models: framed messages, with the tools and the response schema written out as system text."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from budget.billing import schemas, typescript
from budget.billing.family import Cost
from budget.billing.framed import Framed
from budget.billing.rulebook import Rules
from budget.formats.parts import Call, Json, Message, Reasoning, ResponseSchema, Setup, Text, Tool, ToolSet

_UNBILLED_KEYWORDS = frozenset(
    ("required", "additionalProperties", "$schema", "format", "minimum", "maximum")
)
_NAME_TABLES = ("properties", "$defs", "definitions")


class OpenAIRules(Rules, Protocol):
    reply: Cost  # in place of `message`, for what the model says
    compacts_arguments: bool
    second_call: int  # parallel calls are wrapped in one
    further_call: int
    parallel_margin: float
    first_comment: int  # when the first tool has a description
    forced: Cost
    names_forced: bool  # whether the forced tool's name is billed too
    any_forces_one: bool  # whether a required call of the only tool counts as forced
    shared_system: int  # where the tools and the schema join a system message
    schema: Cost
    schema_beside_tools: int
    held_reasoning: Cost  # sent by its id


class OpenAI(Framed):
    rules: OpenAIRules

    def definition(self, tool: Tool) -> Cost:
        return self.text(typescript.declaration(tool)).guessed(self.rules.definition_doubt)

    def preamble(self, toolset: ToolSet) -> Cost:
        rules, first = self.rules, toolset.tools[0]
        cost = super().preamble(toolset) + Cost(rules.first_comment * bool(first.description))
        is_only_choice = rules.any_forces_one and toolset.choice == "any" and len(toolset.tools) == 1
        if toolset.forced or is_only_choice:
            cost += rules.forced + self.text((toolset.forced or first.name) * rules.names_forced)
        return cost + Cost(rules.schema_beside_tools) if toolset.response_schema else cost

    def response_schema(self, schema: ResponseSchema) -> Cost:
        comment = f"// {schema.description}\n" if schema.description else ""
        body = schemas.compact(_billed(schema.schema))
        written = self.text(f"# Response Formats\n\n## {schema.name}\n\n{comment}{body}")
        return written.guessed(self.rules.definition_doubt) + self.rules.schema

    def opening(self, message: Message) -> Cost:
        """What a model says and the calls that it makes are messages of their own, and reasoning is none."""
        rules, cost = self.rules, Cost()
        if message.role != "assistant":
            return super().opening(message)
        calls = len(message.calls)
        if not message.parts or not all(isinstance(part, Call | Reasoning) for part in message.parts):
            cost += rules.reply
        if calls > 1:
            cost += Cost(rules.second_call + rules.further_call * (calls - 2), rules.parallel_margin * calls)
        return cost

    def call(self, call: Call) -> Cost:
        arguments, name = call.arguments, self.text(call.name)  # the result repeats the name
        if self.rules.compacts_arguments and isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                arguments = schemas.compact(json.loads(arguments))
        written = arguments if isinstance(arguments, str) else schemas.compact(arguments)
        return self.text(written) + name + name + self.rules.call

    def reasoning(self, reasoning: Reasoning) -> Cost:
        if len(reasoning.sealed) > self.rules.sealed["envelope"]:
            return super().reasoning(reasoning)
        note = "reasoning that is sent without its encrypted content is priced by its summary"
        return self.while_replayed(self.text(reasoning.text) + self.rules.held_reasoning).guessed(1, note)

    def seam(self, messages: Sequence[Message], setup: Setup) -> int:
        last, toolset = messages[-1], setup.toolset
        if len(messages) == 1:
            is_shared = last.role in ("system", "developer") and (toolset.tools or toolset.response_schema)
            return (
                self.rules.shared_system + _ends_in_word(last)
                if is_shared and self.rules.shared_system
                else 0
            )
        if last.role == messages[-2].role == "assistant" and last.calls and messages[-2].calls:
            is_second = len(messages) < 3 or not messages[-3].calls
            return self.rules.second_call if is_second else self.rules.further_call
        return 0


def _ends_in_word(message: Message) -> bool:
    """After punctuation, the blank line before the tools merges into its token."""
    return any(isinstance(part, Text) and part.text[-1:].isalnum() for part in message.parts[-1:])


def _billed(schema: Json, are_names: bool = False) -> Json:
    if isinstance(schema, list):
        return [_billed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _billed(value, not are_names and key in _NAME_TABLES)
        for key, value in schema.items()
        if are_names or key not in _UNBILLED_KEYWORDS
    }
