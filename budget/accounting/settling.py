"""What a response or a refusal does to a model's record. `evidence.py` says what is believed."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from budget.accounting import evidence
from budget.accounting.evidence import Circumstances, Suspect, Verdict
from budget.accounting.learned import ModelRecord, Window
from budget.accounting.learning import learn, with_reply
from budget.accounting.prompts import CountedPrompt
from budget.accounting.snapshot import Basis
from budget.accounting.subject import Subject
from budget.accounting.totals import RunningTotals
from budget.conversation.usage import Outcome, Usage, tier_named
from budget.costs.prompt_cache import remembered
from budget.costs.spending import Spending
from budget.models import hosts

if TYPE_CHECKING:
    from budget.formats.overflow import Overflow


class Answer(NamedTuple):
    """A response as far as it has come, kept so that each further event can settle it afresh."""

    sent: Basis
    outcome: Outcome
    verdict: Verdict
    record: ModelRecord  # as it was before the response
    spending: Spending  # likewise, with the side calls since

    def is_continued_by(self, outcome: Outcome, sent: Basis) -> bool:
        is_same_model = sent.origin.identity == self.sent.origin.identity
        return is_same_model and sent.totals.is_of(self.sent.totals) and outcome.continues(self.outcome)


class StoredAnswer(NamedTuple):
    outcome: Outcome
    verdict: Verdict
    suspect: Suspect | None
    spending: Spending


class Settled(NamedTuple):
    verdict: Verdict
    record: ModelRecord
    totals: RunningTotals  # of the request that was sent, under the record's calibration
    usage: Usage | None = None  # as it is to be paid for


def settle_response(outcome: Outcome, sent: Basis, record: ModelRecord, subject: Subject) -> Settled:
    totals = sent.totals.recalibrated(record.calibration)
    usage = outcome.usage and evidence.corrected(outcome.usage, totals)
    if usage and not outcome.names_tier and totals.setup.service_tier:
        usage = replace(usage, service_tier=tier_named(totals.setup.service_tier))
    verdict = evidence.weigh_response(
        outcome._replace(usage=usage), totals, _circumstances(sent, record, subject)
    )
    if usage and verdict.size:
        totals = with_reply(learn(totals, verdict.size), usage)
    prompts = record.prompts
    if not verdict.is_overflow:
        maker_name = sent.origin.listing.maker_name
        prompts = remembered(prompts, CountedPrompt(totals), usage or Usage(), maker_name, sent.time)
    window = _window_after(record.window, verdict, totals, subject)
    record = ModelRecord(record.vocabulary, totals.calibration, verdict.suspect, window, prompts)
    return Settled(verdict, record, totals, usage)


def settle_refusal(overflow: "Overflow", sent: Basis, record: ModelRecord, subject: Subject) -> Settled:
    totals = sent.totals.recalibrated(record.calibration)
    verdict = evidence.weigh_error(overflow, totals)
    totals = learn(totals, verdict.size) if verdict.size else totals
    window = _window_after(record.window, verdict, totals, subject)
    return Settled(verdict, record._replace(calibration=totals.calibration, window=window), totals)


def _circumstances(sent: Basis, record: ModelRecord, subject: Subject) -> Circumstances:
    model = subject.model
    largest = max(model.window or 0, model.input_limit or 0, subject.config.context_window or 0) or None
    window = sent.origin.limits and sent.origin.limits.window
    may_clip, is_self_run = model.family == "generic", hosts.find(model.host).is_self_run
    return Circumstances(window, largest, sent.max_output, may_clip, record.suspect, is_self_run)


def _window_after(
    window: Window | None, verdict: Verdict, totals: RunningTotals, subject: Subject
) -> Window | None:
    """Only a window under the stated one is kept: a larger one would overrule the caller's own choice."""
    if verdict.window:
        stated = subject.limits()
        if stated is None or verdict.window >= stated.window or verdict.window == stated.input_limit:
            return None
        return window.after(verdict.window) if window else Window(verdict.window)
    is_accepted = not verdict.is_overflow and not verdict.is_clipped
    return None if window and is_accepted and totals.total - totals.margin() > window.tokens else window
