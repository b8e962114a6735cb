"""What the ledger asks of a model family.

The price of a request is

    frame(setup) + content(setup.system) + tools(setup.toolset) + the sum of content(m) + joint(m)

over its messages. `content` and `tools` count text, depend on their argument alone, and are remembered.
`frame` and `joint` carry all that depends on the surroundings, and are cheap enough to ask again. That split
is what keeps an incremental total equal to a fresh one.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import add
from typing import NamedTuple

from budget.formats.parts import Message, Setup, ToolSet


class Cost(NamedTuple):
    tokens: int = 0
    margin: float = 0.0  # the margins of a request's parts add up to its own
    fleeting: int = 0  # the share of `tokens` that is no longer billed once a user message follows
    notes: tuple[str, ...] = ()

    def __add__(self, other: Cost) -> Cost:  # type: ignore[override]
        return Cost._make(map(add, self, other))

    def until_next_user(self) -> Cost:
        return Cost(self.tokens, self.margin, self.tokens, self.notes)

    def guessed(self, share: float, *notes: str) -> Cost:
        """The same, but it may be off by a further `share` of itself."""
        return Cost(self.tokens, self.margin + share * self.tokens, self.fleeting, self.notes + notes)


FREE = Cost()


@dataclass(frozen=True, slots=True)
class ToolsCost:
    cost: Cost = FREE
    per_tool: Mapping[str, int] = field(default_factory=dict)  # 0 for a deferred tool
    deferred: Mapping[str, int] = field(default_factory=dict)  # what each costs once it is referenced


class Family(ABC):
    """The billing rules of one model, reached through one format, with one counter. It must pickle."""

    @abstractmethod
    def frame(self, setup: Setup) -> Cost:
        """The fixed framing of a request, which is reported as part of `system`."""

    @abstractmethod
    def tools(self, toolset: ToolSet) -> ToolsCost:
        """Tool definitions, their hidden preamble and the response schema."""

    @abstractmethod
    def content(self, message: Message) -> Cost:
        """A message on its own."""

    @abstractmethod
    def joint(self, messages: Sequence[Message], setup: Setup, tools: ToolsCost) -> int:
        """What the last of `messages` costs beyond its content, for standing where it does.

        It may be negative. It looks back only a few messages, so that appending takes constant time.
        """
