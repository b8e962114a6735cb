"""Shrink a request that fits, when that is expected to pay."""

from __future__ import annotations

from budget.policy.rules.proposal import Proposal
from budget.policy.view import View


def economize(view: View) -> Proposal | None:
    return None
