"""What a log's requests cost at list prices."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import NamedTuple

from budget.cli.logs.log import Request
from budget.config.settings import Prices
from budget.costs.catalogue import Listing, band_of, period_of
from budget.costs.prices import Part, Rates, billed_parts, rates_for
from budget.costs.spending import Spent
from budget.models.identify import identify


class Cost(NamedTuple):
    input_usd: float
    output_usd: float
    read_rate: float  # dollars a token
    unread_rate: float  # likewise, for the request's own mix of writes and fresh input


@lru_cache(maxsize=64)
def listing_of(model: str, host: str = "") -> Listing:
    return Listing.of(identify(model, host or None))


class Pricer:
    """Prices each request at its own date and tier."""

    def __init__(self, prices: Prices | None) -> None:
        self._rates = cache(lambda listing, *terms: rates_for(listing, prices, *terms))
        self.cost_of = cache(self._cost_of)

    def _cost_of(self, request: Request) -> Cost | None:
        usage = request.usage
        whole = Part(listing_of(request.model, request.host), usage, 1)
        if (own_rates := self._rates_of(whole, request)) is None:
            return None
        input_usd = output_usd = read_usd = 0.0
        for part in billed_parts(usage, whole.listing):
            rates = own_rates if part.usage is usage else self._rates_of(part, request)
            if rates is None:
                return None
            input_usd += rates.input_usd(part.usage, part.requests)
            output_usd += rates.output_usd(part.usage)
            read_usd += rates.cache_read * part.usage.cache_read_tokens
        unread = usage.input_tokens - usage.cache_read_tokens
        unread_rate = (input_usd - read_usd) / unread if unread else own_rates.input
        return Cost(input_usd, output_usd, own_rates.cache_read, unread_rate)

    def _rates_of(self, part: Part, request: Request) -> Rates | None:
        band = band_of(part.listing, part.usage.input_tokens)
        usage = request.usage
        return self._rates(part.listing, band, period_of(request.time), usage.service_tier, usage.region)

    def spent_on(self, requests: list[Request]) -> Spent:
        costs = list(map(self.cost_of, requests))
        usd = None
        if all(costs):
            usd = sum(cost.input_usd + cost.output_usd for cost in costs if cost)
        usages = [request.usage for request in requests]
        read = sum(usage.cache_read_tokens for usage in usages)
        written = sum(usage.cache_write_tokens for usage in usages)
        input_tokens = sum(usage.fresh_tokens for usage in usages) + read + written
        return Spent(
            usd, len(requests), input_tokens, read, written, sum(usage.output_tokens for usage in usages)
        )
