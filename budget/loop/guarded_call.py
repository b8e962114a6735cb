"""One request of a caller, through as many attempts as it takes."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from budget.capping.cutter import Capped
from budget.errors import BudgetWarning, ContextOverflowError
from budget.formats.reading import read_item
from budget.formats.responses import read_outcome
from budget.log import INFO, WARNING, log_event
from budget.loop.conversations import Conversation, Conversations
from budget.loop.flows import Flow, Job
from budget.loop.history import SYSTEM_ROLES, History
from budget.loop.model_call import ModelCall, Outgoing
from budget.loop.options import Pin
from budget.loop.rewrite import Summary
from budget.loop.summaries import Summariser, SummaryError
from budget.models.identify import identify
from budget.policy.step import Step, origins
from budget.policy.transcript import transcript

T = TypeVar("T")


class GuardedCall:
    """`respond` is the whole loop. A door that has a loop of its own calls the steps that make it up."""

    _conversation: Conversation

    def __init__(self, conversations: Conversations) -> None:
        self._conversations, self._options = conversations, conversations.options
        self._call: ModelCall | None = None
        self._cause: BaseException | None = None  # the latest failure, of the provider or of the summariser
        self._reply_id = ""
        self._spent_before = self._expected_usd = 0.0  # of the latest attempt

    def respond(
        self, call: ModelCall, send: Callable[[Outgoing], Any], evidence: Callable[[Any], object]
    ) -> Flow[Any]:
        """What `send` returns. `evidence` makes of that something with its usage and why it ended."""
        while True:
            response = yield from self.send(call, send)
            if self.accepts((yield Job(partial(evidence, response)))):
                yield from self.finish()
                return response

    def send(self, call: ModelCall, send: Callable[[Outgoing], Any]) -> Flow[Any]:
        """Prepare and send, until `send` raises no overflow."""
        while True:
            outgoing = yield from self.prepare(call)
            try:
                return (yield Job(partial(send, outgoing)))
            except Exception as error:  # noqa: BLE001 (raised again unless it is an overflow)
                yield from self.recover(error)
            except BaseException:
                self._release()
                raise

    # The steps

    def prepare(self, call: ModelCall) -> Flow[Outgoing]:
        """The request to send, with its results capped and as many summaries as the guard asks for."""
        target = self._conversations.target_of(call)
        if not self._conversations.is_loaded(target):
            yield Job(partial(self._conversations.load, target, time.monotonic()), "one thread")
        try:
            while True:
                step, given = yield Job(partial(self._next_step, call), "any thread")
                if self._options.on_step:
                    yield Job(partial(self._options.on_step, step))
                if step.action == "send":
                    return Outgoing(step.request, given.origins)
                yield from self._compact(call, step, given)
        except Exception:
            yield from self.finish(is_answered=False)
            raise

    def accepts(self, response_or_event: object) -> bool:
        """False when it shows that the request overflowed, and is to be prepared again."""
        with self._conversation.lock:
            if not self._has_conversation:
                return True
            if not self._reply_id and self._may_be_continued:
                self._reply_id = read_outcome(response_or_event).response_id
            if not (is_accepted := self._conversation.guard.after_response(response_or_event)):
                self._conversation.window = 0
            return is_accepted

    def charge(self, response: object, model: str) -> None:
        """In place of `accepts`, for a response that came from another model than the one counted for."""
        if self._has_conversation and read_outcome(response).usage:
            self._conversation.guard.ledger.charge(response, model)

    def recover(self, error: Exception) -> Flow[None]:
        """Returns if the request is to be prepared again, and else raises the error."""
        try:
            if not self._has_conversation:
                raise error
            self._conversation.guard.after_error(error)
        except Exception:
            yield from self.finish(is_answered=False)
            raise
        self._cause, self._conversation.window = error, 0  # the refusal may have shown a smaller window

    def finish(self, *, is_answered: bool = True, is_streaming: bool = False) -> Flow[None]:
        """Save the turn. A stream does so as it opens too, since its reader may stop at any point."""
        if self._has_conversation:
            save = partial(self._save, is_answered, is_streaming)
            yield Job(save, "any thread" if self._conversations.records.is_shared else "here")

    # Deciding

    @property
    def _has_conversation(self) -> bool:
        return self._call is not None and self._conversation.user is self

    @property
    def _may_be_continued(self) -> bool:
        """Whether a later request may give the id of this one's response in place of the history."""
        reading = self._conversation.rewrite.history.reading
        return reading.format.api == "openai-responses" or "thread" in reading.settings

    def _next_step(self, call: ModelCall) -> tuple[Step, Outgoing]:
        conversation = self._follow(call)
        guard, rewrite = conversation.guard, conversation.rewrite
        capped = self._cap(call)
        given = rewrite.applied_to(call)
        conversation.pin.function = self._options.pin and _pin_for(self._options.pin, call, given)
        try:
            step = guard.before_request(given.request)
        except ContextOverflowError as error:
            raise error from self._cause
        conversation.window = step.snapshot.window
        if step.action == "send" and guard.ledger.config.max_spend_usd is not None:
            self._spent_before, self._expected_usd = guard.ledger.spent.usd or 0, step.snapshot.cost_usd or 0
        return replace(step, capped=tuple(capped)) if capped else step, given

    def _follow(self, call: ModelCall) -> Conversation:
        if not self._has_conversation:
            self._conversation = self._conversations.take(call, self)
        else:
            conversation = self._conversation
            with conversation.lock:
                conversation.is_streaming = False
                if call is not self._call:
                    conversation.rewrite.follow(History.of(call, conversation.rewrite.history))
        self._call, self._reply_id = call, ""
        self._conversations.retarget(self._conversation, self._conversations.target_of(call))
        return self._conversation

    def _cap(self, call: ModelCall) -> list[Capped]:
        conversation = self._conversation
        ledger, rewrite = conversation.guard.ledger, conversation.rewrite
        if not conversation.window:  # results share what the overhead leaves of it
            messages = zip(call.items, rewrite.history.messages, strict=True)
            system = [item for item, message in messages if message.role in SYSTEM_ROLES]
            conversation.window = ledger.measure(call.settings | {call.wire.key: system}).window
        made = rewrite.cap(call, ledger, conversation.window)
        for capped in made:
            fields = {
                "tokens": capped.tokens,
                "original_bytes": capped.original_bytes,
                "path": capped.path and str(capped.path),
            }
            self._log(INFO, "cap", f"a result was cut to {capped.tokens:,} tokens", **fields)
        return made

    # Compacting

    def _compact(self, call: ModelCall, step: Step, given: Outgoing) -> Flow[None]:
        """Without a summary the history stays, and the guard has spent an attempt."""
        call.check_limits()
        text = yield Job(partial(self._transcript_unless_stored, call, step), "any thread")
        if text is None:
            return
        conversation = self._conversation
        setup, ledger = conversation.rewrite.history.reading.setup, conversation.guard.ledger
        summariser = Summariser(self._options.summarize, call, setup, ledger, conversation.window)
        try:
            summary = yield from summariser.summary_of(text)
            yield Job(partial(self._adopt, summary, text, step, given), "any thread")
        except SummaryError as error:
            self._cause = error.__cause__ or self._cause
            message = f"the history was not compacted: the summariser {error}"
            self._log(WARNING, "summary_fault", message, fault=str(error))
            warnings.warn(message, BudgetWarning, stacklevel=1)

    def _transcript_unless_stored(self, call: ModelCall, step: Step) -> str | None:
        """Another worker or branch may have summarised more of this history already."""
        rewrite = self._conversation.rewrite
        prefixes = rewrite.history.prefixes[rewrite.summarised + 1 : -1]
        if stored := next(filter(None, reversed(self._conversations.records.get("summary", prefixes))), None):
            self._use(stored, is_new=False)
            return None
        return transcript([read_item(call.wire, item, at) for at, item in enumerate(step.old_messages)])

    def _adopt(self, text: str, summarised: str, step: Step, given: Outgoing) -> None:
        rewrite, records = self._conversation.rewrite, self._conversations.records
        ledger, request = self._conversation.guard.ledger, step.with_summary(text)
        # Neither test will do alone: a transcript has no images, and the request carries the user's words.
        if len(text) >= len(summarised) and ledger.measure(request).total >= step.snapshot.total:
            raise SummaryError("returned no less than it was given")
        ours = summary = rewrite.summary_from(Outgoing(request, origins(step)), given)
        if rewrite.summary and rewrite.summary["prefix"] == ours["prefix"]:  # the same turns, more briefly
            records.put("summary", ours["prefix"], ours)
        else:
            summary = records.add("summary", ours["prefix"], ours)
        self._use(summary, is_new=summary == ours)

    def _use(self, summary: Summary, *, is_new: bool) -> None:
        rewrite, ledger = self._conversation.rewrite, self._conversation.guard.ledger
        binds_thinking = identify(ledger.model, self._conversation.target["host"]).binds_thinking
        answered = rewrite.history.prefixes[rewrite.history.answered]
        rewrite.use(summary, answered if binds_thinking else rewrite.thinking_dropped)
        message = f"a {'new' if is_new else 'stored'} summary replaces {rewrite.summarised:,} messages"
        self._log(INFO, "summary", message, messages=rewrite.summarised, is_new=is_new)

    # Ending

    def _save(self, is_answered: bool, is_streaming: bool) -> None:
        conversation = self._conversation
        with conversation.lock:
            if not self._has_conversation:
                return
            ledger = conversation.guard.ledger
            spent = 0.0 if ledger.config.max_spend_usd is None else ledger.spent.usd or 0.0
            if is_answered and spent == self._spent_before:  # no usage has come, and none may
                spent += self._expected_usd
            self._conversations.save(
                conversation, is_answered=is_answered, spent_usd=spent, reply_id=self._reply_id
            )
            conversation.is_streaming = is_streaming
            if not is_streaming:
                self._release()

    def _release(self) -> None:
        if self._has_conversation:
            self._conversation.user = self._conversation.pin.function = self._cause = None

    def _log(self, level: int, event: str, message: str, **fields: object) -> None:
        log_event(level, event, message, model=self._conversation.guard.ledger.model, **fields)


def _pin_for(pin: Pin, call: ModelCall, given: Outgoing) -> Pin:
    """The guard asks about the items that it is given, and the user's function knows the caller's own."""
    indices: dict[int, int | None] = {}

    def is_pinned(item: object) -> object:
        if not indices:
            indices.update(zip(map(id, given.request[call.wire.key]), given.origins, strict=True))
        index = indices.get(id(item))
        return index is not None and pin(call.callers_message(index))

    return is_pinned
