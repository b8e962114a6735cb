"""What a provider says of one call: the tokens that it billed, and why the reply ended."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

Stop: TypeAlias = Literal["", "finished", "length", "refusal", "overflow"]


@dataclass(frozen=True)
class Usage:
    """The tokens of one call, by how each is priced."""

    fresh_tokens: int = 0  # input that was neither read from the prompt cache nor written to it
    cache_read_tokens: int = 0
    cache_writes: Mapping[str, int] = field(default_factory=dict)  # by lifetime, such as "1h"; "" if not said
    output_tokens: int = 0  # reasoning included
    reasoning_tokens: int = 0
    cost_usd: float | None = None  # only where the provider reports it
    web_searches: int = 0
    service_tier: str = ""  # such as "flex" or "fast", which have prices of their own

    @property
    def cache_write_tokens(self) -> int:
        return sum(self.cache_writes.values())

    @property
    def input_tokens(self) -> int:
        return self.fresh_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __add__(self, more: Usage) -> Usage:
        """The tokens of both. It keeps the cost and the tier of the first."""
        writes = dict(self.cache_writes)
        for lifetime, tokens in more.cache_writes.items():
            writes[lifetime] = writes.get(lifetime, 0) + tokens
        return Usage(
            self.fresh_tokens + more.fresh_tokens,
            self.cache_read_tokens + more.cache_read_tokens,
            writes,
            self.output_tokens + more.output_tokens,
            self.reasoning_tokens + more.reasoning_tokens,
            self.cost_usd,
            self.web_searches + more.web_searches,
            self.service_tier,
        )

    def updated(self, later: Usage) -> Usage:
        """With what a later event of the same stream adds. Its figures are running totals."""
        inputs = later if later.cache_read_tokens or later.cache_writes else self
        is_same_write = inputs.cache_write_tokens == self.cache_write_tokens
        return Usage(
            later.fresh_tokens if later.input_tokens else self.fresh_tokens,
            inputs.cache_read_tokens,
            self.cache_writes if is_same_write else inputs.cache_writes,  # only the first may give lifetimes
            max(self.output_tokens, later.output_tokens),
            max(self.reasoning_tokens, later.reasoning_tokens),
            self.cost_usd if later.cost_usd is None else later.cost_usd,
            max(self.web_searches, later.web_searches),
            later.service_tier or self.service_tier,
        )

    def without_repeated_cache(self) -> Usage:
        """As it should have been, if the fresh tokens were reported with the cached ones among them."""
        return replace(self, fresh_tokens=2 * self.fresh_tokens - self.input_tokens)


class Outcome(NamedTuple):
    """What a response, or the events of a stream so far, say of the call."""

    usage: Usage | None = None  # all that is billed for it
    stop: Stop = ""
    request_tokens: int = 0  # the request's own size, where it is given apart from a sum
    ran_server_tools: bool | None = None  # if so the usage may be a sum over calls; None when it is not said
    is_native: bool = False  # in a local server's own fields, which count the prompt after any clipping
    is_whole: bool = False  # a complete response, not an event
    response_id: str = ""

    def continues(self, earlier: Outcome) -> bool:
        """Whether this is more of the same response."""
        if self.response_id and earlier.response_id:
            return self.response_id == earlier.response_id
        return not (self.is_whole and earlier.is_whole)

    def updated(self, later: Outcome) -> Outcome:
        usage = self.usage.updated(later.usage) if self.usage and later.usage else later.usage or self.usage
        request_tokens = later.request_tokens or self.request_tokens
        if later.ran_server_tools and self.usage and not self.ran_server_tools:
            request_tokens = request_tokens or self.usage.input_tokens  # reported before any tool ran
        return Outcome(
            usage,
            self.stop if self.stop == "overflow" else later.stop or self.stop,
            request_tokens,
            self.ran_server_tools or (later.ran_server_tools if later.usage else self.ran_server_tools),
            self.is_native or later.is_native,
            self.is_whole or later.is_whole,
            self.response_id or later.response_id,
        )
