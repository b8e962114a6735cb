"""Token accounting for LLM agent loops. The names in `__all__` are the public API."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from budget._cutter import Capped
    from budget.caps import cap
    from budget.config import Config, load_config
    from budget.counters import counter
    from budget.counting import Counter
    from budget.errors import (
        BudgetError,
        BudgetWarning,
        ConfigError,
        ContextOverflowError,
        RequestError,
        VocabularyError,
    )
    from budget.ledger import Ledger, overhead
    from budget.policy.guard import Guard
    from budget.policy.overflow import Overflow, parse_overflow
    from budget.policy.step import Step
    from budget.shrink import ShrinkDelta, shrink_delta
    from budget.snapshot import Snapshot

__all__ = [
    "BudgetError",
    "BudgetWarning",
    "Capped",
    "Config",
    "ConfigError",
    "ContextOverflowError",
    "Counter",
    "Guard",
    "Ledger",
    "Overflow",
    "RequestError",
    "ShrinkDelta",
    "Snapshot",
    "Step",
    "VocabularyError",
    "cap",
    "counter",
    "load_config",
    "overhead",
    "parse_overflow",
    "shrink_delta",
]

# Each name is imported on first use, so that a program which only counts starts in a few milliseconds.
_MODULES = (
    "errors",
    "counting",
    "counters",
    "caps",
    "config",
    "snapshot",
    "shrink",
    "ledger",
    "policy.overflow",
    "policy.step",
    "policy.guard",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if found := getattr(__import__(f"budget.{module}", fromlist=[name]), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module 'budget' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
