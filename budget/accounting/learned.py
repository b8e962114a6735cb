"""All that a ledger has learned, as plain data that never changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from budget.accounting.calibration import UNCALIBRATED, Calibration
from budget.accounting.evidence import Suspect
from budget.costs.prompt_cache import SentPrompt
from budget.costs.spending import Spending

_CALIBRATIONS_KEPT = 2  # each has a bill for every message; the models used longest ago lose theirs


class Window(NamedTuple):
    """A window that the provider has shown to be smaller than the one stated."""

    tokens: int
    is_confirmed: bool = False  # it was shown twice

    def after(self, shown: int) -> Window:
        return Window(shown, is_confirmed=shown == self.tokens)


class ModelRecord(NamedTuple):
    """What is known of one model on one host."""

    vocabulary: str = ""  # of the counter that the calibration corrects
    calibration: Calibration = UNCALIBRATED
    suspect: Suspect | None = None
    window: Window | None = None
    prompts: tuple[SentPrompt, ...] = ()  # the latest that its cache has seen


class Learned(NamedTuple):
    models: Mapping[str, ModelRecord] = {}  # by identity, the latest used last
    spending: Spending = Spending()

    def with_record(self, model: str, record: ModelRecord) -> Learned:
        others = [item for item in self.models.items() if item[0] != model]
        forgotten = len(others) + 1 - _CALIBRATIONS_KEPT
        models = {
            name: ModelRecord(window=known.window) if index < forgotten else known
            for index, (name, known) in enumerate(others)
        }
        return Learned(models | {model: record}, self.spending)
