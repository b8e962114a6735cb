"""How large the results of tools may be, in the room that a request's overhead leaves."""

from __future__ import annotations

from typing import NamedTuple

from budget.accounting.totals import RunningTotals
from budget.capping.cutter import CapLimits
from budget.config import Config
from budget.config.limits import Limits, tool_output_max_tokens


class CapSizes(NamedTuple):
    each: CapLimits
    together: int | None  # in tokens, for the results of parallel calls


def cap_sizes(config: Config, limits: Limits | None, totals: RunningTotals | None) -> CapSizes:
    """`totals` are those of any request with the same overhead and settings."""
    room = None
    together = None
    if limits and totals:
        limit = min(limits.limit(), limits.most_input(totals.setup.max_output, totals.setup.thinking_budget))
        overhead = totals.total - totals.conversation
        rate = max(totals.calibration.rate, 1)
        together = max(int((limit - overhead) / 2 / rate), 0)
        if not totals.setup.continues:  # a history that the server holds counts as overhead
            room = int((limit - limits.buffer - overhead) / rate)
    elif limits:
        together = limits.limit() // 2
    tokens = tool_output_max_tokens(config, limits, room)
    return CapSizes(CapLimits(tokens, config.tool_output_max_bytes, config.tool_output_max_lines), together)
