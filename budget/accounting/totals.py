"""The running totals behind a snapshot.

Each message has a row, which points to the row before it and carries the totals up to itself. Rows never
change, so adding a message takes constant time, and two requests share the rows of their common start.

A *count* is what the family's rules give. *Calibrated* tokens are that count, corrected by what the provider
was seen to bill, and are what snapshots report.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from budget.accounting.calibration import NO_BILL, UNCALIBRATED, Calibration
from budget.accounting.counted import CountedMessage, CountedSetup, Mark
from budget.conversation.counts import NO_TOKENS, TokenCount
from budget.conversation.digests import digest_of_text

MOST_MARKS = 4  # that any provider's cache writes for one request
_MAX_NOTES = 32
_INPUT_ROLES = ("user", "tool")
_BILLED_MARGIN = 0.5  # what is left of a billed message's margin once it stands in another request
_RATE_MARGIN = 0.25  # of the correction that the rate makes
_CARRIED_MARGIN = 0.1
_UNSEEN_HISTORY_MARGIN = 4_000


class Lapsing(NamedTuple):
    """Tokens that are billed only for now: reasoning of the current turn, or a reminder."""

    counted: int
    tokens: int

    def plus(self, counted: int, tokens: int) -> Lapsing:
        return Lapsing(self.counted + counted, self.tokens + tokens)


_NOTHING = Lapsing(0, 0)


class Standing(NamedTuple):
    """What few messages change, so that rows share it. It holds up to and including a row."""

    notes: tuple[str, ...] = ()
    marked: tuple[Row, ...] = ()  # the last few rows that have cache markers
    declaring: tuple[Row, ...] = ()  # the rows that only declare tools
    lapsing: Lapsing = _NOTHING  # what the next user message takes off the conversation
    lapsing_system: Lapsing = _NOTHING  # what it, or the next result, takes off `system`


class Row:
    """A message, and the totals up to and including it. Nothing changes once it is made."""

    __slots__ = (
        *(
            "previous",
            "message",
            "bill",
            "is_system",
            "tokens",
            "lapsing_tokens",
            "length",
            "count",
            "system",
        ),
        *("conversation", "is_leading", "margin", "observed", "observed_margin", "blocks", "last_user"),
        *("last_input", "standing", "_digest"),
    )
    previous: Row
    length: int
    count: int
    system: int
    conversation: int
    is_leading: bool  # every message so far is part of the system prompt
    margin: float
    observed: int  # how many rows are those of the request last observed,
    observed_margin: float  # and their margin
    blocks: int
    last_user: int
    last_input: int  # a user's message or a result
    standing: Standing

    def __init__(self, previous: Row, message: CountedMessage, calibration: Calibration) -> None:
        _, role, content, boundary_tokens, _, blocks, marks, per_tool = message
        index = previous.length
        self.previous = previous
        self.message = message
        self.length = index + 1
        self.blocks = previous.blocks + blocks
        self.is_system = role == "system" or (role == "developer" and previous.is_leading)
        self.is_leading = self.is_system and previous.is_leading
        self.last_user = index if role == "user" else previous.last_user
        self.last_input = index if role in _INPUT_ROLES else previous.last_input
        self._digest = ""

        count = content.tokens + boundary_tokens
        self.count = previous.count + count
        self.tokens = count  # calibrated
        self.lapsing_tokens = 0  # those of them that are billed only for now
        self.bill = NO_BILL
        self.margin = previous.margin + content.margin
        self.observed = previous.observed
        self.observed_margin = previous.observed_margin
        if calibration is not UNCALIBRATED:
            self._calibrate(count, calibration)
        self.system = previous.system
        self.conversation = previous.conversation
        if self.is_system:
            self.system += self.tokens
        else:
            self.conversation += self.tokens

        standing = self.standing = previous.standing
        if content.current_turn_tokens or role == "user" or standing.lapsing_system is not _NOTHING:
            self._follow_lapsing(calibration.rate)
        if content.notes or marks or per_tool:
            self._note_the_unusual()

    @property
    def digest(self) -> str:
        """Of all the messages up to here."""
        row = self
        waiting = []
        while row.length and not row._digest:
            waiting.append(row)
            row = row.previous
        for row in reversed(waiting):
            row._digest = digest_of_text(row.previous._digest + row.message.digest)
        return self._digest

    def back_to(self, length: int) -> Row:
        row = self
        while row.length > length:
            row = row.previous
        return row

    def rows_from(self, start: int) -> list[Row]:
        rows = []
        row = self
        while row.length > start:
            rows.append(row)
            row = row.previous
        return rows[::-1]

    def _calibrate(self, count: int, calibration: Calibration) -> None:
        rate = calibration.rate
        bills = calibration.bills
        self.margin += _RATE_MARGIN * abs(rate - 1) * self.message.content.tokens
        if bills.length or calibration.dropped_bills:  # or else no digest need be worked out
            digest = self.message.digest
            index = self.previous.length
            if self.observed == index and (in_place := bills.at(index, digest)):
                self.bill = in_place
                self.observed = self.length
                self.observed_margin = self.margin
            else:
                self.bill = bills.anywhere(digest) or calibration.dropped_bills.get(digest, NO_BILL)
        self.tokens = self.bill.calibrated_tokens(count, rate)

    def _follow_lapsing(self, rate: float) -> None:
        """Take off the tokens that lapse with this message, and note those of its own that will."""
        lapsing = self.standing.lapsing
        lapsing_system = self.standing.lapsing_system
        role = self.message.role
        if role in _INPUT_ROLES:
            self.count -= lapsing_system.counted
            self.system -= lapsing_system.tokens
            lapsing_system = _NOTHING
        if role == "user":
            self.count -= lapsing.counted
            self.conversation -= lapsing.tokens
            lapsing = _NOTHING

        if counted := self.message.content.current_turn_tokens:
            lasting_tokens = self.bill.calibrated_tokens(self.message.tokens - counted, rate)
            self.lapsing_tokens = self.tokens - lasting_tokens
            if self.is_system:
                lapsing_system = lapsing_system.plus(counted, self.lapsing_tokens)
            else:
                lapsing = lapsing.plus(counted, self.lapsing_tokens)
        if lapsing is not self.standing.lapsing or lapsing_system is not self.standing.lapsing_system:
            self.standing = Standing(*self.standing[:3], lapsing, lapsing_system)

    def _note_the_unusual(self) -> None:
        standing = self.standing
        if notes := self.message.content.notes:
            standing = standing._replace(notes=tuple(dict.fromkeys(standing.notes + notes))[:_MAX_NOTES])
        if self.message.marks:
            standing = standing._replace(marked=(*standing.marked, self)[-MOST_MARKS:])
        if self.message.per_tool:
            standing = standing._replace(declaring=(*standing.declaring, self))
        self.standing = standing


def _start() -> Row:
    row = Row.__new__(Row)
    row.message = CountedMessage("", "system", NO_TOKENS)
    row.length = row.count = row.system = row.conversation = row.observed = row.blocks = 0
    row.margin = row.observed_margin = 0.0
    row.last_user = row.last_input = -1
    row.is_leading = True
    row.standing = Standing()
    row._digest = ""
    return row


START = _start()  # before the first message of every request


def rows_of(messages: Iterable[CountedMessage], calibration: Calibration, start: Row = START) -> Row:
    """The last row of these messages, when they follow `start`."""
    for message in messages:
        start = Row(start, message, calibration)
    return start


class RunningTotals:
    """One request in the light of one calibration. It never changes."""

    __slots__ = (
        "adjustment",
        "calibration",
        "conversation",
        "last",
        "setup",
        "system",
        "tools",
        "unexplained",
    )

    def __init__(
        self, setup: CountedSetup, last: Row, calibration: Calibration, adjustment: TokenCount = NO_TOKENS
    ) -> None:
        self.setup = setup
        self.last = last
        self.calibration = calibration
        self.adjustment = adjustment
        self.system = calibration.system_bill.calibrated_tokens(setup.system.tokens, calibration.rate)
        self.system += last.system
        self.tools = calibration.tools_bill.calibrated_tokens(setup.tools.total.tokens, calibration.rate)
        # The adjustment falls on the conversation. What that cannot take falls on the system prompt.
        adjusted = last.conversation + adjustment.tokens
        self.conversation = max(adjusted, 0) if last.conversation else 0
        self.system += adjusted - self.conversation
        if self.system < 0:  # an adjustment may take off more than the messages, if the tools go unsent
            self.tools += self.system
            self.system = 0
        self.unexplained = calibration.fixed + self._held()

    @property
    def total(self) -> int:
        return self.system + self.tools + self.unexplained + self.conversation

    @property
    def count(self) -> int:
        """The total as the family's rules give it, with nothing learned."""
        setup = self.setup
        return setup.system.tokens + setup.tools.total.tokens + self.last.count + self.adjustment.tokens

    @property
    def length(self) -> int:
        return self.last.length

    def rows(self, start: int = 0) -> list[Row]:
        return self.last.rows_from(start)

    def tokens_of(self, row: Row) -> int:
        if self.has_lapsed(row):
            return row.tokens - row.lapsing_tokens
        return row.tokens

    def count_of(self, row: Row) -> int:
        if self.has_lapsed(row):
            return row.message.tokens - row.message.content.current_turn_tokens
        return row.message.tokens

    def has_lapsed(self, row: Row) -> bool:
        return row.length <= (self.last.last_input if row.is_system else self.last.last_user)

    def per_message(self) -> list[int]:
        sizes = [0 if row.is_system else self.tokens_of(row) for row in self.rows()]
        return spread(self.conversation - self.last.conversation, sizes, sizes)

    def is_of(self, other: RunningTotals) -> bool:
        """Whether both are of the same request, cache markers included."""
        if self.last is not other.last:
            if self.last.digest != other.last.digest:
                return False
            if _marks_by_place(self.last) != _marks_by_place(other.last):
                return False
        return self.setup is other.setup or self.setup == other.setup

    def extends_observed(self) -> bool:
        """Whether this is the request last observed, with or without more messages."""
        known = self.calibration
        return (
            self.setup.digest == known.setup_digest
            and self.last.observed == known.bills.length
            and self.setup.continues == known.continues
        )

    def margin(self) -> int:
        last = self.last
        unbilled = last.margin - last.observed_margin
        if self.extends_observed():
            if last.observed < last.length:
                unbilled += self.adjustment.margin
            return math.ceil(unbilled)
        billed = _BILLED_MARGIN * last.observed_margin
        return math.ceil(self.overhead_margin() + self.adjustment.margin + billed + unbilled)

    def overhead_margin(self) -> float:
        """For the overhead, in a request whose messages are not those last observed."""
        known = self.calibration
        margin = known.setup_margin if self.setup.digest == known.setup_digest else self.setup.margin
        if self.setup.continues:
            margin += _CARRIED_MARGIN * self._held() if known.observations else _UNSEEN_HISTORY_MARGIN
        return margin + known.fixed_margin

    def recalibrated(self, calibration: Calibration, start: int = 0) -> RunningTotals:
        """The same request in the light of a calibration that leaves the rows before `start` as they are."""
        if calibration is self.calibration:
            return self
        last = rows_of((row.message for row in self.rows(start)), calibration, self.last.back_to(start))
        return RunningTotals(self.setup, last, calibration, self.adjustment)

    def _held(self) -> int:
        """The history that the server puts before the messages."""
        known = self.calibration
        if not self.setup.continues:
            return 0
        if self.extends_observed():
            return known.held
        held = known.carried + known.reply_tokens
        if self.last.last_user >= 0:  # a user's message ends the turn in which the reasoning was billed
            held -= known.reply_reasoning_tokens
        return held


def _marks_by_place(last: Row) -> dict[int, tuple[Mark, ...]]:
    return {row.length: row.message.marks for row in last.standing.marked}


def spread(change: int, sizes: Sequence[int], margins: Sequence[float]) -> list[int]:
    """The sizes, moved by `change` in all: the least certain move most, and none goes below zero."""
    if not change:
        return list(sizes)
    room = [max(size, 0) for size in sizes]
    weights: Sequence[float]
    if change > 0:
        weights = [margin + size / 1_000 for margin, size in zip(margins, room, strict=True)]
    else:
        weights = list(map(min, margins, room))
        if sum(weights) < -change:
            weights = room
    if not any(weights):
        weights = [1] * len(sizes)
    edges = list(accumulate(weights, initial=0.0))
    moves = pairwise(round(change * edge / edges[-1]) for edge in edges)
    return [size + end - start for size, (start, end) in zip(sizes, moves, strict=True)]
