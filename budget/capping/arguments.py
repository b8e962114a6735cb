"""Cutting the arguments of a finished call, so that they stay valid JSON of the same shape."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress

from budget.capping.caps import cut_to, fair_share
from budget.capping.cutter import Cutter
from budget.conversation.parts import Json, Object

_LEAST_TOKENS = 40  # of a text that is cut, so that a path or a short command stays whole, and a notice fits
_TRIES = 4


def cut_arguments(arguments: Json, tokens: int, cutter: Cutter) -> Json:
    """`arguments` are an object, its JSON, or a custom tool's free text. The same object if they fit."""
    if _size(arguments, cutter) <= tokens:
        return arguments
    value = value_of(arguments)
    if isinstance(value, str):
        return cut_to(value, tokens, cutter).text
    cut = _cut_value(value, tokens, cutter)
    return _written(cut) if isinstance(arguments, str) else cut


def value_of(arguments: Json) -> Json:
    """The object that the arguments spell, or else the arguments as they are."""
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(arguments), dict):
                return value
    return arguments


def texts_in(value: Json) -> list[str]:
    texts: list[str] = []
    _with_texts(value, texts.append)
    return texts


def lists_in(value: Json) -> dict[str, str]:
    """The arguments that are lists or objects, by name, each as the text that a cut would make of it."""
    fields = value.items() if isinstance(value, dict) else ()
    return {key: _written(item) for key, item in fields if isinstance(item, list | dict)}


def _cut_value(value: Json, tokens: int, cutter: Cutter) -> Json:
    """The longest texts are cut to one length. Escapes take tokens too, so the result is measured."""
    sizes = list(map(cutter.counter.count, texts_in(value)))
    room = sum(sizes) - (_size(value, cutter) - tokens)
    for _ in range(_TRIES):
        level = max(fair_share(sizes, max(room, 0)), _LEAST_TOKENS)
        cut = _with_texts_cut(value, level, cutter)
        excess = _size(cut, cutter) - tokens
        if excess <= 0 or level == _LEAST_TOKENS:
            break
        room -= excess
    if excess <= 0 or not isinstance(cut, dict):
        return cut
    return cut | _lists_cut(value, cut, tokens, cutter)


def _with_texts_cut(value: Json, tokens: int, cutter: Cutter) -> Json:
    return _with_texts(value, lambda text: cut_to(text, tokens, cutter).text)


def _lists_cut(whole: Object, cut: Object, tokens: int, cutter: Cutter) -> Object:
    """Many short values are too long only together, so each list or object among them becomes a text."""
    share = max(tokens // max(len(whole), 1) // 2, _LEAST_TOKENS)
    return {
        key: cut_to(text, share, cutter).text
        for key, text in lists_in(whole).items()
        if _size(cut[key], cutter) > share
    }


def _with_texts(value: Json, edit: Callable[[str], object]) -> Json:
    if isinstance(value, dict):
        return {key: _with_texts(item, edit) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, edit) for item in value]
    return edit(value) if isinstance(value, str) else value


def _size(value: Json, cutter: Cutter) -> int:
    return cutter.counter.count(value if isinstance(value, str) else _written(value))


def _written(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
