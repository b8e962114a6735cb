"""Settings, and the TOML files that they come from."""

from __future__ import annotations

import difflib
import os
import tomllib
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from budget._files import read_text
from budget.errors import BudgetWarning, ConfigError

_MAX_FILE_BYTES = 1 << 20
# Keys of `.aionrs.toml` that configure what this library does not do.
_IGNORED_KEYS = ("micro_gap_seconds", "emergency_buffer", "cache_diagnostics", "compaction", "toon")
_LEAST_VALUES = {
    "context_window": 1,
    "output_reserve": 0,
    "autocompact_buffer": 0,
    "max_failures": 0,
    "keep_recent_tokens": 0,
    "micro_keep_recent": 0,
    "tool_output_max_bytes": 0,
    "tool_output_max_tokens": 0,
    "tool_output_max_lines": 0,
}


@dataclass(frozen=True, kw_only=True)
class Config:
    """When to compact, what to keep and how much of a tool's output to let in.

    A size that is None follows the model's window, or is no limit; docs/guard.md has the table.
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

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            may_be_unset = str(field.type).endswith("| None")
            if not (value is None and may_be_unset) and (expected := _unmet_rule(field.name, value)):
                raise ConfigError(f"{field.name} must be {expected}, not {value!r}")
        if self.compactable_tools is not None:
            object.__setattr__(self, "compactable_tools", tuple(self.compactable_tools))


def _unmet_rule(key: str, value: Any) -> str | None:
    if key in _LEAST_VALUES:
        least = _LEAST_VALUES[key]
        return None if type(value) is int and value >= least else f"a whole number, {least} or more"
    if key == "autocompact_threshold_pct":
        return None if type(value) in (int, float) and 0 < value <= 100 else "above 0 and at most 100"
    if key == "compactable_tools":
        is_list = isinstance(value, list | tuple | set | frozenset)
        return None if is_list and all(isinstance(name, str) for name in value) else "a list of tool names"
    if key == "spill_dir":
        return None if value and isinstance(value, str | os.PathLike) else "a folder's path"
    return None if isinstance(value, bool) else "true or false"


def load_config(*paths: str | os.PathLike[str], **overrides: Any) -> Config:
    """Merge the `[compact]` tables of TOML files key by key. Later files win, then `overrides`."""
    merged: dict[str, Any] = {}
    for path in (Path(each).expanduser() for each in paths):
        settings = _checked(_read_table(path), str(path))
        if "spill_dir" in settings:
            settings["spill_dir"] = path.absolute().parent / Path(settings["spill_dir"]).expanduser()
        merged |= settings
    return Config(**merged | _checked(overrides, "load_config"))


def _read_table(path: Path) -> Mapping[str, Any]:
    try:
        with path.open("rb") as file:
            table = tomllib.loads(read_text(file, _MAX_FILE_BYTES)).get("compact", {})
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}") from error
    if not isinstance(table, dict):
        raise ConfigError(f"{path}: compact must be a table, written [compact]")
    return table


def _checked(table: Mapping[str, Any], source: str) -> dict[str, Any]:
    """The known keys of a table, once their values have proved good."""
    known = [field.name for field in fields(Config)]
    if ignored := [key for key in table if key in _IGNORED_KEYS]:
        warnings.warn(f"{source}: no effect here: {', '.join(ignored)}", BudgetWarning, stacklevel=3)
    for key in table:
        if key not in known and key not in ignored:
            (nearest,) = difflib.get_close_matches(key, known, n=1, cutoff=0)
            warnings.warn(f"{source}: unknown key {key!r}; is it {nearest}?", BudgetWarning, stacklevel=3)
    settings = {key: value for key, value in table.items() if key in known}
    try:
        Config(**settings)
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None
    return settings
