"""Objects whose classes are gone, as plain records of their attributes."""

from __future__ import annotations

import re
from typing import Any

from budget.conversation import parts

# What stood in for a cleared result.
PLACEHOLDER = re.compile(
    r"\[cleared to save room: the (?P<tokens>[\d,]+)-token result of (?P<tool>.*?)(?:; full output: .*)?\]"
)
# Named tuples and frozen classes with slots were pickled as bare values. These name the first of them.
_FIELDS = {
    "Bill": "counted billed is_measured",
    "Cost": "tokens margin fleeting notes",
    "Cut": "wire settings before old after",
    "Head": "setup frame prompt tools",
    "Lessons": "observations head entries system_bill tools_bill fixed doubt head_margin rate evidence "
    "split_at_rate held carried carried_reasoning",
    "Limits": "window input_limit",
    "Model": "name family window input_limit",
    "Placed": "item origin role",
    "Rewrite": "wire settings before after marked words words_tokens room counter",
    "Row": "entry joint is_system price settled_price system conversation fleeting last_user",
    "Suspect": "billed expected",
    "ToolsCost": "cost per_tool",
}


class Record:
    """A subclass is made for each class that is gone, under its name."""

    values: Any = ()

    def __new__(cls, *values: Any) -> Any:
        record = super().__new__(cls)
        record.__setstate__(list(values))
        return record

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, list):
            names = _FIELDS.get(type(self).__name__, "").split()
            vars(self).update(zip(names, state, strict=False))
            self.values = state
        elif isinstance(state, tuple):
            _, slots = state
            vars(self).update(slots)
        else:
            vars(self).update(state)


def part_from(old: Any) -> Any:
    """A message, a setup or any part of one. They have kept their names and the order of their fields."""
    if isinstance(old, tuple):
        return tuple(map(part_from, old))
    if isinstance(old, Record):
        part_class = getattr(parts, type(old).__name__)
        return part_class(*map(part_from, old.values))
    return old


def rows_in(tally: Any) -> Any:
    """A tally was a counted request, with a row for each message. Its list may hold later rows too."""
    return tally.rows[: tally.length]


def tally_of(snapshot: object) -> Any:
    """What a snapshot of the first release held. Its ledger, guard or step is opened later, and needs it."""
    return vars(snapshot)["_old_tally"]
