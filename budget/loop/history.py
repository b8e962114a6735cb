"""A caller's history, known by its content.

A caller hands over the whole history with each request, and does not say whose it is. So everything is filed
under the digest of a *prefix*, the history's first n messages, where only a history that is the same up to
there can find it.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

from budget.conversation.digests import digest_of, digest_of_text
from budget.conversation.parts import Json, Message
from budget.formats.markers import without_markers
from budget.formats.mirror import plain
from budget.formats.reading import Reading, empty_reading, read
from budget.loop.model_call import ModelCall

SYSTEM_ROLES = ("system", "developer")
_BYTES_A_VALUE = 200  # in the copies that a reading and a ledger keep


@dataclass(frozen=True, slots=True)
class History:
    reading: Reading
    messages: list[Message]
    prefixes: list[str]  # the nth is the digest of the first n messages
    sizes: list[int]  # and the nth is about how many bytes they hold

    @classmethod
    def of(cls, call: ModelCall, like: History | None) -> History:
        """Only what differs from `like` is read."""
        before = like.reading.forked() if like else empty_reading(call.wire)
        reading = read(call.settings | {call.wire.key: call.items}, call.wire, before)
        messages = reading.messages[: reading.length]
        prefixes, sizes = [prefix_held_as(reading.setup.continues)], [0]
        if like and like.prefixes[0] == prefixes[0]:
            same = _same_messages(like, reading) + 1
            prefixes, sizes = like.prefixes[:same], like.sizes[:same]
        for index in range(len(prefixes) - 1, len(messages)):
            digest = _digest(call, index, messages, reading.mirrors[index])
            prefixes.append(digest_of_text(prefixes[-1] + digest) if digest else prefixes[-1])
            sizes.append(sizes[-1] + _size(reading.mirrors[index]))
        return cls(reading, messages, prefixes, sizes)

    @property
    def is_held(self) -> bool:
        """Whether the server holds the history that these messages are added to."""
        return bool(self.reading.setup.continues)

    @property
    def has_response(self) -> bool:
        return any(message.role == "assistant" for message in reversed(self.messages))

    @property
    def answered(self) -> int:
        """The length up to the end of the latest response that something follows; 0 if there is none."""
        messages = self.messages
        for index in range(len(messages) - 1, 0, -1):
            if messages[index - 1].role == "assistant" != messages[index].role:
                return index
        return 0

    @property
    def settled(self) -> int:
        """The length that the next request is sure to repeat. The rest may be a passing reminder."""
        opening = (at + 1 for at, message in enumerate(self.messages) if message.role not in SYSTEM_ROLES)
        return self.answered or next(opening, len(self.messages))

    def shared_length(self, other: History) -> int:
        lengths = range(1, min(len(self.prefixes), len(other.prefixes)))
        return bisect_left(lengths, True, key=lambda n: self.prefixes[n] != other.prefixes[n])

    def length_of(self, prefix: str) -> int | None:
        if prefix not in self.prefixes:
            return None
        return len(self.prefixes) - 1 - self.prefixes[::-1].index(prefix)


def prefix_held_as(held_id: str) -> str:
    """What stands before the first message: the id of a history that the server holds, or nothing."""
    return digest_of_text(held_id)


def _same_messages(like: History, reading: Reading) -> int:
    """Beyond the unchanged items, for a cache marker that has moved or a system prompt that is new."""
    same, length = reading.unchanged, min(reading.length, len(like.messages))
    while same < length:
        old, new = like.messages[same], reading.messages[same]
        if not (
            old is new
            or (_is_leading(like.messages, same) and _is_leading(reading.messages, same))
            or (old == new and not _has_links(new))
        ):
            break
        same += 1
    return same


def _is_leading(messages: list[Message], index: int) -> bool:
    return all(messages[at].role in SYSTEM_ROLES for at in range(index + 1))


def _digest(call: ModelCall, index: int, messages: list[Message], mirror: Json) -> str:
    message = messages[index]
    if _is_leading(messages, index):  # it may be written afresh for each request, and no summary replaces it
        return "system"
    if (digest := call.digest(index)) is not None:
        return digest
    return digest_of(plain(without_markers(mirror))) if _has_links(message) else message.digest


def _has_links(message: Message) -> bool:
    """A message's own digest leaves out the address of a file, which makes no difference to the bill."""
    return any(media.data is None for media in message.media)


def _size(value: Json) -> int:
    if isinstance(value, dict | list):
        return _BYTES_A_VALUE + sum(map(_size, value.values() if isinstance(value, dict) else value))
    copies = 3 if isinstance(value, str) and value.startswith("data:") else 1  # each reading cuts out its own
    return _BYTES_A_VALUE + copies * (len(value) if isinstance(value, str | bytes) else 0)
