"""What one process remembers for a client or an integration, within a bound.

Everything here can be had again from the store, or worked out again, so any of it may be dropped at any time.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Any, Protocol
from weakref import WeakKeyDictionary, WeakSet

from budget.loop.records import Storage, key_prefix
from budget.loop.stores import Store
from budget.loop.stores.memory import MemoryStore

MOST_CONVERSATIONS = 256
MOST_BYTES = 64 << 20
_MOST_STORES = 16  # of one client


class Live(Protocol):
    """A conversation, as far as its memory needs to know it."""

    id: str

    @property
    def owner_key(self) -> str: ...

    @property
    def size(self) -> int: ...


class Memory:
    """For one store."""

    def __init__(self, store: Store) -> None:
        self.storage = Storage(store)
        self.summarising: dict[tuple[str, str], object] = {}  # by owner and prefix: the call that is at it
        self.new_conversations: OrderedDict[str, Any] = OrderedDict()  # for `openings.py`
        self.has_warned_of_opening = False
        self.times_forgotten: dict[str, int] = {}  # by scope, as last seen in the store
        self._live: OrderedDict[str, tuple[Any, int]] = OrderedDict()  # by id, each with its bytes
        self._bytes = 0
        self._lock = threading.Lock()
        with _registry_lock:
            _every_memory.add(self)

    def conversation(self, conversation_id: str) -> Any:
        with self._lock:
            return self._live.get(conversation_id, (None, 0))[0]

    def conversations_of(self, owner: str) -> list[Any]:
        """The latest first."""
        with self._lock:
            return [each for each, _ in reversed(self._live.values()) if each.owner_key == owner]

    def keep(self, conversation: Live) -> list[Any]:
        """Returns those that had to make room."""
        size = conversation.size
        dropped = []
        with self._lock:
            self._remove(conversation.id)
            self._live[conversation.id] = conversation, size
            self._bytes += size
            if size > MOST_BYTES:  # it would push out every other, and then go too
                self._live.move_to_end(conversation.id, last=False)
            while self._bytes > MOST_BYTES or len(self._live) > MOST_CONVERSATIONS:
                dropped.append(self._remove(next(iter(self._live))))
        return dropped

    def forget(self, owner: str) -> None:
        """Drop all that is kept here for a scope and its children."""
        self.storage.local.delete(key_prefix(owner))
        with self._lock:
            for conversation, _ in list(self._live.values()):
                if conversation.owner_key.startswith(owner):
                    self._remove(conversation.id)

    def _remove(self, conversation_id: str) -> Any:
        conversation, size = self._live.pop(conversation_id, (None, 0))
        self._bytes -= size
        return conversation


class Memories:
    """Those of one client, however often it is wrapped."""

    def __init__(self) -> None:
        self.own_store = MemoryStore()
        self.loaded_models: set[tuple[str, str | None]] = set()
        self._by_store: dict[int, Memory] = {}
        self._lock = threading.Lock()

    def of(self, store: Store) -> Memory:
        with self._lock:
            memory = self._by_store.pop(id(store), None) or Memory(store)
            self._by_store[id(store)] = memory
            if len(self._by_store) > _MOST_STORES:
                del self._by_store[next(iter(self._by_store))]
        return memory


def memories_of(client: object) -> Memories:
    """They last as long as the client does."""
    with _registry_lock:
        if client not in _by_client:
            _by_client[client] = Memories()
        return _by_client[client]


def every_memory_of(store: Store) -> list[Memory]:
    with _registry_lock:
        return [memory for memory in _every_memory if memory.storage.store is store]


_registry_lock = threading.Lock()
_by_client: WeakKeyDictionary[object, Memories] = WeakKeyDictionary()
_every_memory: WeakSet[Memory] = WeakSet()
