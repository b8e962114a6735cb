"""A config from the `[compact]` tables of TOML files."""

from __future__ import annotations

import difflib
import os
import tomllib
import warnings
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from budget.config.settings import Config
from budget.errors import BudgetWarning, ConfigError
from budget.text_files import decode, read_bytes

_MAX_FILE_BYTES = 1 << 20
# Keys of `.aionrs.toml` that configure what this library does not do.
_IGNORED_KEYS = ("micro_gap_seconds", "emergency_buffer", "cache_diagnostics", "compaction", "toon")


def load_config(*paths: str | os.PathLike[str], **overrides: Any) -> Config:
    """Merge the `[compact]` tables of TOML files key by key. Later files win, then `overrides`."""
    merged: dict[str, Any] = {}
    for path in (Path(each).expanduser() for each in paths):
        settings = _checked(_read_table(path), str(path))
        if "spill_dir" in settings:
            settings["spill_dir"] = path.absolute().parent / Path(settings["spill_dir"]).expanduser()
        if "prices" in settings:
            settings["prices"] = merged.get("prices", {}) | settings["prices"]
        merged |= settings
    return Config(**merged | _checked(overrides, "load_config"))


def _read_table(path: Path) -> Mapping[str, Any]:
    try:
        with path.open("rb") as file:
            table = tomllib.loads(decode(read_bytes(file, _MAX_FILE_BYTES)).text).get("compact", {})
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
