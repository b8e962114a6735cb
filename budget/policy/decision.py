"""What to do with one request. `Decision.decide` holds the guard's rules, in order.

Agents fail at this in two ways. They compact for ever, because each compaction shrinks the request and none
is enough; or they stop a run that could have gone on. A run cannot loop, because attempts are bounded
(`attempts.py`), and a refused request is not sent again unless with less room for output, which can be
lowered only so far (`refusals.py`).

The *floor* is what no compaction removes. The *trigger* is where the guard acts. The *limit* is the most
input that can be sent once `max_tokens` is as low as it may go.
"""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

from budget.accounting.account import Account
from budget.accounting.snapshot import Snapshot, basis_of
from budget.config.limits import unknown_window
from budget.conversation.parts import Object
from budget.errors import BudgetWarning, ContextOverflowError
from budget.formats.reading import split
from budget.log import DEBUG, INFO, WARNING, log_event
from budget.policy.attempts import Asked, Attempts
from budget.policy.progress import Progress, Send
from budget.policy.refusals import NOT_REFUSED, Refusal, Refused, can_lower
from budget.policy.situation import Pin, Situation
from budget.policy.spend_limit import check_spend
from budget.policy.step import Step
from budget.policy.transitions import TRANSITIONS, Event, State

if TYPE_CHECKING:  # most requests are simply sent, so what rewrites one is loaded when it is first needed
    from budget.policy.history import History


