"""A refusal for tokens a minute. Waiting cures it, unless the one request is larger than the whole quota."""

from __future__ import annotations

import re

from budget.formats.overflow.statements import statements
from budget.formats.overflow.window import Overflow

_TOKENS_A_MINUTE = r"tokens?.{0,30}per.?min|\btpm\b|tokens/min|input_token_count"
_NUMBER = r"(\d[\d,]{0,14})"
_QUOTA = rf"{_NUMBER} (?:input )?tokens per min|\blimit:? {_NUMBER}"
_REQUESTED = rf"\brequested:? ~?{_NUMBER}"
_OF_OUTPUT = r"output tokens per min|\botpm\b|per.?day|\btpd\b"


def over_whole_quota(error: object, input_tokens: int) -> Overflow | None:
    """`input_tokens` is the least that the request can be, for an error that does not give its size."""
    for chain in statements(error, with_rate_limits=True):
        for statement in chain:
            text = statement.text
            if not re.search(_TOKENS_A_MINUTE, text) or re.search(_OF_OUTPUT, text):
                continue
            quota = _figure(_QUOTA, text)
            requested = _figure(_REQUESTED, text) or input_tokens
            if 0 < quota < requested:
                return Overflow(limit=quota, requested=requested, input_tokens=None)
    return None


def _figure(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    return int(found[found.lastindex or 0].replace(",", "")) if found else 0
