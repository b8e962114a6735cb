"""Reads the constants in `rules/`.

A file is a list of `[[rules]]` tables, applied from the top, so that a later one overrides an earlier one.
A table holds for the models that meet all of its conditions:

    models   a regular expression, found in the canonical name
    since    this generation and every later one; a name without a generation counts as the latest
    api      a wire format

Each says in `source` where its figures come from. `generic.toml` explains the keys that all families share,
and lies under every other file.
"""

from __future__ import annotations

import re
import tomllib
from functools import cache, lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

from budget.billing import names

Rules: TypeAlias = SimpleNamespace


@lru_cache(maxsize=256)
def rules_for(family: str, name: str, api: str = "") -> Rules:
    """The constants of the model with this canonical name. They are shared, so leave them as they are."""
    merged: dict[str, Any] = {}
    for table in (*_tables("generic"), *_tables(family)):
        if _holds(table, name, api):
            merged |= table
    return SimpleNamespace(**merged)


@cache
def _tables(family: str) -> list[dict[str, Any]]:
    path = Path(__file__).with_name("rules") / f"{family}.toml"
    tables: list[dict[str, Any]] = tomllib.loads(path.read_text(encoding="utf-8"))["rules"]
    return tables


def _holds(table: dict[str, Any], name: str, api: str) -> bool:
    version = names.version(name)
    return (
        table.get("api", api) == api
        and (version is None or version >= tuple(table.get("since", ())))
        and re.search(table.get("models", ""), name) is not None
    )
