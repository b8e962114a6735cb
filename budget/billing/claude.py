"""Anthropic's Claude: alternating turns, tools as JSON under a hidden preamble, and calls as XML."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from budget.billing import schemas
from budget.billing.family import FREE, Cost
from budget.billing.framed import Framed
from budget.billing.rulebook import Rules
from budget.formats.parts import (
    CITATIONS,
    Call,
    Message,
    Opaque,
    ResponseSchema,
    Result,
    Setup,
    Tool,
    ToolSet,
)

_SPEAKERS = {"system": "system", "developer": "system", "user": "user", "tool": "user", "assistant": "model"}


class ClaudeRules(Rules, Protocol):
    turn: int  # each change of speaker
    system: int  # for a system prompt without tools
    enabled_thinking: Cost
    adaptive_thinking: Cost
    effort_enables_thinking: bool
    argument: Cost
    error: Cost
    parallel: Cost  # once, and
    parallel_call: Cost  # for each call
    preamble_any: Cost  # in place of `preamble`, when the model must call a tool
    forced: Cost  # beside the tool's name
    serial: Cost  # when it must call one, and may not call several
    serial_margin: float  # when it need not, of which there is no recording
    schema: Cost
    citations: Cost  # a hidden prompt, for a message with documents to cite


class Claude(Framed):
    rules: ClaudeRules

    def frame(self, setup: Setup) -> Cost:
        rules, cost = self.rules, super().frame(setup)
        if setup.thinking == "enabled" or (
            setup.effort not in ("", "none") and rules.effort_enables_thinking
        ):
            cost += rules.enabled_thinking
        elif setup.thinking == "adaptive" and setup.toolset.choice in ("auto", "none"):
            cost += rules.adaptive_thinking
        return cost + Cost(self._system_frame(setup)) if setup.system else cost

    def definition(self, tool: Tool) -> Cost:
        described = {"description": tool.description} if tool.description else {}
        written = schemas.spaced(described | {"name": tool.name, "parameters": tool.schema or {}})
        return self.text(written) + self.rules.definition

    def preamble(self, toolset: ToolSet) -> Cost:
        if toolset.choice in ("auto", "none"):
            return super().preamble(toolset) + Cost(0, self.rules.serial_margin * (not toolset.parallel))
        named = self.text(toolset.forced) + self.rules.forced if toolset.forced else Cost()
        serial = Cost() if toolset.parallel else self.rules.serial
        return named + serial + self.rules.preamble_any

    def response_schema(self, schema: ResponseSchema) -> Cost:
        return self.text(schemas.indented(schema.schema)) + self.rules.schema

    def opening(self, message: Message) -> Cost:
        cost = self.rules.message
        if message.role == "assistant" and len(calls := message.calls) > 1:
            for call in calls:  # several results are told apart by name
                cost += self.text(call.name) + self.rules.parallel_call
            cost += self.rules.parallel
        return cost

    def content(self, message: Message) -> Cost:
        cost = super().content(message)
        is_cited = message.role == "user" and CITATIONS in message.parts
        return cost + self.rules.citations if is_cited else cost

    def opaque(self, block: Opaque) -> Cost:
        return FREE if block == CITATIONS else super().opaque(block)

    def call(self, call: Call) -> Cost:
        cost = self.text(call.name, plus=self.rules.call)
        for key, value in schemas.parsed(call.arguments).items():
            written = value if isinstance(value, str) else schemas.spaced(value)
            cost = self.text(str(key), written, plus=cost + self.rules.argument)
        return cost

    def result(self, result: Result) -> Cost:
        cost = super().result(result)
        return cost + self.rules.error if result.is_error else cost

    def seam(self, messages: Sequence[Message], setup: Setup) -> int:
        """Neighbours of one speaker are merged into one turn."""
        speaker = _SPEAKERS[messages[-1].role]
        if len(messages) == 1:
            return self._system_frame(setup) if speaker == "system" and not setup.system else 0
        return 0 if _SPEAKERS[messages[-2].role] in ("system", speaker) else self.rules.turn

    def _system_frame(self, setup: Setup) -> int:
        return 1 if setup.toolset.tools else self.rules.system
