"""Claude's refusal of a thinking block that follows other messages than it first did."""

from __future__ import annotations

import re

from budget.formats.overflow.statements import statements

_STALE = r"thinking.{0,80}(bound to|not valid after)|invalid signature in (redacted_)?thinking block"
_PLACE = r"messages\.(\d{1,9})\.content"


def first_stale_thinking(error: object) -> int | None:
    """The index of the message that the error names, or 0 if it names none. None for any other error."""
    for chain in statements(error):
        for statement in chain:
            if re.search(_STALE, statement.text):
                place = re.search(_PLACE, statement.text)
                return int(place[1]) if place else 0
    return None