class Decision:
    """Works on a copy of the guard's progress, which the guard adopts once the decision is made."""

    def __init__(self, account: Account, progress: Progress, pin: Pin | None, request: object) -> None:
        self._account, self._pin, self._config = account, pin, account.subject.config
        self._before, self._edits, self._cleared_calls = progress, progress.edits, progress.cleared_calls
        self._attempts, self._refused = progress.attempts, progress.refused.get(account.identity, NOT_REFUSED)
        self._losses = ""  # sentences for the step's reason
        self.progress = progress
        if progress.state is State.ANSWERED and progress.send:
            self._finish_turn(progress.send)
        self._now = now = self._measure(request)
        if progress.state is State.SENT and progress.send and progress.send.is_continued_by(now.totals):
            self._finish_turn(progress.send)  # nobody reported the response, but here it is in the history
            self._now = now = self._situation(now.settings, now.items, now.snapshot)
        if progress.asked:
            self._attempts = self._attempts.after_compaction(progress.asked, now.totals, now.trigger)
        if self._attempts.fell_short and now.snapshot.total <= now.trigger:
            self._attempts = self._attempts._replace(fell_short=False)

    def decide(self) -> Step | ContextOverflowError:
        config, refusal = self._config, self._now.refusal
        if config.enabled and refusal and refusal.cause != "tokens" and not self._now.totals.setup.managed_by:
            self._drop_media(refusal)
        now = self._now
        if now.totals.setup.managed_by:
            return self._stop() if now.refusal else self._send("and the server looks after the history")
        if now.snapshot.total <= now.trigger and not now.refusal:
            return self._send(f"under the trigger of {now.trigger:,}")
        if config.enabled and (step := self._clear()):
            return step

        history = self._history
        is_futile = history.floor > now.utmost(history.floor_margin)
        may_help = bool(history.old) and not is_futile and (history.has_news or not now.might_fit)
        if config.enabled and may_help and self._attempts.spent < config.max_failures:
            if now.fits and (history.floor > now.trigger or self._attempts.fell_short):
                return self._send(f"and compacting would not get under the trigger of {now.trigger:,}")
            why = "and the provider refused it" if now.refusal else f"over the trigger of {now.trigger:,}"
            return self._compact(why, is_attempt=True)

        if now.might_fit:
            return self._send(f"over the trigger of {now.trigger:,}, but it cannot be compacted")
        return self._last_resort() or self._stop()

    def compact_on_demand(self) -> Step | ContextOverflowError:
        if self._now.totals.setup.managed_by or not self._history.has_news:
            return self.decide()
        return self._compact("and a compaction was asked for", is_attempt=False)

    # The actions

    def _send(self, why: str) -> Step:
        now = self._now
        snapshot, request = now.snapshot, now.request(now.items)
        reason = f"The request is {snapshot.total:,} tokens, {why}.{self._losses}"
        check_spend(self._account, snapshot)
        asked = now.totals.setup.max_output
        max_output = asked if now.totals.setup.managed_by else self._refused.max_output(snapshot, now.limits)
        if max_output and max_output != asked:
            request = now.wire.with_max_output(request, max_output)
            snapshot = Snapshot(basis_of(snapshot)._replace(max_output=max_output))
            reason += f" Its output is limited to {max_output:,} to fit the window."
        if self._cleared_calls:
            from budget.policy.clearing import repeated_call

            if call := repeated_call(now.reading, self._cleared_calls):
                reason += (
                    f" A cleared result of {call.name!r} was fetched again, and will not be cleared again."
                )
        self._conclude(Event.SEND, send=Send(snapshot))
        self._log(DEBUG, "send", reason)
        return Step("send", request, snapshot, reason, _messages=now.reading.messages)

    def _clear(self) -> Step | None:
        from budget.policy.clearing import clear

        before = self._now.snapshot.total
        cleared = self._config.microcompact_enabled and clear(self._now, self._history, self._edits)
        if not cleared:
            return None
        self._edits, self._cleared_calls = cleared.edits, cleared.calls
        self._attempts = self._attempts._replace(fell_short=False)
        self._now = self._situation(self._now.settings, cleared.items, cleared.snapshot)
        why = f"down from {before:,} after clearing {cleared.results} old results"
        if cleared.spared:
            why += f" and sparing {cleared.spared} that were fetched again"
        self._log(INFO, "clear", f"The request is {cleared.snapshot.total:,} tokens, {why}.")
        return self._send(why)

    def _drop_media(self, refusal: Refusal) -> None:
        from budget.policy.media import oldest_media

        now = self._now
        if changes := oldest_media(now, self._history, refusal):
            self._edits, items = self._edits.with_changes(now, changes)
            self._refused = self._refused._replace(request=None)
            self._now = self._situation(now.settings, items, self._account.measure(now.request(items)))
            del self._history
            self._lose(
                f"The provider refused too many {refusal.cause}: {len(changes)} old messages lose media."
            )

    def _compact(self, why: str, *, is_attempt: bool) -> Step:
        from budget.policy.compaction import compact

        now, most = self._now, self._config.max_failures
        old_messages, rewrite, asked, losses = compact(
            now, self._history, self._attempts, is_attempt=is_attempt
        )
        check_spend(self._account, now.snapshot, min(asked.taken, now.limit))
        self._attempts = self._attempts._replace(spent=self._attempts.spent + is_attempt)
        attempt = (
            f" (attempt {self._attempts.spent} of {most})" if is_attempt and not asked.stage_room else ""
        )
        reason = f"The request is {now.snapshot.total:,} tokens, {why}{attempt}."
        if asked.stage_room:
            reason += " One summary cannot take all the old messages, so this stage takes the oldest."
        if losses:
            self._lose(f"To fit one summary, the old messages lose some of: {'; '.join(losses)}.")
        reason += self._losses
        self._conclude(Event.COMPACT, asked=asked)
        self._log(INFO, "compact", reason)
        return Step(
            "compact", now.request(now.items), now.snapshot, reason, old_messages, rewrite, now.messages
        )

    def _last_resort(self) -> Step | None:
        """Before a run is stopped, the provider gets to show that what it said before was wrong."""
        now, window = self._now, self._account.record.window
        if now.refusal:
            max_output = self._refused.max_output(now.snapshot, now.limits)
            is_output_large = now.refusal.cause == "tokens" and can_lower(
                now.snapshot, max_output, now.limits
            )
            if now.snapshot.total <= now.limit and is_output_large:
                self._refused = Refused(least_output="always")
                return self._send("and was refused, so it asks for as little output as it may")
        elif window and not window.is_confirmed and not self._refused.was_output_blamed:
            basis, stated = basis_of(now.snapshot), self._account.subject.limits()
            snapshot = Snapshot(basis._replace(origin=basis.origin._replace(limits=stated)))
            hoped = Situation(self._account, now.settings, now.items, snapshot, stated or now.limits, None)
            if hoped.fits and snapshot.total - snapshot.margin > window.tokens:
                self._now = hoped
                return self._send(f"to see whether the window is really only {window.tokens:,}")
        return None

    def _stop(self) -> ContextOverflowError:
        from budget.policy import diagnosis

        now, attempts = self._now, self._attempts
        if now.totals.setup.managed_by:
            error = diagnosis.server_history(now, attempts)
        elif self._history.floor > now.limit or not self._history.old:
            error = diagnosis.floor_too_large(now, self._history, attempts)
        else:
            error = diagnosis.not_shrunk(now, attempts)
        self._log(WARNING, "overflow", str(error))
        # Whatever the caller tries next starts afresh.
        self._attempts, self._refused = Attempts(), NOT_REFUSED
        self._conclude(Event.STOP)
        return error

    # Keeping track

    def _finish_turn(self, send: Send) -> None:
        origin, totals, *_ = basis_of(send.snapshot)
        if limits := origin.limits:
            limit = limits.most_input(totals.setup.max_output, totals.setup.thinking_budget)
            size = send.size or send.snapshot.total
            self._attempts = self._attempts.after_turn(size, send.is_surprise, limits.trigger(limit), limit)
        if origin.identity == self._account.identity:
            self._refused = self._refused.accepted()

    def _measure(self, request: object) -> Situation:
        account, asked = self._account, self._before.asked
        candidates, settings, items = split(request, account.api)
        self._given, items = items, list(items)
        if self._edits.edits:
            reading = account.reading
            is_known = reading.format in candidates and (
                len(candidates) == 1 or reading.decided_at is not None
            )
            wire = reading.format if is_known else account.format_of(request)
            first_kept = asked.cut if asked and len(items) < asked.length else None
            self._edits = self._edits.apply(wire, items, first_kept)
            request = settings | {wire.key: items} if self._edits.edits else request
        return self._situation(settings, items, account.measure(request))

    def _situation(self, settings: Object, items: list[Any], snapshot: Snapshot) -> Situation:
        if (limits := self._account.limits) is None:
            raise unknown_window(self._account.subject.model.name)
        return Situation(self._account, settings, items, snapshot, limits, self._refused.request)

    @cached_property
    def _history(self) -> History:
        from budget.policy.history import History

        return History(self._now, self._pin, self._given)

    def _conclude(self, event: Event, asked: Asked | None = None, send: Send | None = None) -> None:
        refused = self._before.refused
        if refused or self._refused != NOT_REFUSED:
            by_model = {**refused, self._account.identity: self._refused}
            refused = {model: known for model, known in by_model.items() if known != NOT_REFUSED}
        state = TRANSITIONS[self._before.state][event]
        self.progress = Progress(
            state, self._attempts, asked, send, refused, self._edits, self._cleared_calls
        )

    def _lose(self, sentence: str) -> None:
        self._losses += f" {sentence}"
        self._log(INFO, "loss", sentence)
        warnings.warn(sentence, BudgetWarning, stacklevel=5)

    def _log(self, level: int, event: str, message: str) -> None:
        now = self._now
        log_event(
            level,
            event,
            message,
            model=self._account.subject.model.name,
            tokens=now.snapshot.total,
            trigger=now.trigger,
            limit=now.limit,
            attempts=self._attempts.spent,
        )
