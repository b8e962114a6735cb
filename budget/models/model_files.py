"""Reads what an open model's files say about its prompts."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from budget.counting import model_file
from budget.errors import VocabularyError

_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_sequence_length", "seq_length")
_UNSET_LENGTH = 10**9  # transformers writes 1e30 for a tokenizer that states no length


class TemplateFiles(NamedTuple):
    source: str
    tool_source: str  # a few models have a second template for conversations with tools
    special_tokens: Mapping[str, str]
    server: str = ""  # the host that renders it, where that is known: each prepares a request in its own way
    adds_bos: bool = False  # the prompt starts with `bos_token`, even if the template does not write it


def read_window(source: str) -> int | None:
    config = _read_json(source, "config.json")
    config = inner if isinstance(inner := config.get("text_config"), dict) and inner else config
    sizes = [config.get(key) for key in _WINDOW_KEYS]
    sizes.append(_read_json(source, "tokenizer_config.json").get("model_max_length"))
    return next((size for size in sizes if isinstance(size, int) and 0 < size < _UNSET_LENGTH), None)


def read_template(source: str) -> TemplateFiles | None:
    config = _read_json(source, "tokenizer_config.json")
    if default := _read_text(source, "chat_template.jinja"):
        for_tools = _read_text(source, "additional_chat_templates/tool_use.jinja")
    else:
        written = config.get("chat_template") or _read_json(source, "chat_template.json").get("chat_template")
        entries = written if isinstance(written, list) else [{"name": "default", "template": written}]
        named = {_string(entry, "name"): _string(entry, "template") for entry in entries}
        default, for_tools = named.get("default", ""), named.get("tool_use", "")
    if not default:
        return None
    settings = config if "eos_token" in config else _read_json(source, "special_tokens_map.json") | config
    tokens = {key: _string(settings, key) or _string(settings[key], "content") for key in settings}
    special = {key: token for key, token in tokens.items() if key.endswith("_token") and token}
    return TemplateFiles(default, for_tools or default, special)


def _string(holder: Any, key: str) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, str) else ""


def _read_text(source: str, filename: str) -> str:
    path = model_file(source, filename)
    try:
        return path.read_text(encoding="utf-8-sig") if path else ""
    except (OSError, ValueError) as error:
        raise VocabularyError(f"cannot read {filename} of {source}: {error}") from error


def _read_json(source: str, filename: str) -> dict[str, Any]:
    try:
        value = json.loads(_read_text(source, filename) or "{}")
    except ValueError as error:
        raise VocabularyError(f"cannot read {filename} of {source}: {error}") from error
    if not isinstance(value, dict):
        raise VocabularyError(f"{filename} of {source} is not a JSON object")
    return value
