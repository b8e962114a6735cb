"""Cutting the arguments of a finished call, so that they stay valid JSON of the same shape."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress

from budget.capping.caps import cap, fair_share
from budget.conversation.parts import Json
from budget.counting import Counter

_LEAST_TOKENS = 24  # of a text that is cut, so that a path or a short command stays whole
_TRIES = 4


def cut_arguments(arguments: Json, tokens: int, counter: Counter) -> Json:
    """`arguments` are an object, its JSON, or a custom tool's free text. The same object if they fit."""
    if _size(arguments, counter) <= tokens:
        return arguments
    if not isinstance(arguments, str):
        return _cut_value(arguments, tokens, counter)
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(arguments), dict):
            return _written(_cut_value(value, tokens, counter))
    return cap(arguments, max_tokens=tokens, counter=counter).text


def _cut_value(value: Json, tokens: int, counter: Counter) -> Json:
    """The longest texts are cut to one length. Escapes take tokens too, so the result is measured."""
    texts: list[str] = []
    _with_texts(value, texts.append)
    sizes = [counter.count(text) for text in texts]
    room = sum(sizes) - (_size(value, counter) - tokens)
    for _ in range(_TRIES):
        level = max(fair_share(sizes, max(room, 0)), _LEAST_TOKENS)
        cut = _with_texts_cut(value, level, counter)
        excess = _size(cut, counter) - tokens
        if excess <= 0:
            return cut
        room -= excess
    return _with_lists_cut(cut, tokens, counter)


def _with_texts_cut(value: Json, tokens: int, counter: Counter) -> Json:
    return _with_texts(value, lambda text: cap(text, max_tokens=tokens, counter=counter).text)


def _with_lists_cut(value: Json, tokens: int, counter: Counter) -> Json:
    """Many short values are too long only together, so each list or object among them becomes a text."""
    if not isinstance(value, dict) or not value:
        return value
    share = max(tokens // len(value) // 2, _LEAST_TOKENS)
    cut = dict(value)
    for key, item in value.items():
        if isinstance(item, list | dict) and _size(item, counter) > share:
            cut[key] = cap(_written(item), max_tokens=share, counter=counter).text
    return cut


def _with_texts(value: Json, edit: Callable[[str], object]) -> Json:
    if isinstance(value, dict):
        return {key: _with_texts(item, edit) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, edit) for item in value]
    return edit(value) if isinstance(value, str) else value


def _size(value: Json, counter: Counter) -> int:
    return counter.count(value if isinstance(value, str) else _written(value))


def _written(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
