"""Files with a JSON record on each line, which their program may still be writing."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from budget import text_files
from budget.cli import inputs
from budget.cli.logs.log import Record
from budget.formats.json_bytes import parse_json

_MAX_LOG_BYTES = 1 << 30
_MAX_HEADER_BYTES = 1 << 22
_ZSTD_MARK = b"\x28\xb5\x2f\xfd"  # Codex may compress a log that has lain idle


def read_bytes(path: str) -> bytes:
    data = inputs.read_bytes(path, _MAX_LOG_BYTES)
    if not data.startswith(_ZSTD_MARK):
        return data
    try:
        with _unpacked(io.BytesIO(data)) as file:
            return text_files.read_bytes(file, _MAX_LOG_BYTES)
    except ValueError as error:
        raise inputs.InputError(f"{inputs.display_name(path)}: cannot be unpacked: {error}") from error


@contextmanager
def _unpacked(packed: IO[bytes]) -> Iterator[Any]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.open(packed) as file:
            yield file
    except (zstd.ZstdError, EOFError) as error:
        raise ValueError(error) from error


def lines_in(data: bytes) -> Iterable[bytes]:
    """In UTF-8, whatever their ends. A program may have stopped in the middle of a character."""
    encoding = text_files.detect_encoding(data)
    if encoding != "utf-8":
        data = data.decode(encoding, "replace").encode()
    return io.BytesIO(data if b"\n" in data else data.replace(b"\r", b"\n"))


def record_in(line: bytes) -> Record | None:
    try:
        record = parse_json(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def records_in(data: bytes, name: str, notes: list[str]) -> Iterator[Record]:
    """A line that is still being written is skipped in silence, and any other damaged one with a note."""
    damaged = []
    for number, line in enumerate(lines_in(data), 1):
        if (record := record_in(line)) is not None:
            yield record
        elif line.endswith(b"\n") and not line.isspace():
            damaged.append(number)
    if damaged:
        others = f" and {len(damaged) - 1:,} more" if damaged[1:] else ""
        notes.append(f"{name}: skipped line {damaged[0]:,}{others}, as not a whole JSON record")


def records_at(path: Path, notes: list[str]) -> Iterator[Record]:
    return records_in(read_bytes(str(path)), path.name, notes)


def first_record_at(path: Path) -> Record:
    """Empty if it cannot be read: that is no error in a file that may be another session's."""
    try:
        with path.open("rb") as file, _unpacked(file) if path.suffix == ".zst" else file as lines:
            return record_in(lines.readline(_MAX_HEADER_BYTES)) or {}
    except (OSError, ValueError):
        return {}
