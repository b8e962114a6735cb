"""What the families with a hidden prompt format share: a message is its text plus measured framing."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from math import sqrt
from typing import TYPE_CHECKING

from budget.billing import media
from budget.billing.family import Cost, Family, ToolsCost
from budget.billing.images import image_tokens
from budget.billing.rulebook import Rules
from budget.billing.schemas import compact
from budget.formats.parts import (
    Call,
    Data,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    ResponseSchema,
    Result,
    Setup,
    Text,
    Tool,
    ToolLoad,
    ToolSet,
)

if TYPE_CHECKING:
    from budget.counting import Counter


class Framed(Family):
    def __init__(self, rules: Rules, counter: Counter) -> None:
        self.rules = rules
        self.counter = counter
        self._doubt = rules.exact_text if counter.exact else rules.estimated_text

    def frame(self, setup: Setup) -> Cost:
        return Cost(*self.rules.request)

    def content(self, message: Message) -> Cost:
        return self.parts(message.parts, Cost(*self.rules.message))

    def tools(self, toolset: ToolSet) -> ToolsCost:
        total, per_tool, deferred = Cost(), {}, {}
        for tool in toolset.tools:
            cost = self.builtin(tool) if tool.builtin else self.definition(tool)
            if tool.deferred:
                deferred[tool.name], cost = cost.tokens, Cost()
            per_tool[tool.name] = per_tool.get(tool.name, 0) + cost.tokens
            total += cost
        if toolset.tools:
            total += self.preamble(toolset)
        if toolset.response_schema:
            total += self.response_schema(toolset.response_schema)
        return ToolsCost(total, per_tool, deferred)

    @abstractmethod
    def definition(self, tool: Tool) -> Cost: ...

    @abstractmethod
    def call(self, call: Call) -> Cost: ...

    @abstractmethod
    def response_schema(self, schema: ResponseSchema) -> Cost: ...

    def preamble(self, toolset: ToolSet) -> Cost:
        return Cost(*self.rules.preamble)

    def builtin(self, tool: Tool) -> Cost:
        return Cost(*self.rules.builtin, notes=(f"the provider's own tool {tool.builtin} is an estimate",))

    def text(self, text: str) -> Cost:
        tokens = self.counter.count(text)
        return Cost(tokens, self.doubt(tokens))

    def doubt(self, tokens: int) -> float:
        share, scatter = self._doubt
        return float(share * tokens + scatter * sqrt(tokens))

    def parts(self, parts: Iterable[Part], total: Cost) -> Cost:
        for part in parts:
            total += self.part(part)
        return total

    def part(self, part: Part) -> Cost:
        match part:
            case Text():
                return self.text(part.text)
            case Call():
                return self.call(part)
            case Result():
                return self.parts(part.content, Cost(*self.rules.result))
            case Reasoning():
                return self.text(part.text).until_next_user()
            case Data():
                return self.text(compact(part.value))
            case Media():
                size = media.image_size(part.data) if part.data and part.kind == "image" else None
                if size:
                    return Cost(image_tokens(size, **self.rules.image), 10)
                return Cost(1000, 1000, notes=(f"the size of a remote {part.kind} is a guess",))
            case ToolLoad():
                return self.definition(part.tool) if part.tool else Cost()
            case Opaque():
                return self.text(compact(part.value)).guessed(0.5, f"a {part.kind} block is an estimate")
