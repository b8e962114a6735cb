"""Asking for a stream's usage, which Chat Completions does not send unasked."""

from __future__ import annotations

from budget.conversation.parts import Object
from budget.formats.base import Format


def with_usage_option(wire: Format, body: Object) -> Object | None:
    """None if the format always sends the usage, or the caller has said whether it wants it."""
    options = body.get("stream_options") or {}
    if wire.api != "openai-chat" or "include_usage" in options:
        return None
    return body | {"stream_options": {**options, "include_usage": True}}


def refuses_usage_option(status: int, message: str) -> bool:
    return status in (400, 422) and "stream_options" in message
