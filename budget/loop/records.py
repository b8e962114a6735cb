"""JSON values in a store that may be down, full or damaged.

Each value is also kept in memory, so that a process whose store fails goes on as one that has none. An entry
is `{"version": 1, "check": ..., "value": ...}`, where the check is a digest of the key and the value.
"""

from __future__ import annotations

import json
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, TypeVar

from budget.conversation.digests import digest_of_text
from budget.conversation.parts import Json
from budget.errors import BudgetWarning
from budget.log import WARNING, log_event
from budget.loop.stores import Store
from budget.loop.stores.memory import MemoryStore

T = TypeVar("T")
Kind: TypeAlias = Literal["turn", "state", "summary", "cap"]

VERSION = 1
LIFETIME_SECONDS = 7 * 24 * 3600
MOST_BYTES = 32 << 20
_REST_RATIO = 20  # a store that took a second to fail is left alone for this many


class Records:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._memory = MemoryStore(MOST_BYTES)
        self._rests_until = 0.0

    @property
    def is_shared(self) -> bool:
        return self._store is not None

    def get(self, kind: Kind, names: Sequence[str]) -> list[Json]:
        """The value under each name, or None."""
        keys = [_key(kind, name) for name in names]
        shared = self._try(lambda store: dict(zip(keys, store.get(keys), strict=True))) if keys else None
        own = self._memory.get(keys)
        return [
            (shared and _decode(key, shared[key])) or _decode(key, entry)
            for key, entry in zip(keys, own, strict=True)
        ]

    def put(self, kind: Kind, name: str, value: Json) -> None:
        key = _key(kind, name)
        entry = _encode(key, value)
        self._memory.put(key, entry, LIFETIME_SECONDS)
        self._try(lambda store: store.put(key, entry, LIFETIME_SECONDS))

    def add(self, kind: Kind, name: str, value: Json) -> Json:
        """`value`, or the one that another thread or worker wrote first."""
        key = _key(kind, name)
        entry = _encode(key, value)
        is_first_here = self._memory.add(key, entry, LIFETIME_SECONDS)
        is_first = self._try(lambda store: bool(store.add(key, entry, LIFETIME_SECONDS)))
        if is_first or (is_first is None and is_first_here):
            return value
        value = self.get(kind, [name])[0] or value
        self.put(kind, name, value)  # which also replaces a damaged entry
        return value

    def renew(self, kind: Kind, names: Sequence[str]) -> None:
        for name, value in zip(names, self.get(kind, names), strict=True):
            if value:
                self.put(kind, name, value)

    def _try(self, use: Callable[[Store], T]) -> T | None:
        started = time.monotonic()
        if self._store is None or started < self._rests_until:
            return None
        try:
            return use(self._store)
        except Exception as error:  # noqa: BLE001 (no fault of a store may end a run)
            now = time.monotonic()
            self._rests_until = now + _REST_RATIO * (now - started)
            report_fault(f"{type(error).__name__}: {error}")
            return None


def report_fault(fault: str) -> None:
    message = f"the store could not be used, so a summary may be written again ({fault})"
    log_event(WARNING, "store_fault", message, fault=fault)
    warnings.warn(message, BudgetWarning, stacklevel=1)


def _key(kind: Kind, name: str) -> str:
    """The version is in the key too, so that workers of two releases never overwrite each other."""
    return f"budget:{VERSION}:{kind}:{name}"


def _encode(key: str, value: Json) -> str:
    text = json.dumps(value)
    return f'{{"version": {VERSION}, "check": "{digest_of_text(key + text)}", "value": {text}}}'


def _decode(key: str, entry: str | bytes | None) -> Json:
    if entry is None:
        return None
    try:
        fields = json.loads(entry)
        if (fields["version"], fields["check"]) == (
            VERSION,
            digest_of_text(key + json.dumps(fields["value"])),
        ):
            return fields["value"]
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    report_fault("an entry is damaged")
    return None
