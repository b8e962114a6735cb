"""Turning a file's bytes into text. Settings, logs, commands and attachments all do it here."""

from __future__ import annotations

from json import detect_encoding  # by a byte-order mark, or by where the zero bytes stand
from typing import IO, NamedTuple

__all__ = ["Decoded", "decode", "detect_encoding", "is_binary", "read_bytes"]

_WESTERN = "cp1252"
_MOST_MESS = 0.5  # by charset-normalizer's measure, which finds much in ordinary French


class Decoded(NamedTuple):
    text: str
    is_guess: bool  # it is no Unicode, and looks like Windows-1252


def decode(data: bytes) -> Decoded:
    """Raises ValueError if it is no text. Valid Unicode is never left to a guess, which can misread it."""
    try:
        return Decoded(data.decode(detect_encoding(data)), is_guess=False)
    except UnicodeDecodeError as error:
        if error.encoding == "utf-8" and _looks_western(data):
            return Decoded(data.decode(_WESTERN), is_guess=True)
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"not text in {error.encoding.upper()} at line {line:,}; if it is text, save it as UTF-8"
        ) from None


def _looks_western(data: bytes) -> bool:
    from charset_normalizer import from_bytes

    doubtful = b"\n".join(line for line in data.splitlines() if not line.isascii())
    return bool(from_bytes(doubtful, threshold=_MOST_MESS, cp_isolation=[_WESTERN], enable_fallback=False))


def is_binary(start: bytes) -> bool:
    """By git's test, which is a zero character."""
    return "\0" in start.decode(detect_encoding(start), "ignore")


def read_bytes(file: IO[bytes], max_bytes: int) -> bytes:
    data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise ValueError(f"larger than the limit of {max_bytes >> 20:,} MiB")
    return data
