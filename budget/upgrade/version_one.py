"""What the conversions share: counting a request by today's rules, and writing a version 1 state."""

from __future__ import annotations

from typing import Any

from budget.accounting.calibration import UNCALIBRATED
from budget.accounting.request_counter import RequestCounter
from budget.accounting.states import write_state
from budget.accounting.totals import RunningTotals
from budget.counting import Counter
from budget.formats.reading import Reading
from budget.models.model import Model


def recount(reading: Reading, model: Model, counter: Counter) -> RunningTotals:
    """A state ties each bill to a digest and a count. The first release had no digests, and other counts."""
    return RequestCounter(model, counter).count(reading, None, UNCALIBRATED).totals


def version_one_state(kind: str, data: list[Any]) -> dict[str, Any]:
    return write_state(kind, data) | {"version": 1}
