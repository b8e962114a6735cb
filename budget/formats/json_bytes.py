"""Parsing a great deal of JSON."""

from __future__ import annotations

import json

from pydantic_core import from_json

from budget.conversation.parts import Json


def parse_json(data: bytes) -> Json:
    """Raises ValueError or RecursionError if it is no JSON."""
    try:
        return from_json(data, cache_strings="keys")
    except ValueError:  # it is the faster, but refuses half a character, which JavaScript may cut and write
        return json.loads(data.decode(json.detect_encoding(data), "replace"))
