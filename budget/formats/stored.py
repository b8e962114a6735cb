"""A reading in built-in types alone, so that a pickled ledger can go on from its last request."""

from __future__ import annotations

import dataclasses
from typing import Any

from budget.conversation import parts
from budget.formats import format_named
from budget.formats.base import Format
from budget.formats.mirror import picklable
from budget.formats.reading import Reading, empty_reading, read


def stored_reading(reading: Reading) -> dict[str, Any]:
    """The setup is kept as it was read, since a request's tools may be functions that do not pickle."""
    return {
        "api": reading.format.api,
        "settings": picklable(reading.settings),
        "setup": stored_part(reading.setup),
        "items": picklable(reading.mirrors[: reading.length]),
    }


def restored_reading(stored: dict[str, Any], api: Format | None) -> Reading:
    return reading_of(
        format_named(stored["api"]), stored["settings"], _rebuilt(stored["setup"]), stored["items"], api
    )


def reading_of(
    wire: Format, settings: Any, setup: parts.Setup, items: list[Any], api: Format | None
) -> Reading:
    candidates = read({wire.key: []}, api, empty_reading(api)).candidates
    reading = read({wire.key: items}, wire, empty_reading(wire))
    return dataclasses.replace(
        reading, candidates=candidates, settings=settings, setup=setup, settings_trace=[]
    )


def stored_part(value: Any) -> Any:
    """JSON has no tuples, so one stands for a part (its name and fields) or for a tuple (None and items)."""
    if dataclasses.is_dataclass(value):
        fields = (field.name for field in dataclasses.fields(value) if field.init)
        return type(value).__name__, {name: stored_part(getattr(value, name)) for name in fields}
    return (None, list(map(stored_part, value))) if isinstance(value, tuple) else value


def _rebuilt(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    name, inner = value
    if name is None:
        return tuple(map(_rebuilt, inner))
    return getattr(parts, name)(**{key: _rebuilt(item) for key, item in inner.items()})
