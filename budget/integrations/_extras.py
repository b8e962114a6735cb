"""The error for an integration whose framework is not installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        advice = f"this integration needs a recent {extra}: pip install -U 'token-budget[{extra}]'"
        raise type(error)(f"{advice} ({error})", name=error.name) from error
