"""A snapshot of the first release, by way of a version 1 state."""

from __future__ import annotations

import time
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from budget.accounting.snapshot import Snapshot, _unpickled
from budget.accounting.states import StoredRequest
from budget.accounting.totals import RunningTotals
from budget.config import Config
from budget.config.limits import Limits, derive_limits
from budget.counting import Counter, estimate
from budget.formats.reading import Reading, empty_reading
from budget.models.identify import identify
from budget.upgrade.records import part_from, rows_in
from budget.upgrade.version_one import recount, version_one_state

_FIELDS = "total overhead system tools unexplained conversation margin notes _limit _model _old_tally"
_MOST_RESERVE = 20_000  # for output; by default it was an eighth of the window, up to this


def upgraded_snapshot(*values: Any) -> Snapshot:
    """It takes the place of the old class, which a pickle calls with its fields."""
    old = dict(zip(_FIELDS.split(), values, strict=True))
    tally = old["_old_tally"]
    snapshot = _unpickled(_state(tally, old["_model"], old["_limit"]))
    # A state holds no margin, notes or tools' shares, and today's rules would give slightly different ones.
    vars(snapshot).update(old, per_tool=MappingProxyType(_per_tool(tally)))
    return snapshot


def _state(tally: Any, model_name: str, limit: int | None) -> dict[str, Any]:
    model = identify(model_name)
    counter = _counter_of(tally)
    today = recount(_reading_of(tally), model, counter)
    max_output = today.setup.max_output
    origin = [
        "",  # its ledger's id: any ledger takes a snapshot that has none
        model.identity,
        counter.vocabulary,
        [model.name, model.maker_name, model.price_provider],
        model.notes,
        None if limit is None else _limits(limit, max_output),
        None,  # the config's prices
    ]
    cached_prompts: list[Any] = []
    data = [
        origin,
        StoredRequest.of(today),
        _same_sizes(tally, today),
        max_output,
        cached_prompts,
        time.time(),
    ]
    return version_one_state("snapshot", data)


def _counter_of(tally: Any) -> Counter:
    if not tally.length:
        return estimate("generic")
    family = tally.rows[0].entry.counted_by
    family = getattr(family, "_generic", family)  # a chat template's kept its counter there
    counter: Counter = family.counter
    return counter


def _reading_of(tally: Any) -> Reading:
    """A snapshot held the messages as parts, but not as they were sent."""
    messages = [part_from(row.entry.message) for row in rows_in(tally)]
    return replace(
        empty_reading(None),
        setup=part_from(tally.head.setup),
        messages=messages,
        mirrors=[None] * len(messages),
        length=len(messages),
    )


def _limits(limit: int, max_output: int | None) -> Limits:
    """A snapshot held only its limit, so the window is worked back from that."""
    reserve = min(max(limit, 0) // 7, _MOST_RESERVE)
    window = limit + (reserve if max_output is None else max_output)
    return derive_limits(Config(), window)._replace(output_reserve=reserve)


def _same_sizes(tally: Any, today: RunningTotals) -> list[Any]:
    """A calibration that gives each part of the request the size that it had."""
    rows = rows_in(tally)
    bills = []
    for row, new in zip(rows, today.rows(), strict=True):
        size = row.settled_price if today.has_lapsed(new) else row.price
        bills.append([new.message.digest, [today.count_of(new), size]])
    system_messages = sum(row.price for row in rows if row.is_system)
    return [
        tally.lessons.observations,
        "",  # the digest of the setup last observed
        "",  # and of the history that the server held for it
        [today.setup.system.tokens, tally.system - system_messages],
        [today.setup.tools.total.tokens, tally.tools],
        bills,
        {},  # the bills of messages that were dropped
        tally.lessons.rate,
        tally.lessons.evidence,
        tally.unexplained,
    ]


def _per_tool(tally: Any) -> dict[str, int]:
    counted = tally.head.tools
    whole = counted.cost.tokens or 1
    return {name: tokens * tally.tools // whole for name, tokens in counted.per_tool.items()}
