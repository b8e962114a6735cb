"""Reads a SentencePiece model, if it is BPE with byte fallback and normalizes nothing but spaces."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

from budget.counting.readers import character_bpe
from budget.counting.readers.character_bpe import with_spaces
from budget.counting.vocabulary import Added, AddedToken, Prefix, Vocabulary

# The numbers of sentencepiece_model.proto's fields, and of its enums' values.
_PIECE, _TRAINER, _NORMALIZER = 1, 2, 3
_TEXT, _SCORE, _TYPE = 1, 2, 3
_MODEL_TYPE, _SPACE_AS_SUFFIX, _BYTE_FALLBACK = 3, 24, 35
_CHARACTER_MAP, _ADD_PREFIX, _REMOVE_EXTRA_SPACES, _ESCAPE_SPACES = 2, 3, 4, 5
_NORMAL, _UNKNOWN, _USER_DEFINED, _UNUSED, _BYTE = 1, 2, 4, 5, 6
_BPE = 2
# The wire types of protocol buffers.
_VARINT, _SIZED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


def is_sentencepiece(start: bytes) -> bool:
    """A model starts with a piece, which starts with its text."""
    return len(start) > 3 and start[0] == start[2] == _PIECE << 3 | _SIZED and 0 < start[3] < start[1]


def read_sentencepiece(content: bytes) -> Vocabulary:
    """Raises ValueError, IndexError, TypeError or struct.error for any other, or a damaged one."""
    fields = list(_fields(content))
    settings = dict(fields)
    if _TRAINER not in settings or _NORMALIZER not in settings:
        raise ValueError("it is cut short")
    trainer, normalizer = dict(_fields(settings[_TRAINER])), dict(_fields(settings[_NORMALIZER]))
    if trainer.get(_MODEL_TYPE) != _BPE or not trainer.get(_BYTE_FALLBACK) or trainer.get(_SPACE_AS_SUFFIX):
        raise ValueError("it is not BPE with byte fallback")
    changes_text = normalizer.get(_CHARACTER_MAP) or normalizer.get(_REMOVE_EXTRA_SPACES, True)
    if changes_text or not normalizer.get(_ESCAPE_SPACES, True):
        raise ValueError("it has a normalizer of its own")

    pieces = [dict(_fields(value)) for number, value in fields if number == _PIECE]
    _check_pieces(pieces)
    if any(piece.get(_TYPE) == _UNUSED for piece in pieces):
        raise ValueError("it has pieces that are merged and then taken apart")
    normal = [piece for piece in pieces if piece.get(_TYPE, _NORMAL) == _NORMAL]
    tokens = with_spaces(piece[_TEXT] for piece in normal)
    scores = [struct.unpack("<f", piece.get(_SCORE, bytes(4)))[0] for piece in normal]
    character_bpe.require_one_order(tokens, scores)
    added = with_spaces(piece[_TEXT] for piece in pieces if piece.get(_TYPE) == _USER_DEFINED)
    return character_bpe.with_added_tokens(
        character_bpe.from_scores(tokens, scores),
        [AddedToken(token, Added.AFTER_NORMALIZING) for token in added if token],
        Prefix.SEGMENTS if normalizer.get(_ADD_PREFIX, True) else Prefix.NONE,
    )


def _check_pieces(pieces: list[dict[int, Any]]) -> None:
    """sentencepiece refuses such a model, so no count of it would be exact."""
    texts = [piece.get(_TEXT, b"") for piece in pieces]
    if len(set(texts)) < len(texts):
        raise ValueError("a piece is repeated")
    if any(not text or b"\0" in text for text in texts):
        raise ValueError("a piece is empty, or holds a zero byte")
    if [piece.get(_TYPE) for piece in pieces].count(_UNKNOWN) != 1:
        raise ValueError("it must have one piece for what is unknown")
    of_bytes = {piece[_TEXT] for piece in pieces if piece.get(_TYPE) == _BYTE}
    if of_bytes != {b"<0x%02X>" % byte for byte in range(256)}:
        raise ValueError("its pieces for single bytes are broken")


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, and its value as an int or as bytes."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == _VARINT:
            value, at = _varint(message, at)
            yield key >> 3, value
            continue
        size, at = _varint(message, at) if key & 7 == _SIZED else (_FIXED_SIZES.get(key & 7, -1), at)
        if not 0 <= size <= len(message) - at:
            raise ValueError("it is cut short or damaged")
        yield key >> 3, message[at : at + size]
        at += size


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (message[at] & 0x7F) << shift
        at += 1
        if message[at - 1] < 0x80:
            return value, at
    raise ValueError("it is damaged")
