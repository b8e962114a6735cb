"""What the families with a hidden prompt format share: a message is its text plus measured framing."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from math import sqrt

from budget.billing.attachments import attachment
from budget.billing.family import FREE, Cost, Family, ToolsCost
from budget.billing.rulebook import Rules
from budget.billing.schemas import compact
from budget.counting import Counter, estimate
from budget.formats.parts import (
    Call,
    Data,
    Json,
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

_ENCRYPTED = re.compile(r"[A-Za-z0-9+/=_-]{200,}")


class Framed(Family):
    """A subclass says how its family writes tools, calls and schemas; its rules give the figures."""

    def __init__(self, rules: Rules, counter: Counter) -> None:
        self.rules = rules
        self.counter = counter
        doubt = _text_doubt(rules, counter)
        self._share = doubt["share"]
        self._scatter = doubt["scatter"]

    @abstractmethod
    def definition(self, tool: Tool) -> Cost: ...

    @abstractmethod
    def call(self, call: Call) -> Cost: ...

    @abstractmethod
    def response_schema(self, schema: ResponseSchema) -> Cost: ...

    def frame(self, setup: Setup) -> Cost:
        return self.rules.request

    def tools(self, toolset: ToolSet) -> ToolsCost:
        total, per_tool, deferred = Cost(), dict[str, int](), {}
        for tool in toolset.tools:
            cost = self.builtin(tool) if tool.builtin else self.definition(tool)
            if tool.deferred:
                deferred[tool.name], cost = cost.tokens, Cost()
            per_tool[tool.name] = per_tool.get(tool.name, 0) + cost.tokens
            total += cost
        if toolset.tools:
            total += self.preamble(toolset)
        if deferred:
            total += self.rules.deferral
        if toolset.response_schema:
            total += self.response_schema(toolset.response_schema)
        return ToolsCost(total, per_tool, deferred)

    def content(self, message: Message) -> Cost:
        cost = self.parts(message.parts, self.opening(message))
        return (
            cost + self.text(message.name) + self.rules.name
            if message.name and self.rules.bills_names
            else cost
        )

    def joint(self, messages: Sequence[Message], setup: Setup, tools: ToolsCost) -> int:
        tokens = self.seam(messages, setup)
        if tools.deferred:
            named = (part for part in flattened(messages[-1].parts) if isinstance(part, ToolLoad))
            tokens += sum(tools.deferred.get(load.name, 0) for load in named if not load.tool)
        return tokens

    def seam(self, messages: Sequence[Message], setup: Setup) -> int:
        """The part of a joint that is particular to the family."""
        return 0

    def opening(self, message: Message) -> Cost:
        return self.rules.message

    def preamble(self, toolset: ToolSet) -> Cost:
        return self.rules.preamble

    def builtin(self, tool: Tool) -> Cost:
        known = (Cost(*cost) for kind, cost in self.rules.builtins.items() if tool.builtin.startswith(kind))
        note = f"the provider's own tool {tool.builtin} has a hidden definition, and may add results"
        return Cost(notes=(note,)) + next(known, self.rules.other_builtin)

    def parts(self, parts: Iterable[Part], total: Cost) -> Cost:
        for part in parts:
            total = self.text(part.text, plus=total) if type(part) is Text else total + self.part(part)
        return total

    def part(self, part: Part) -> Cost:
        match part:
            case Result():
                return self.result(part)
            case Call():
                return self._call(part)
            case Reasoning():
                return self.reasoning(part)
            case Text():
                return self.text(part.text)
            case Data():
                return self.data(part.value)
            case Media():
                return attachment(part, self.rules, self.text)
            case ToolLoad():
                return (self.definition(part.tool) if part.tool else Cost()) + self.rules.tool_load
            case Opaque():
                return self.opaque(part)

    def _call(self, call: Call) -> Cost:
        try:
            return self.call(call)
        except RecursionError:  # a string of arguments may nest deeper than a request can
            return self.text(call.name, str(call.arguments), plus=self.rules.call)

    def result(self, result: Result) -> Cost:
        return self.parts(result.content, self.rules.result)

    def data(self, value: Json) -> Cost:
        return self.text(compact(value))

    def reasoning(self, reasoning: Reasoning) -> Cost:
        """The provider reads its sealed copy, of which the text may be only a summary."""
        shown, sealed = self.text(reasoning.text), self.unsealed(reasoning.sealed)
        larger = Cost(max(shown.tokens, sealed.tokens), max(shown.margin, sealed.margin))
        return self.while_replayed(larger + self.rules.reasoning)

    def unsealed(self, sealed: bytes | str) -> Cost:
        rule = self.rules.sealed
        characters = len(sealed) if isinstance(sealed, str) else len(sealed) * 4 / 3
        tokens = round(max(0, characters - rule["envelope"]) / rule["characters_a_token"])
        return Cost(tokens).guessed(rule["doubt"])

    def while_replayed(self, reasoning: Cost) -> Cost:
        return reasoning if self.rules.keeps_reasoning else reasoning.until_next_user()

    def opaque(self, block: Opaque) -> Cost:
        written = compact(block.value)
        readable = _ENCRYPTED.sub("", written)
        encrypted = (len(written) - len(readable)) / self.rules.sealed["characters_a_token"]
        cost = self.text(readable) + Cost(round(encrypted))
        return cost.guessed(
            self.rules.opaque_doubt, f"a block of the kind {block.kind} is priced by its size"
        )

    def text(self, *texts: str, plus: Cost = FREE) -> Cost:
        """Texts that are tokenized apart. `plus` saves the hot path a sum."""
        tokens = 0
        for text in texts:
            tokens += self.counter.count(text)
        return Cost(plus.tokens + tokens, plus.margin + self.doubt(tokens), plus.fleeting, plus.notes)

    def doubt(self, tokens: int) -> float:
        """How far the counter may be off: a bias that grows with the text, and a scatter that evens out."""
        return self._share * tokens + self._scatter * sqrt(tokens)


def flattened(parts: Sequence[Part]) -> list[Part]:
    """The parts, and those inside their results."""
    return [*parts, *(inner for part in parts if isinstance(part, Result) for inner in part.content)]


def _text_doubt(rules: Rules, counter: Counter) -> dict[str, float]:
    if counter.exact:
        return rules.exact_text if re.match(rules.own_backends, counter.backend) else rules.foreign_text
    return rules.estimated_text if counter is estimate(rules.estimate) else rules.foreign_text
