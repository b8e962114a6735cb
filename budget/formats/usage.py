"""What a response says about its request: the tokens billed, and whether it overflowed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from budget.formats.mirror import is_list_like

_WRAPPERS = ("usage", "usageMetadata", "usage_metadata", "response", "message", "metadata")
# The input is the sum of one of these groups. OpenAI's and Gemini's include cached tokens already.
_INPUT_KEYS = (
    ("prompt_tokens",),
    ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
    ("promptTokenCount",),
    ("prompt_token_count",),
    ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"),
)
_OVERFLOW_REASONS = ("model_context_window_exceeded", "model_length", "context_length_exceeded")


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int
    # Only a server that holds the history replays these two without being sent them.
    output_tokens: int = 0
    reasoning_tokens: int = 0


def read_usage(response: object, depth: int = 3) -> Usage | None:
    """From a response, a stream's event, the usage itself or a bare count. None when missing or zero."""
    if isinstance(response, Real):
        response = {"input_tokens": response}
    for step in _list(response, "iterations"):
        if _get(step, "type") == "message":  # the total would be a sum over the server's own calls
            return read_usage(step, 0)
    for keys in _INPUT_KEYS:
        if billed := sum(_count(response, key) for key in keys):
            reasoning = _count(_get(response, "output_tokens_details"), "reasoning_tokens")
            return Usage(billed, _count(response, "output_tokens"), reasoning)
    inner = (_get(response, key) for key in _WRAPPERS if depth)
    return next(filter(None, (read_usage(value, depth - 1) for value in inner if value is not None)), None)


def stopped_by_overflow(response: object) -> bool:
    """Whether a response that came back as a success says that the window was exceeded."""
    holders = (response, _get(response, "response"), _get(response, "delta"), *_list(response, "choices"))
    for holder in holders:
        reasons = [_get(holder, key) for key in ("stop_reason", "stopReason", "finish_reason")]
        reasons += [_get(holder, "native_finish_reason"), _get(_get(holder, "error"), "code")]
        if any(reason in _OVERFLOW_REASONS for reason in reasons):
            return True
    return False


def _get(value: object, key: str) -> Any:
    return value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)


def _list(value: object, key: str) -> list[Any]:
    found = _get(value, key)
    return list(found) if is_list_like(found) else []


def _count(value: object, key: str) -> int:
    found = _get(value, key)
    return int(float(found)) if isinstance(found, Real) and 0 < float(found) < 2**53 else 0
