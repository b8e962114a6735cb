"""The rule that shrinks a request which fits, when that is expected to pay.

Each old result or long argument is given some turns in which to be used again, and then it is *stale*. To
send it costs a little on every request, and to take it out costs a rewrite of the prompt cache, once. Nobody
knows how long the conversation will go on. So the stale texts go together, when what they have cost while
stale has reached the price of that rewrite. It is at once if the cache is cold anyway.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from budget.accounting.snapshot import basis_of
from budget.conversation.parts import Message
from budget.costs.catalogue import band_of
from budget.costs.prices import Rates
from budget.policy.needs import Need, Place, needs_in
from budget.policy.old_results import finished_calls, old_results
from budget.policy.plan import Clear, Cut
from budget.policy.rules.proposal import Proposal
from budget.policy.view import View

_PATIENCE = 13_000  # turns for each detail, over the text's tokens to the power below
_SIZE_POWER = 1.5  # the longer a text is, the less of it is ever used
_ARGUMENT_PATIENCE = 3  # times as much: a model goes back to what it wrote
_LEAST_TURNS = 6
_LEAST_SAVING = 150  # tokens, of one text
_LEAST_SAVING_IN_ALL = 1_000
_ARGUMENT_TOKENS = 100  # that a cut leaves
_UNDER_TIER = 0.8  # of the size at which prices rise: far enough down not to be back soon
_USUAL_RATES = Rates(input=1, output=0, cache_read=0.1, cache_write={"": 1})  # only their ratios matter


class _Candidate(NamedTuple):
    edit: Clear | Cut
    saving: int
    idle_turns: int
    patience: float  # in turns

    @property
    def stale_turns(self) -> float:
        return self.idle_turns - self.patience


def economize(view: View) -> Proposal | None:
    if not (view.config.economize and view.can_shrink):
        return None
    candidates = list(_candidates(view))
    return _to_stay_under_a_price_tier(view, candidates) or _once_it_has_paid(view, candidates)


def _once_it_has_paid(view: View, candidates: Sequence[_Candidate]) -> Proposal | None:
    stale = [each for each in candidates if each.stale_turns >= 0]
    if _saving_of(stale) < _LEAST_SAVING_IN_ALL:
        return None
    wasted = _rates_of(view).cache_read * sum(each.saving * each.stale_turns for each in stale)
    trial = view.with_edits(each.edit for each in stale)
    if _cost_of(trial) - _cost_of(view) >= wasted:
        return None
    return _proposal(view, stale, "which is expected to cost less")


def _to_stay_under_a_price_tier(view: View, candidates: Sequence[_Candidate]) -> Proposal | None:
    """Past such a size, all of every request costs more. So texts go before their time, the stalest first."""
    band = band_of(basis_of(view.snapshot).origin.listing, view.total)
    excess = view.total - _UNDER_TIER * band
    if not band or _saving_of(candidates) < excess:
        return None
    chosen = []
    for candidate in sorted(candidates, key=lambda each: each.patience / each.idle_turns):
        if excess > 0 or candidate.stale_turns >= 0:
            chosen.append(candidate)
            excess -= candidate.saving
    return _proposal(view, chosen, f"since prices rise above {band - 1:,}")


def _candidates(view: View) -> Iterator[_Candidate]:
    needs, turn = needs_in(view.messages, view.drafter.made.details)

    for old in old_results(view, keep_recent=0).clearable:
        need = needs[Place(old.answer.at, "result", old.answer.nth)]
        is_large = view.sizes[old.answer.at] > _LEAST_SAVING
        if is_large and turn - need.last_turn >= _LEAST_TURNS and old.saving > _LEAST_SAVING:
            yield _Candidate(old.edit, old.saving, turn - need.last_turn, _patience(need, old.saving))

    for at, nth, call in finished_calls(view):
        need = needs[Place(at, "call", nth)]
        if view.sizes[at] > _ARGUMENT_TOKENS + _LEAST_SAVING and turn - need.last_turn >= _LEAST_TURNS:
            saving = view.tokens_of(Message("assistant", (call,))) - _ARGUMENT_TOKENS
            if saving > _LEAST_SAVING:
                edit = Cut(view.origin(at), nth, _ARGUMENT_TOKENS, is_call=True)
                patience = _ARGUMENT_PATIENCE * _patience(need, saving)
                yield _Candidate(edit, saving, turn - need.last_turn, patience)


def _patience(need: Need, tokens: int) -> float:
    return max(_PATIENCE * need.details / float(tokens**_SIZE_POWER), _LEAST_TURNS)


def _saving_of(candidates: Sequence[_Candidate]) -> int:
    return sum(each.saving for each in candidates)


def _rates_of(view: View) -> Rates:
    return basis_of(view.snapshot).rates() or _USUAL_RATES


def _cost_of(view: View) -> float:
    return _rates_of(view).input_usd(basis_of(view.snapshot).expected_usage())


def _proposal(view: View, chosen: Sequence[_Candidate], why: str) -> Proposal:
    sentence = f"It was {view.total:,} before shrinking {len(chosen)} unused results and arguments, {why}."
    return Proposal([each.edit for each in chosen], sentence, "clear")
