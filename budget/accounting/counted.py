"""A request as the family's rules count it. Stored, it holds none of the request's text."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from budget.conversation.counts import TokenCount, ToolsCount
from budget.conversation.parts import Role
from budget.costs.cache_rules import Section


class Mark(NamedTuple):
    """A cache marker, placed by what follows it in its message, system prompt or tool list."""

    digest: str  # of all before it in its section
    lifetime: str
    blocks_after: int
    tokens_after: int


class CountedMessage(NamedTuple):
    source: Any  # the message, or once it has been stored, only its digest
    role: Role
    content: TokenCount
    boundary_tokens: int = 0
    had_media: bool = False  # set only as it is stored
    blocks: int = 1
    marks: tuple[Mark, ...] = ()
    per_tool: Mapping[str, int] | None = None  # if it does nothing but declare tools

    @property
    def digest(self) -> str:
        """Worked out when first needed, since a ledger that only measures needs none."""
        digest: str = self.source if isinstance(self.source, str) else self.source.digest
        return digest

    @property
    def has_media(self) -> bool:
        return self.had_media if isinstance(self.source, str) else bool(self.source.media)

    def stored(self) -> "CountedMessage":
        """Without its text."""
        return CountedMessage(self.digest, *self[1:4], self.has_media, *self[5:])

    @property
    def tokens(self) -> int:
        return self.content.tokens + self.boundary_tokens


class CountedSetup(NamedTuple):
    """All of a request but its messages."""

    digest: str  # of all that stands before the messages in the prompt
    system: TokenCount  # the prompt that is given beside the messages, and the request's fixed framing
    tools: ToolsCount
    notes: tuple[str, ...]
    max_output: int | None
    thinking_budget: int
    continues: str  # a digest of the id of the history that the server holds
    managed_by: str
    has_provider_tools: bool
    # For the prompt cache.
    settings: Mapping[str, str]  # digests by name
    marks: tuple[tuple[Section, Mark], ...] = ()
    last_block_lifetime: str | None = None
    default_lifetime: str = ""
    is_explicit_only: bool = False
    service_tier: str = ""
    region: str = ""
    counted_under: str = ""  # a digest of all that the messages' counts depend on, besides the messages

    @property
    def margin(self) -> float:
        return self.system.margin + self.tools.total.margin
