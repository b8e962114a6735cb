"""Google's Gemini: almost no framing, and tools in a notation that changes with each generation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from budget.billing import schemas
from budget.billing.family import Cost
from budget.billing.framed import Framed, flattened
from budget.billing.gemini_notations import BREAK, NOTATIONS, QUOTE
from budget.billing.rulebook import Rules
from budget.formats.parts import Call, Json, Media, Message, Reasoning, ResponseSchema, Result, Setup, Tool


class GeminiRules(Rules, Protocol):
    notation: str
    schema_doubt: float
    unnamed_result: Cost  # OpenAI's format leaves a result's name to its call
    bills_signatures: bool


class Gemini(Framed):
    rules: GeminiRules

    def definition(self, tool: Tool) -> Cost:
        written = self._written(NOTATIONS[self.rules.notation].definition(tool))
        return written.guessed(self.rules.definition_doubt) + self.rules.definition

    def response_schema(self, schema: ResponseSchema) -> Cost:
        """It constrains the sampling, and is seldom part of the prompt."""
        return Cost(0, self.rules.schema_doubt * self.counter.count(schemas.compact(schema.schema)))

    def call(self, call: Call) -> Cost:
        written = NOTATIONS[self.rules.notation].call(call.name, schemas.parsed(call.arguments))
        return self._written(written) + self.rules.call

    def result(self, result: Result) -> Cost:
        return super().result(result) + (self.text(result.name) if result.name else self.rules.unnamed_result)

    def data(self, value: Json) -> Cost:
        return self._written(NOTATIONS[self.rules.notation].data(value))

    def reasoning(self, reasoning: Reasoning) -> Cost:
        """A thought's summary is billed as any other text, and its signature on top of that."""
        signed = self.unsealed(reasoning.sealed)
        if not self.rules.bills_signatures:
            signed = Cost(0, signed.tokens + signed.margin)
        elif signed.tokens:
            signed += self.rules.reasoning
        return self.text(reasoning.text) + self.while_replayed(signed)

    def seam(self, messages: Sequence[Message], setup: Setup) -> int:
        """A resolution that the request sets holds for every image that sets none."""
        if not setup.media_detail:
            return 0
        parts = [part for part in flattened(messages[-1].parts) if isinstance(part, Media)]
        images = [part for part in parts if part.kind == "image" and not part.detail]
        resized = (self.part(replace(image, detail=setup.media_detail)).tokens for image in images)
        return sum(resized) - self.parts(images, Cost()).tokens

    def _written(self, text: str) -> Cost:
        return self.text(*text.replace(QUOTE, BREAK).split(BREAK), plus=Cost(text.count(QUOTE)))
