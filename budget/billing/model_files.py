"""Reads what an open model's files say about its prompts."""

from __future__ import annotations

import json

from budget.counting import hub
from budget.errors import VocabularyError
from budget.formats.parts import Object

_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_sequence_length", "seq_length")
_UNSET_LENGTH = 10**9  # transformers writes 1e30 for a tokenizer that states no length


def read_window(source: str) -> int | None:
    config = _read_json(source, "config.json")
    config = config.get("text_config") or config
    sizes = [config.get(key) for key in _WINDOW_KEYS]
    sizes.append(_read_json(source, "tokenizer_config.json").get("model_max_length"))
    return next((size for size in sizes if isinstance(size, int) and 0 < size < _UNSET_LENGTH), None)


def _read_json(source: str, filename: str) -> Object:
    path = hub.model_file(source, filename)
    try:
        value = json.loads(path.read_bytes()) if path else {}
    except (OSError, ValueError) as error:
        raise VocabularyError(f"cannot read {filename} of {source}: {error}") from error
    if not isinstance(value, dict):
        raise VocabularyError(f"{filename} of {source} is not a JSON object")
    return value
