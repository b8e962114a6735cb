"""The settings, and the values that each may take."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

from budget.errors import ConfigError

Prices: TypeAlias = Mapping[str, Mapping[str, float]]  # by model, then by kind; dollars a million tokens

_PRICE_KINDS = ("input", "output", "cache_read", "cache_write")
_OTHER_PRICE_KINDS = (
    r"cache_write_1h|(input|output)_(audio|image|video)|cache_(audio|image|video)_read"
    r"|request|web_search|file_search|maps_search|x_search|code_execution|image_generation"
    r"|(tier|region)_.+"
)
_LEAST_VALUES = {
    "context_window": 1,
    "output_reserve": 0,
    "autocompact_buffer": 0,
    "max_failures": 0,
    "keep_recent_tokens": 0,
    "keep_user_tokens": 0,
    "micro_keep_recent": 0,
    "tool_output_max_bytes": 1,
    "tool_output_max_tokens": 1,
    "tool_output_max_lines": 1,
    "max_tool_tokens": 1,
}
_TOOL_LISTS = ("compactable_tools", "uncapped_tools")


@dataclass(frozen=True, kw_only=True)
class Config:
    """When to compact, what to keep and how much of a tool's output to let in.

    A size that is None follows the model's window, or is no limit; docs/settings.md has the table.
    """

    enabled: bool = True
    context_window: int | None = None
    output_reserve: int | None = None
    autocompact_buffer: int | None = None
    autocompact_threshold_pct: float | None = None
    max_failures: int = 3
    keep_recent_tokens: int | None = None
    microcompact_enabled: bool = False
    micro_keep_recent: int = 20
    compactable_tools: Collection[str] | None = None
    tool_output_max_bytes: int | None = 51_200
    tool_output_max_tokens: int | None = None
    tool_output_max_lines: int | None = None
    spill_dir: str | os.PathLike[str] | None = None
    keep_user_tokens: int | None = None
    max_spend_usd: float | None = None
    prices: Prices | None = field(default=None, hash=False)
    economize: bool = False
    max_tool_tokens: int | None = None
    uncapped_tools: Collection[str] = ()

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            may_be_unset = str(each.type).endswith("| None")
            if not (value is None and may_be_unset) and (expected := _unmet_rule(each.name, value)):
                raise ConfigError(f"{each.name} must be {expected}, not {value!r}")
        for key in _TOOL_LISTS:
            if (names := getattr(self, key)) is not None:
                object.__setattr__(self, key, _as_tuple(names))
        if self.prices is not None:
            object.__setattr__(self, "prices", {model: dict(price) for model, price in self.prices.items()})


def _as_tuple(names: Collection[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    if isinstance(names, set | frozenset):  # its order differs between workers, which compare their configs
        return tuple(sorted(names))
    return tuple(names)


def _unmet_rule(key: str, value: Any) -> str | None:
    if key in _LEAST_VALUES:
        least = _LEAST_VALUES[key]
        return None if type(value) is int and value >= least else f"a whole number, {least} or more"
    if key == "autocompact_threshold_pct":
        return None if type(value) in (int, float) and 0 < value <= 100 else "above 0 and at most 100"
    if key == "uncapped_tools" and value == "*":
        return None
    if key in _TOOL_LISTS:
        is_list = isinstance(value, list | tuple | set | frozenset)
        return None if is_list and all(isinstance(name, str) for name in value) else "a list of tool names"
    if key == "max_spend_usd":
        return None if _is_amount(value) else "a number of dollars, 0 or more"
    if key == "prices":
        is_table = isinstance(value, Mapping) and all(map(_is_price, value, value.values()))
        return None if is_table else f"model names, each with dollars a million for {', '.join(_PRICE_KINDS)}"
    if key == "spill_dir":
        return None if value and isinstance(value, str | os.PathLike) else "a folder's path"
    return None if isinstance(value, bool) else "true or false"


def _is_price(model: object, price: object) -> bool:
    if not isinstance(model, str) or not isinstance(price, Mapping) or not price:
        return False
    return all(_is_price_kind(kind) and _is_amount(amount) for kind, amount in price.items())


def _is_price_kind(kind: object) -> bool:
    return kind in _PRICE_KINDS or (isinstance(kind, str) and bool(re.fullmatch(_OTHER_PRICE_KINDS, kind)))


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf
