"""Ranking texts against a query, with SQLite's full-text search."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import closing

_MOST_TERMS = 64
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: a run of letters in them may hold several words.
_RUN_TOGETHER = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_LETTER_OF_A_RUN = re.compile(f"([{_RUN_TOGETHER}])")
_SEPARATORS = r"\s\x00-/:-@\[-^`{-\x7f"  # not \W, which would split a word at each of its marks
_TERM = re.compile(rf"([{_RUN_TOGETHER}]+)|[^{_SEPARATORS}{_RUN_TOGETHER}]+")
_CREATE = """
    CREATE VIRTUAL TABLE texts USING fts5(
        title, body, content='', tokenize="porter unicode61 categories 'L* N* M*'"
    )
"""
_INSERT = "INSERT INTO texts(rowid, title, body) VALUES (?, ?, ?)"
_SELECT = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY bm25(texts, 3, 1), rowid LIMIT ?"


def best_matches(query: str, texts: Iterable[tuple[str, str]], most: int) -> list[int]:
    """The indices of the texts that match any of its words, best first. A text is a title and a body."""
    import sqlite3

    terms = _terms_in(query)
    if not terms:
        return []
    # Quoted, so that nothing in a query is taken for an operator.
    expression = " OR ".join(f'"{term}"' for term in terms)
    rows = ((number, _spaced(title), _spaced(body)) for number, (title, body) in enumerate(texts))
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(_CREATE)
        database.executemany(_INSERT, rows)
        return [number for (number,) in database.execute(_SELECT, (expression, most))]


def _terms_in(query: str) -> Sequence[str]:
    """Its words, and each pair of neighbouring letters in a script without spaces."""
    terms = []
    for found in _TERM.finditer(_valid(query)):
        if run := found[1]:
            terms += [" ".join(run[at : at + 2]) for at in range(max(len(run) - 1, 1))]
        else:
            terms.append(found[0].lower())
    return list(dict.fromkeys(terms))[:_MOST_TERMS]


def _spaced(text: str) -> str:
    """So that each letter of a script without spaces is indexed as a word."""
    if text.isascii():
        return text
    return " ".join(_LETTER_OF_A_RUN.split(_valid(text)))


def _valid(text: str) -> str:
    """SQLite refuses half of a surrogate pair."""
    return text.encode(errors="replace").decode()
