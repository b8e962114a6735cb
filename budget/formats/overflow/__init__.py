"""Refusals that a rewrite of the request can cure: of its tokens, its bytes, its files or its thinking."""

from budget.formats.overflow.body import OversizedBody, oversized_body
from budget.formats.overflow.quota import over_whole_quota
from budget.formats.overflow.thinking import first_stale_thinking
from budget.formats.overflow.window import Overflow, parse_overflow

__all__ = [
    "Overflow",
    "OversizedBody",
    "first_stale_thinking",
    "over_whole_quota",
    "oversized_body",
    "parse_overflow",
]
