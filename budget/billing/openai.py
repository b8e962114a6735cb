"""OpenAI's models: framed messages, with the tools and the response schema written out as system text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from budget.billing import schemas, typescript
from budget.billing.family import FREE, Cost
from budget.billing.framed import Framed, flattened
from budget.billing.rulebook import Rules
from budget.formats.parts import Call, Json, Message, Reasoning, ResponseSchema, Setup, Text, Tool, ToolSet

_UNBILLED_KEYWORDS = frozenset(
    ("required", "additionalProperties", "$schema", "format", "minimum", "maximum", "minItems", "maxItems")
)
_UNSPOKEN = frozenset((Call, Reasoning))
_NAME_TABLES = ("properties", "$defs", "definitions")


class OpenAIRules(Rules, Protocol):
    reply: Cost  # in place of `message`, for what the model says
    compacts_arguments: bool
    second_call: int  # parallel calls are wrapped in one
    further_call: int
    parallel_margin: float
    lists_results: bool  # whether their results are one JSON list, without the tools' names
    grammar: Cost  # beside that of a custom tool
    first_comment: int  # when the first tool has a description
    bills_forced: bool  # whether a forced tool costs its name, and
    forced: Cost
    any_forces_one: bool  # whether a required call of the only tool counts as forced
    shared_system: int  # where the tools and the schema join a system message
    schema: Cost
    schema_beside_tools: int
    relay_margin: float  # of the preamble, behind a router
    held_reasoning: Cost  # sent by its id


class OpenAI(Framed):
    rules: OpenAIRules

    def definition(self, tool: Tool) -> Cost:
        cost = self.text(typescript.declaration(tool)).guessed(self.rules.definition_doubt)
        grammar = schemas.string(schemas.mapping(tool.schema, "grammar") or tool.schema, "definition")
        return cost + self.text(grammar) + self.rules.grammar if grammar else cost

    def preamble(self, toolset: ToolSet) -> Cost:
        rules, first = self.rules, toolset.tools[0]
        cost = rules.preamble + Cost(rules.first_comment if first.description else 0, rules.relay_margin)
        is_only_choice = rules.any_forces_one and toolset.choice == "any" and len(toolset.tools) == 1
        if toolset.forced or is_only_choice:
            cost += self.text(toolset.forced or first.name, plus=rules.forced) if rules.bills_forced else FREE
        return cost + Cost(rules.schema_beside_tools) if toolset.response_schema else cost

    def response_schema(self, schema: ResponseSchema) -> Cost:
        comment = f"// {schema.description}\n" if schema.description else ""
        body = schemas.compact(_billed(schema.schema))
        written = self.text(f"# Response Formats\n\n## {schema.name}\n\n{comment}{body}")
        return written.guessed(self.rules.definition_doubt) + self.rules.schema

    def opening(self, message: Message) -> Cost:
        """What a model says and the calls that it makes are messages of their own, and reasoning is none."""
        rules = self.rules
        if message.role != "assistant":
            return rules.message
        calls = message.calls
        is_silent = message.parts and _UNSPOKEN.issuperset(map(type, message.parts))
        cost = FREE if is_silent else rules.reply
        if len(calls) < 2:
            return cost
        names = sum(self.counter.count(call.name) for call in calls) if rules.lists_results else 0
        wrapper = rules.second_call + rules.further_call * (len(calls) - 2)
        return cost + Cost(wrapper - names, rules.parallel_margin * len(calls))

    def call(self, call: Call) -> Cost:
        arguments = call.arguments
        if not isinstance(arguments, str):
            arguments = schemas.compact(arguments)
        elif self.rules.compacts_arguments:
            arguments = schemas.without_spaces(arguments)
        return self.text(arguments, call.name, call.name, plus=self.rules.call)  # the result repeats the name

    def reasoning(self, reasoning: Reasoning) -> Cost:
        if len(reasoning.sealed) > self.rules.sealed["envelope"]:
            return super().reasoning(reasoning)
        note = "reasoning that is sent without its encrypted content is priced by its summary"
        return self.while_replayed(self.text(reasoning.text) + self.rules.held_reasoning).guessed(1, note)

    def seam(self, messages: Sequence[Message], setup: Setup) -> int:
        last, rules = messages[-1], self.rules
        if len(messages) == 1:
            has_tools = setup.toolset.tools or setup.toolset.response_schema
            is_shared = rules.shared_system and has_tools and last.role in ("system", "developer")
            return rules.shared_system + _ends_in_word(last) if is_shared else 0
        before = messages[-2]
        if last.role == "tool" and rules.lists_results and (before.role == "tool" or len(before.calls) > 1):
            return _escapes(last)
        if last.role == before.role == "assistant" and last.calls and before.calls:
            return rules.further_call if len(messages) > 2 and messages[-3].calls else rules.second_call
        return 0


def _escapes(message: Message) -> int:
    """About what a result gains as a JSON string. It is not counted again, since a joint must be cheap."""
    texts = [part.text for part in flattened(message.parts) if isinstance(part, Text)]
    return sum(text.count("\n") + text.count('"') // 2 for text in texts)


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
