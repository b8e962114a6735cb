"""What an integration remembers between requests, and how a history finds its own again.

A framework hands over its whole, unedited history with each request, and not all say whose it is. So a
history is known by its content. The *mark* of a message is a hash of it and of all before it, and whatever is
filed under a mark can be found only by a history that is the same up to there.

The *anchor* is the end of the latest response, or else the opening message. Things are filed there because
what follows may be gone next time: a reminder added for one request, or a question that the user then edits.
"""

from __future__ import annotations

import threading
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, TypeVar

from budget.integrations._views import View, is_response, is_system
from budget.policy.guard import Guard

T = TypeVar("T")

MOST_GUARDS = 256
MOST_CHARACTERS = 32 << 20  # of capped results, and as many again of summaries
_ENTRY_CHARACTERS = 200  # what an entry weighs apart from its text


class Trail:
    """The marks of one history."""

    def __init__(self, views: Sequence[View]) -> None:
        # A system message may be written afresh for each request, and no summary depends on it.
        contents = ("system" if is_system(view) else _hashable(view) for view in views)
        self.marks = list(accumulate(contents, lambda mark, content: hash((mark, content)), initial=0))[1:]
        responses = [place for place, view in enumerate(views) if is_response(view)]
        opening = next((place for place, view in enumerate(views) if not is_system(view)), -1)
        self.to_anchor = self.marks[: max(responses, default=opening) + 1]

    @property
    def anchor(self) -> int:
        return self.to_anchor[-1] if self.to_anchor else 0


def _hashable(value: object) -> object:
    """Strings cache their hashes, so a long history is not read again at each step."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return value if isinstance(value, str) else repr(value)


class Recent(Generic[T]):
    """Values by mark. Those unused for longest go when all of them take too many characters."""

    def __init__(self) -> None:
        self._entries: OrderedDict[int, tuple[T, int]] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def get(self, mark: int) -> T | None:
        with self._lock:
            if mark not in self._entries:
                return None
            self._entries.move_to_end(mark)
            return self._entries[mark][0]

    def put(self, mark: int, value: T) -> None:
        size = _ENTRY_CHARACTERS + len(str(value))
        with self._lock:
            self._characters += size - self._entries.pop(mark, (value, 0))[1]
            self._entries[mark] = value, size
            while self._characters > MOST_CHARACTERS:
                self._characters -= self._entries.popitem(last=False)[1][1]


@dataclass(frozen=True, slots=True, eq=False)
class _Idle:
    guard: Guard
    anchor: int
    is_answered: bool


class IdleGuards:
    """Guards between requests. One that is in use is not here, so no two requests ever share it."""

    def __init__(self) -> None:
        self._idle: deque[_Idle] = deque(maxlen=MOST_GUARDS)
        self._lock = threading.Lock()

    def leave(self, guard: Guard, trail: Trail, *, is_answered: bool) -> None:
        with self._lock:
            self._idle.append(_Idle(guard, trail.anchor, is_answered))

    def take(self, model: str, trail: Trail) -> Guard | None:
        """The guard that followed this history furthest."""
        places = {mark: place for place, mark in enumerate(trail.to_anchor)}
        with self._lock:
            ours = [idle for idle in self._idle if idle.anchor in places and idle.guard.ledger.model == model]
            # A history that lacks the answer which a guard saw is another conversation's, however alike.
            ours = [idle for idle in ours if not (idle.is_answered and idle.anchor == trail.anchor)]
            if not ours:
                return None
            found = max(ours, key=lambda idle: places[idle.anchor])
            self._idle.remove(found)
            return found.guard
