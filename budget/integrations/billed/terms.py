"""The settings that choose a request's prices."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from budget.formats.responses.fields import at, word

TERMS = ("service_tier", "speed", "inference_geo")


def terms_in(*places: Mapping[str, Any] | None) -> dict[str, str]:
    """By their names on the wire. Later places win, and so does a place's `extra_body`."""
    terms = {}
    for place in filter(None, places):
        for name in TERMS:
            # Bedrock's tier is an object.
            paths = (f"extra_body.{name}", name, f"{name}.type")
            if value := next(filter(None, (word(at(place, path)) for path in paths)), ""):
                terms[name] = value
    return terms
