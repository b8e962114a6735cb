"""What the proxy tells its user: a line for each request, and each warning once."""

from __future__ import annotations

import time
from collections.abc import Callable

from cachetools import LRUCache

from budget.accounting.snapshot import basis_of
from budget.conversation.usage import Usage
from budget.proxy.exchanges import Exchange
from budget.proxy.log_file import LogFolder


class Journal:
    """Only one thread at a time may record in it."""

    def __init__(self, say: Callable[[str], object], log: LogFolder | None) -> None:
        self._say = say
        self._log = log
        self._usd = 0.0
        self._warned = LRUCache[str, bool](1_024)

    def say(self, text: str) -> None:
        self._say(f"{time.strftime('%H:%M:%S')} {text}")

    def warn_once(self, subject: str, text: str) -> None:
        if subject not in self._warned:
            self._warned[subject] = True
            self.say(f"warning: {text}")

    def record(self, exchange: Exchange) -> None:
        usage = exchange.meter.usage() if exchange.is_billed else None
        usd = exchange.meter.usd_of(usage) if usage else 0.0
        self._usd += usd or 0
        self.say(
            f"{_about_request(exchange, usage)}; {_about_ending(exchange, usd)}; ${self._usd:,.3f} so far"
        )
        if self._log and usage:
            try:
                self._log.write(exchange, usage)
            except OSError as error:
                self.warn_once("log", f"the log cannot be written: {error}")


def _about_request(exchange: Exchange, usage: Usage | None) -> str:
    snapshot = exchange.snapshot
    text = f"{exchange.turn.session.name[:6]} {exchange.call.model}"
    if exchange.is_ours or exchange.turn.is_for_summary:
        text += " (summary)"
    text += f": overhead {snapshot.overhead:,} + conversation {snapshot.conversation:,}"
    if limits := basis_of(snapshot).origin.limits:
        text += f" = {snapshot.total / limits.window:.0%} of the window"
    if usage and usage.input_tokens:
        text += f"; {usage.cache_read_tokens / usage.input_tokens:.0%} cached"
    return text


def _about_ending(exchange: Exchange, usd: float | None) -> str:
    if not exchange.is_billed:
        return f"status {exchange.status}" if exchange.status else "no response"
    return "no known price" if usd is None else f"${usd:,.4f}"
