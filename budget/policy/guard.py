"""The guard: a state machine, with no I/O, that decides what to do with each request.

Agents fail at this in two ways. They compact for ever, because each compaction shrinks the request and none
is enough; or they stop a run that could have gone on. `Guard._decide` holds every rule, in order. A run cannot
loop because of three facts:

- Each "compact" spends one of `max_failures` attempts, whatever led to it.
- Attempts come back only when a turn finishes at a size that would not be compacted again: real progress.
- A rejected request is not sent again, except with less room for output, which can be lowered only so far.

The *floor* is the overhead and the last turn, which no compaction removes. The *trigger* is where the guard
acts. The *limit* is the most input that can be sent once `max_tokens` is lowered as far as it may be.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn

from budget._limits import Limits, unknown_window
from budget._tally import Entry
from budget.errors import ConfigError, ContextOverflowError, RequestError
from budget.formats.parts import Object
from budget.formats.reading import split
from budget.formats.usage import Usage, read_usage, stopped_by_overflow
from budget.ledger import Ledger, log
from budget.policy import compaction, diagnosis
from budget.policy.clearing import Clearing
from budget.policy.overflow import Overflow, parse_overflow
from budget.policy.step import Step
from budget.policy.turns import turn_starts
from budget.snapshot import Snapshot

_CLEAR_TO = 0.7  # of the trigger: far enough down that the prompt cache is rarely broken
_SUMMARY_PROMPT_SHARE = 0.05  # of the limit: left free beside the old messages, for the caller's instructions


@dataclass(frozen=True, slots=True)
class _Situation:
    """One request, and the sizes that it is judged by."""

    settings: Object
    items: list[Any]
    snapshot: Snapshot
    limit: int
    trigger: int
    is_rejected: bool

    @property
    def fits(self) -> bool:
        return self.snapshot.total <= self.limit and not self.is_rejected

    @property
    def might_fit(self) -> bool:
        return self.snapshot.total - self.snapshot.margin <= self.limit and not self.is_rejected

    @property
    def target(self) -> int:
        """What to get under. A rejection shows that the real trigger is lower than the one that we know."""
        return min(self.trigger, self.snapshot.total) if self.is_rejected else self.trigger


@dataclass(frozen=True, slots=True)
class _Rejection:
    count: int
    continues: str
    uncertain: tuple[Entry, ...]  # messages of unknown size, without which a larger count may still fit

    @classmethod
    def of(cls, snapshot: Snapshot) -> _Rejection:
        tally = snapshot._tally
        uncertain = tuple(row.entry for row in tally if row.entry.cost.notes)
        return cls(tally.count(), tally.head.setup.continues, uncertain)

    def covers(self, snapshot: Snapshot) -> bool:
        other = self.of(snapshot)
        is_no_smaller = other.count >= self.count and set(self.uncertain) <= set(other.uncertain)
        return is_no_smaller and other.continues == self.continues


class Guard:
    """Keeps one conversation within its model's window, or says why that cannot be done."""

    def __init__(self, ledger: Ledger) -> None:
        if not isinstance(ledger, Ledger):
            raise ConfigError(f"Guard takes a budget.Ledger, not {type(ledger).__name__}")
        self._ledger = ledger
        _ = self._limits  # a guard needs a window
        self._clearing = Clearing()
        self._attempts = 0
        self._is_compacting = False  # a compaction was asked for, and no request has come since
        self._is_fresh = False  # no turn has finished since the last compaction
        self._fell_short = False  # the last compaction left the request over the trigger
        self._rejection: _Rejection | None = None
        self._blamed_output = False  # the last rejection was put down to max_tokens
        self._is_output_lean = False  # max_tokens stays at its least, since nothing else was accepted
        self._sent: Snapshot | None = None
        self._sent_output: int | None = None

    @property
    def ledger(self) -> Ledger:
        return self._ledger

    def before_request(self, request: object) -> Step:
        """Send or compact. Raises `ContextOverflowError` when nothing can make the request fit."""
        _, settings, items = split(request, self._ledger._api)
        items, wire = list(items), self._ledger._reading.format
        self._clearing.reapply(wire, items, may_have_moved=not self._is_compacting)
        snapshot = self._ledger.measure(settings | {wire.key: items} if self._clearing.edits else request)
        now = self._situation(settings, items, snapshot)
        if self._is_compacting or snapshot.total <= now.trigger:
            self._fell_short, self._is_compacting = snapshot.total > now.trigger, False
        return self._decide(now)

    def _decide(self, now: _Situation) -> Step:
        config, total = self._ledger.config, now.snapshot.total
        if now.snapshot._tally.head.setup.managed_by:
            if now.is_rejected:
                self._give_up(diagnosis.server_history_error(now.snapshot, self._attempts))
            return self._send(now, "and the server looks after the history", may_lower_output=False)

        if total <= now.trigger and not now.is_rejected:
            return self._send(now, f"under the trigger of {now.trigger:,}")

        starts = turn_starts(now.snapshot._tally.messages()) or [0]
        if config.enabled and config.microcompact_enabled and (step := self._clear(now, starts[-1])):
            return step

        last_turn, floor_margin = _last_turn(now.snapshot, starts[-1])
        floor = now.snapshot.overhead + last_turn
        is_futile = floor - floor_margin > now.limit
        has_old_messages = now.snapshot.conversation > last_turn
        can_compact = config.enabled and has_old_messages and self._attempts < config.max_failures
        if can_compact and not is_futile:
            if now.fits and (floor > now.trigger or self._fell_short):
                return self._send(now, f"and no compaction would get under the trigger of {now.trigger:,}")
            return self._compact(now, starts)

        if now.might_fit:
            return self._send(now, f"over the trigger of {now.trigger:,}, but it cannot be compacted")
        if now.is_rejected and total <= now.limit and self._can_lower_output():
            self._rejection, self._is_output_lean = None, True
            return self._send(now, "refused as it was, so with the least room for output")

        limit = now.limit if total > now.limit else None
        if floor > now.limit or not has_old_messages:
            self._give_up(diagnosis.floor_error(now.snapshot, last_turn, limit, self._attempts))
        self._give_up(diagnosis.unshrunk_error(now.snapshot, limit, self._attempts, enabled=config.enabled))

    def after_response(self, response_or_usage: object) -> bool:
        """Observe the usage of the request last sent. False when the response says that it overflowed."""
        sent, usage = self._last_sent(), read_usage(response_or_usage)
        is_believed = usage is None or self._ledger._observe(usage, sent)
        if stopped_by_overflow(response_or_usage):
            self._reject(Overflow(None, None, None))
            return False
        self._rejection, self._blamed_output = None, False
        if is_believed:
            self._finish_turn(sent, usage.input_tokens if usage else sent.total)
        return True

    def after_error(self, error: BaseException) -> None:
        """Learn the real size and window from an overflow. Any other error is raised again."""
        overflow = parse_overflow(error)
        if overflow is None:
            raise (
                error
                if isinstance(error, BaseException)
                else RequestError(f"not an overflow: {error!r:.200}")
            )
        self._reject(overflow)

    def _finish_turn(self, sent: Snapshot, size: int) -> None:
        limit = self._limit(sent)
        trigger = self._limits.trigger(limit)
        if self._is_fresh:  # the bill is the last word on what the compaction achieved
            self._fell_short, self._is_fresh = size > trigger, False
        if size <= (limit if self._fell_short else trigger):
            self._attempts = 0

    def _reject(self, overflow: Overflow) -> None:
        sent, ledger = self._last_sent(), self._ledger
        log.info("the provider refused a request of about %d tokens: %s", sent.total, overflow)
        if overflow.limit:
            ledger._learn_window(overflow.limit)
        if overflow.input_tokens:
            ledger._learn(Usage(overflow.input_tokens), sent)
        size = overflow.input_tokens or sent.total
        output_explains_it = bool(overflow.limit) and size + (self._sent_output or 0) > self._limits.window
        self._blamed_output = output_explains_it and self._can_lower_output() and not self._blamed_output
        if not self._blamed_output or sent._tally.head.setup.managed_by:
            self._rejection = _Rejection.of(sent)

    def _send(self, now: _Situation, why: str, *, may_lower_output: bool = True) -> Step:
        snapshot, wire = now.snapshot, self._ledger._reading.format
        request, output = now.settings | {wire.key: now.items}, snapshot._tally.head.setup.max_output
        reason = f"The request is {snapshot.total:,} tokens, {why}."
        if output and may_lower_output and (room := self._output_room(snapshot)) < output:
            request, output = wire.with_max_output(request, room), room
            snapshot = replace(snapshot, _limit=self._limits.limit(room))
            reason += f" Its output is limited to {room:,} to fit the window."
        if call := self._clearing.repeated_call(snapshot._tally):
            reason += f" The model fetched a cleared result of {call.name!r} again, so this one will not be cleared."
        self._sent, self._sent_output = snapshot, output
        log.debug("send: %s", reason)
        return Step("send", request, snapshot, reason)

    def _clear(self, now: _Situation, last_turn: int) -> Step | None:
        ledger, tally, goal = self._ledger, now.snapshot._tally, int(_CLEAR_TO * now.target)
        key, excess = ledger._reading.format.key, tally.total - goal
        # Savings are estimated, so a plan that falls short gets one more try.
        for _ in range(2):
            if not (plan := self._clearing.plan(ledger, tally, last_turn, excess)):
                break
            items = list(now.items)
            clearing = self._clearing.with_plan(ledger, tally, items, plan)
            snapshot = ledger.measure(now.settings | {key: items})
            if snapshot.total <= goal:
                self._clearing, self._fell_short = clearing, False
                why = f"down from {tally.total:,} after clearing {sum(map(len, plan.values()))} old results"
                why += f" and sparing {clearing.spared} that the model had to fetch again" * bool(
                    clearing.spared
                )
                log.info("cleared: %d tokens, %s", snapshot.total, why)
                return self._send(self._situation(now.settings, items, snapshot), why)
            excess += 2 * (snapshot.total - goal)
            ledger.measure(now.settings | {key: now.items})
        return None

    def _compact(self, now: _Situation, starts: list[int]) -> Step:
        ledger, snapshot, tally = self._ledger, now.snapshot, now.snapshot._tally
        keep = min(self._limits.keep_recent, (now.target - snapshot.overhead) // 2) >> self._attempts
        is_last_attempt = self._attempts + 1 == ledger.config.max_failures
        index = compaction.cut_index(tally, starts, 0 if is_last_attempt else keep)
        cut, old = compaction.cut_at(ledger, tally, now.settings, now.items, index)
        room = max(now.limit - snapshot.overhead, now.limit // 2) - int(_SUMMARY_PROMPT_SHARE * now.limit)
        old_tokens, left_out = sum(tally.per_message()[:index]), 0
        if old_tokens > room:
            old, left_out = compaction.fit_for_summary(ledger, old, int(room / max(tally.lessons.rate, 1)))
        self._attempts += 1
        self._is_compacting = self._is_fresh = True
        why = "and the provider refused it" if now.is_rejected else f"over the trigger of {now.trigger:,}"
        reason = (
            f"The request is {snapshot.total:,} tokens, {why}: summarise the oldest {old_tokens:,} "
            f"(attempt {self._attempts} of {ledger.config.max_failures})."
        )
        reason += f" {left_out} turns are too large to be among the old messages." * bool(left_out)
        log.info("compact: %s", reason)
        return Step("compact", now.settings | {cut.wire.key: now.items}, snapshot, reason, old, cut)

    def _give_up(self, error: ContextOverflowError) -> NoReturn:
        self._attempts, self._fell_short = 0, False
        log.warning("overflow: %s", error)
        raise error

    def _situation(self, settings: Object, items: list[Any], snapshot: Snapshot) -> _Situation:
        limit = self._limit(snapshot)
        is_rejected = self._rejection is not None and self._rejection.covers(snapshot)
        return _Situation(settings, items, snapshot, limit, self._limits.trigger(limit), is_rejected)

    @property
    def _limits(self) -> Limits:
        if self._ledger._limits is None:
            raise unknown_window(self._ledger.model)
        return self._ledger._limits

    def _limit(self, snapshot: Snapshot) -> int:
        asked, least = snapshot._tally.head.setup.max_output, self._least_output(snapshot)
        return self._limits.limit(min(asked, least) if asked else least)

    def _least_output(self, snapshot: Snapshot) -> int:
        """Providers want `max_tokens` to be above the thinking budget."""
        return max(self._limits.output_reserve, snapshot._tally.head.setup.thinking_budget + 1)

    def _output_room(self, snapshot: Snapshot) -> int:
        least = self._least_output(snapshot)
        return (
            least
            if self._is_output_lean
            else max(self._limits.window - snapshot.total - snapshot.margin, least)
        )

    def _can_lower_output(self) -> bool:
        return (self._sent_output or 0) > self._least_output(self._last_sent())

    def _last_sent(self) -> Snapshot:
        if self._sent is None:
            raise RequestError("no request has been sent: call before_request, and send its step, first")
        return self._sent


def _last_turn(snapshot: Snapshot, start: int) -> tuple[int, float]:
    """The last turn's size, and the margin of the floor that it makes with the overhead."""
    tally = snapshot._tally
    margin = tally.overhead_margin() + tally.last.margin - tally.margin_before(start)
    return sum(tally.per_message()[start:]), margin
