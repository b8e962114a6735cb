"""Writes to the `budget` logger."""

from __future__ import annotations

import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger

DEBUG, INFO, WARNING = 10, 20, 30  # as `logging` numbers them


def log_event(level: int, event: str, message: str, **figures: object) -> None:
    """The event and each figure become attributes of the record, with `budget_` before their names."""
    # A program that has not imported `logging` has no handler, so it is spared that slow import.
    if "logging" in sys.modules and _logger().isEnabledFor(level):
        extra = {f"budget_{name}": value for name, value in {"event": event, **figures}.items()}
        _logger().log(level, "%s: %s", event, message, extra=extra, stacklevel=2)


@cache
def _logger() -> Logger:
    import logging

    logger = logging.getLogger("budget")
    logger.addHandler(logging.NullHandler())  # or warnings would be printed
    return logger
