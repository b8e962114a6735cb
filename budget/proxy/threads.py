"""A thread: one history of an agent's, for as long as it goes on. A compaction starts another."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from budget.accounting.account import Account
from budget.conversation.parts import Message, Result
from budget.formats.reading import Reading
from budget.loop.door import Target
from budget.policy.transcript import length_of, text_of

_SYSTEM_ROLES = ("system", "developer")
_PLACEHOLDER = re.compile(r"\W.{0,80}(cleared|masked|pruned|removed|omitted|truncated)", re.IGNORECASE)
_QUOTE_CHARACTERS = 40


class Thread:
    def __init__(self, number: int, target: Target, sub_agent: str, account: Account) -> None:
        self.number = number  # in its session
        self.target = target
        self.sub_agent = sub_agent
        self.account = account
        self.body_bytes = 0
        self.reply: list[str] = []  # the pieces of the latest one's text
        # An agent may mask its old results. Each keeps its first digest, so that a summary of it still holds.
        self.first_digests: dict[int, str] = {}

    @property
    def messages(self) -> Sequence[Message]:
        """Those of its latest request."""
        return self.account.reading.messages

    @property
    def settled(self) -> int:
        """The length that the next request is sure to repeat: up to the last response, or else all."""
        messages = self.messages
        ends = (at + 1 for at in reversed(range(len(messages))) if messages[at].role == "assistant")
        return next(ends, len(messages))

    def likeness(self, message_at: Callable[[int], Message | None]) -> int:
        """A quick guess at how much of it a request repeats, from two of its messages."""
        messages = self.messages
        first = next((at for at, message in enumerate(messages) if message.role not in _SYSTEM_ROLES), None)
        if first is None or message_at(first) != messages[first]:
            return 0
        last = self.settled - 1
        return 2 + last if message_at(last) == messages[last] else 1

    def shared_length(self, reading: Reading) -> int:
        """`reading` was read against this thread's."""
        shared = reading.unchanged
        for old, new in zip(self.messages[shared:], reading.messages[shared:], strict=False):
            is_instruction = old.role == new.role and new.role in _SYSTEM_ROLES
            if not (old is new or old == new or is_instruction or _is_masked(old, new)):
                break
            shared += 1
        return shared

    def note_masks(self, reading: Reading, shared: int) -> None:
        digests = {at: digest for at, digest in self.first_digests.items() if at < shared}
        for at in range(reading.unchanged, shared):
            if self.messages[at].results and self.messages[at] != reading.messages[at]:
                digests.setdefault(at, self.messages[at].digest)
        self.first_digests = digests

    def quotes(self) -> list[str]:
        """What a request for its summary, or the one after, would hold of it and a stranger's would not."""
        latest = [
            part for message in self.messages[-2:] for result in message.results for part in result.content
        ]
        replies = [
            part for message in self.messages[-2:] if message.role == "assistant" for part in message.parts
        ]
        texts = ["".join(self.reply), *map(text_of, latest), *map(text_of, replies)]
        lines = (max(text.splitlines(), key=len, default="").strip() for text in texts)
        return [line[:_QUOTE_CHARACTERS] for line in lines if len(line) >= _QUOTE_CHARACTERS]


def _is_masked(old: Message, new: Message) -> bool:
    if len(old.parts) != len(new.parts):
        return False
    for before, after in zip(old.parts, new.parts, strict=True):
        are_results = isinstance(before, Result) and isinstance(after, Result)
        if before != after and not (are_results and _stands_in(before, after)):  # type: ignore[arg-type]
            return False
    return True


def _stands_in(whole: Result, mask: Result) -> bool:
    if whole.call_id != mask.call_id:
        return False
    is_placeholder = any(_PLACEHOLDER.match(text_of(part)) for part in mask.content)
    return is_placeholder or 2 * length_of(mask) < length_of(whole)
