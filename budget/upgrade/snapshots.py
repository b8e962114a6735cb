"""A snapshot of the first release, by way of a version 1 state. It keeps the counts that it had."""

from __future__ import annotations

import time
from typing import Any

from budget.conversation.digests import digest_of_text
from budget.upgrade.records import part_from, rows_in
from budget.upgrade.today import Measured, measured, snapshot_from

_FIELDS = "total overhead system tools unexplained conversation margin notes _limit _model _old_tally"
_MOST_RESERVE = 20_000  # for output; by default it was an eighth of the window, up to this
_SETUP_DIGEST = "first release"  # equal to none of today's


def upgraded_snapshot(*values: Any) -> object:
    """It takes the place of the old class, which a pickle calls with its fields."""
    old = dict(zip(_FIELDS.split(), values, strict=True))
    tally = old["_old_tally"]
    max_output = part_from(tally.head.setup).max_output
    origin = _origin(old["_model"], _counter_of(tally), old["_limit"], max_output)
    counted = as_it_was_counted(tally, origin)
    cached_prompts: list[Any] = []
    data = [origin, counted.request, _same_sizes(tally), max_output, cached_prompts, time.time()]
    snapshot = snapshot_from(data)
    vars(snapshot).update(old)  # a state holds no margin, and today's rules would give a different one
    return snapshot


def as_it_was_counted(tally: Any, origin: list[Any]) -> Measured:
    """A snapshot held its messages as parts, and not as they were sent, so it cannot be measured again."""
    head = tally.head
    setup = part_from(head.setup)
    system_tokens = head.frame.tokens + head.prompt.tokens
    stored_setup = [
        _SETUP_DIGEST,
        [system_tokens, head.frame.margin + head.prompt.margin],
        {"total": head.tools.cost.values, "per_tool": dict(head.tools.per_tool)},
        setup.notes,
        setup.max_output,
        setup.thinking_budget,
        setup.continues and digest_of_text(setup.continues),
        setup.managed_by,
        any(tool.builtin for tool in setup.toolset.tools),
        {},  # the settings that the prompt cache depends on
    ]
    messages = []
    tokens = system_tokens + head.tools.cost.tokens
    for at, row in enumerate(rows_in(tally)):
        message = part_from(row.entry.message)
        messages.append([message.digest, message.role, row.entry.cost.values, row.joint, bool(message.media)])
        tokens += _count_of(tally, at)
    adjustment: list[Any] = []
    return Measured(origin, [stored_setup, messages, adjustment], tokens)


def _origin(model: str, counter: object, limit: int | None, max_output: int | None) -> list[Any]:
    """A snapshot held only its limit, so the window is worked back from that."""
    reserve = min(max(limit or 0, 0) // 7, _MOST_RESERVE)
    window = None
    if limit is not None:
        window = limit + (reserve if max_output is None else max_output)
    _, identity, vocabulary, listing, notes, limits, prices = measured(
        model, [], counter=counter, context_window=window
    ).origin
    if limit is None:
        limits = None
    else:
        limits[2] = reserve
    ledger_id = ""  # any ledger takes a snapshot that has none
    return [ledger_id, identity, vocabulary, listing, notes, limits, prices]


def _counter_of(tally: Any) -> object:
    if not tally.length:
        return "estimate"
    family = tally.rows[0].entry.counted_by
    family = getattr(family, "_generic", family)  # a chat template's kept its counter there
    return family.counter


def _has_lapsed(tally: Any, at: int) -> bool:
    """Whether a user's message follows, which ends the billing of this one's reasoning."""
    return bool(at < tally.last.last_user and not tally.rows[at].is_system)


def _count_of(tally: Any, at: int) -> int:
    row = tally.rows[at]
    count: int = row.entry.cost.tokens + row.joint
    if _has_lapsed(tally, at):
        count -= row.entry.cost.fleeting
    return count


def _same_sizes(tally: Any) -> list[Any]:
    """A calibration that gives each part of the request the size that it had."""
    head = tally.head
    rows = rows_in(tally)
    bills = []
    for at, row in enumerate(rows):
        size = row.settled_price if _has_lapsed(tally, at) else row.price
        bills.append([part_from(row.entry.message).digest, [_count_of(tally, at), size]])
    system_messages = sum(row.price for row in rows if row.is_system)
    return [
        tally.lessons.observations,
        "",  # the digest of the setup last observed
        "",  # and of the history that the server held for it
        [head.frame.tokens + head.prompt.tokens, tally.system - system_messages],
        [head.tools.cost.tokens, tally.tools],
        bills,
        {},  # the bills of messages that were dropped
        tally.lessons.rate,
        tally.lessons.evidence,
        tally.unexplained,
    ]
