"""The guard: a state machine, with no I/O, that decides what to do with each request.

`transitions.py` has its states and events, and `decision.py` its rules.
"""

from __future__ import annotations

from typing import Any

from budget.accounting.ledger import Ledger, account_of, outcome_of
from budget.accounting.snapshot import basis_of
from budget.config.limits import unknown_window
from budget.conversation.usage import Outcome
from budget.errors import ConfigError, ContextOverflowError, RequestError
from budget.formats.responses import error_in
from budget.log import INFO, log_event
from budget.policy.decision import Decision
from budget.policy.progress import Progress, Send, resume, state_of
from budget.policy.refusals import NOT_REFUSED, Refusal, Refused
from budget.policy.situation import Pin
from budget.policy.step import Step
from budget.policy.transitions import TRANSITIONS, Event, State


class Guard:
    """Keeps one conversation within its model's window, or says why that cannot be done.

    `state` is what `state()` gave. A message for which `pin` is true is never cleared or summarised.
    """

    def __init__(
        self, ledger: Ledger, *, state: dict[str, Any] | None = None, pin: Pin | None = None
    ) -> None:
        if not isinstance(ledger, Ledger):
            raise ConfigError(f"Guard takes a budget.Ledger, not {type(ledger).__name__}")
        if not (pin is None or callable(pin)):
            raise ConfigError(f"pin must be a function of a message, not {type(pin).__name__}")
        self._ledger, self._account, self._pin = ledger, account_of(ledger), pin
        if self._account.limits is None:
            raise unknown_window(ledger.model)
        self._progress = Progress() if state is None else resume(state, self._account)

    @property
    def ledger(self) -> Ledger:
        return self._ledger

    def before_request(self, request: object) -> Step:
        """Send or compact. Raises `ContextOverflowError` when nothing can make the request fit."""
        decision = Decision(self._account, self._progress, self._pin, request)
        return self._adopt(decision, decision.decide())

    def compact(self, request: object) -> Step:
        """A step that compacts, whatever the request's size. With nothing old, it is `before_request`."""
        decision = Decision(self._account, self._progress, self._pin, request)
        return self._adopt(decision, decision.compact_on_demand())

    def after_response(self, response_or_usage: object) -> bool:
        """Take the response to the last send, or each event of its stream. False if it overflowed."""
        send = self._send_for(Event.RESPONSE)
        outcome = outcome_of(response_or_usage)
        if send and outcome != Outcome():
            self._observe(outcome, send)
        if (error := error_in(response_or_usage)) is not None:
            self._recover(error)
        elif outcome.stop == "overflow" and not send:
            return False
        else:
            self._move(Event.RESPONSE)
        return self._progress.state is not State.REFUSED

    def after_error(self, error: BaseException) -> None:
        """Learn from a refusal for the request's size. Any other error is raised again."""
        if not self._recover(error):
            raise error if isinstance(error, BaseException) else RequestError(f"no overflow: {error!r:.200}")

    def state(self) -> dict[str, Any]:
        """What the guard and its ledger have learned, as a dict for `json.dumps`, with none of the text."""
        return state_of(self._progress, self._account)

    def __getstate__(self) -> dict[str, Any]:
        ours = ("_ledger", "_account", "_pin", "_progress")
        attributes = {name: value for name, value in vars(self).items() if name not in ours}
        return {"ledger": self._ledger, "pin": self._pin, "state": self.state(), "attributes": attributes}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        Guard.__init__(self, pickled["ledger"], state=pickled["state"], pin=pickled["pin"])
        vars(self).update(pickled["attributes"])

    def _adopt(self, decision: Decision, outcome: Step | ContextOverflowError) -> Step:
        self._progress = decision.progress
        self._account.expect_response()
        if isinstance(outcome, Step):
            return outcome
        raise outcome

    def _send_for(self, event: Event) -> Send | None:
        """The send that the event is about, if there is one."""
        if event not in TRANSITIONS[self._progress.state]:
            raise RequestError("no request has been sent: call before_request, and send its step, first")
        return self._progress.send

    def _move(self, event: Event) -> None:
        if (state := TRANSITIONS[self._progress.state][event]) is not self._progress.state:
            self._progress = self._progress._replace(state=state)

    def _observe(self, outcome: Outcome, send: Send) -> None:
        answer = self._account.answer
        if answer and not outcome.continues(answer.outcome):
            return  # a send has one response
        verdict = self._account.observe(outcome, basis_of(send.snapshot))
        self._progress = self._progress._replace(send=send.billed(verdict.size))
        if verdict.is_overflow:
            self._note_overflow(send, verdict.size)

    def _recover(self, error: object) -> bool:
        """Whether the error is a refusal that a smaller request may cure."""
        from budget.formats.overflow import oversized_body, parse_overflow

        overflow = parse_overflow(error)
        body = None if overflow else oversized_body(error)
        if (overflow or body) and (send := self._send_for(Event.OVERFLOW)):
            basis = basis_of(send.snapshot)
            if body:
                self._note_refusal(
                    send,
                    self._refused(send)._replace(request=Refusal.of(basis.totals, body.kind, body.limit)),
                )
            elif overflow and not send.is_error_weighed:
                self._progress = self._progress._replace(send=send._replace(is_error_weighed=True))
                self._note_overflow(send, self._account.refuse(overflow, basis).size)
        return bool(overflow or body)

    def _note_overflow(self, send: Send, size: int | None) -> None:
        is_current = basis_of(send.snapshot).origin.identity == self._account.identity
        limits = self._account.limits if is_current else basis_of(send.snapshot).origin.limits
        if limits and self._progress.state is not State.REFUSED:
            self._note_refusal(send, self._refused(send).after_overflow(send.snapshot, size, limits))

    def _refused(self, send: Send) -> Refused:
        return self._progress.refused.get(basis_of(send.snapshot).origin.identity, NOT_REFUSED)

    def _note_refusal(self, send: Send, refused: Refused) -> None:
        progress, (origin, totals, *_) = self._progress, basis_of(send.snapshot)
        state = TRANSITIONS[progress.state][Event.OVERFLOW]
        self._progress = progress._replace(
            state=state, refused={**progress.refused, origin.identity: refused}
        )
        message = f"the provider refused a request of about {totals.total} tokens"
        log_event(INFO, "refusal", message, model=origin.listing.name, tokens=totals.total)
