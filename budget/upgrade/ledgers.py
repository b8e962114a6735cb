"""A ledger of the first release, as version 1 data."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from budget.formats.mirror import picklable
from budget.formats.stored import stored_part
from budget.upgrade.records import part_from, rows_in, tally_of
from budget.upgrade.today import Measured, measured, measured_last, version_one_state

_OWN_ATTRIBUTES = {
    *("_api", "_bookkeeper", "_config", "_counter", "_latest"),
    *("_limits", "_model", "_reading", "_requested_model", "_suspect"),
}


def upgraded_ledger(old: dict[str, Any]) -> dict[str, Any]:
    """What `Ledger.__setstate__` takes, from the old ledger's attributes."""
    model = old["_model"]
    counter = old["_counter"]
    config = old["_config"]
    listed = measured(model.name, [], counter=counter)
    stated_window = config.context_window or model.window or model.input_limit
    if stated_window and not listed.has_window:  # the catalogue no longer lists the model
        config = replace(config, context_window=stated_window)

    pickled = {
        "version": 1,
        "model": (model.name, None, None),
        "counter": counter,
        "config": config,
        "api": old["_api"] and old["_api"].api,
        "clock": time.time,
        "id": "",  # it is given a new one
        "request": old["_latest"] and _request(old["_reading"]),
        "attributes": {name: value for name, value in old.items() if name not in _OWN_ATTRIBUTES},
    }

    calibration = []
    if old["_latest"]:
        calibration = _calibration(tally_of(old["_latest"]), measured_last(pickled))
    suspect = None
    if old["_suspect"]:
        suspect = [old["_suspect"].billed, old["_suspect"].expected]
    learned_window = None
    if old["_limits"] and old["_limits"].window < stated_window:
        learned_window = [old["_limits"].window, True]  # taken as confirmed
    records = {listed.identity: [counter.vocabulary, calibration, suspect, learned_window]}
    return pickled | {"state": version_one_state("ledger", [records])}


def _request(reading: Any) -> dict[str, Any]:
    return {
        "api": reading.format.api,
        "settings": picklable(reading.settings),
        "setup": stored_part(part_from(reading.setup)),
        "items": picklable(reading.mirrors[: reading.length]),
    }


def _calibration(tally: Any, today: Measured) -> list[Any]:
    """`today` is the same request as `tally`, by today's rules."""
    lessons = tally.lessons
    if not lessons.observations:
        return []
    head = tally.head
    observed = part_from(lessons.head.setup)
    latest = part_from(head.setup)
    is_same_setup = observed.system == latest.system and observed.toolset == latest.toolset
    system_change = today.setup.system_tokens - head.frame.tokens - head.prompt.tokens
    tools_change = today.setup.tools_tokens - head.tools.cost.tokens
    bills, dropped_bills = _message_bills(tally, today)
    return [
        lessons.observations,
        today.setup.digest if is_same_setup else "",
        today.setup.continues if observed.continues == latest.continues else "another",
        _bill(lessons.system_bill, system_change),
        _bill(lessons.tools_bill, tools_change),
        bills,
        dropped_bills,
        lessons.rate,
        lessons.evidence,
        lessons.fixed,
        lessons.doubt,  # the fixed part's margin
        lessons.head_margin,
        lessons.split_at_rate,
        0,  # the number of messages at that split, which was not recorded
        lessons.held,
        lessons.carried,
        lessons.carried_reasoning,  # the reply, of which only the reasoning was kept apart
        lessons.carried_reasoning,
    ]


def _message_bills(tally: Any, today: Measured) -> tuple[list[Any], dict[str, Any]]:
    """With their digests: those of the request last observed, in order, and those of any other message."""
    rows = rows_in(tally)
    changes = {
        row.entry: new.tokens - row.entry.cost.tokens - row.joint
        for row, new in zip(rows, today.messages, strict=True)
    }

    def with_digest(entry: Any) -> tuple[str, list[Any]]:
        return part_from(entry.message).digest, _bill(entry.bill, changes.get(entry, 0))

    observed = set(tally.lessons.entries)
    others = [row.entry for row in rows if row.entry.bill.counted and row.entry not in observed]
    return list(map(with_digest, tally.lessons.entries)), dict(map(with_digest, others))


def _bill(old: Any, count_change: int) -> list[Any]:
    """What was billed stays, while the count that it corrects moves with the rules."""
    counted = old.counted + count_change if old.counted else 0
    return [counted, old.billed, old.is_measured]
