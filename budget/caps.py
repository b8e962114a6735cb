"""Bounding a tool's output in tokens, bytes and lines at once."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Literal, NamedTuple

from budget import counters
from budget._outputs import Ends, Folder, Output
from budget.counting import Counter, fit_head, fit_tail
from budget.errors import ConfigError

Keep = Literal["both", "head", "tail"]

_UNLIMITED = sys.maxsize
_STREAM_BYTES_PER_TOKEN = 256  # twice the longest token of any vocabulary that the engine is tested on
_STREAM_MOST_BYTES = 16 << 20  # from each end of a stream that only `max_lines` bounds
_LINE_END_REACH = 0.1  # the share of a piece that may be given up to cut it at a line end
_MARKER_PATH = re.compile(r"\[\.\.\. [\d,]+ bytes omitted; full output: ([^\n]{1,4096}?) \.\.\.\]")


@dataclass(frozen=True)
class Capped:
    text: str
    truncated: bool
    tokens: int
    original_bytes: int
    path: Path | None  # where the whole output was saved


class Room(NamedTuple):
    tokens: int | None
    bytes: int | None
    lines: int | None


def cap(
    output: Output,
    *,
    max_tokens: int | None = None,
    max_bytes: int | None = None,
    max_lines: int | None = None,
    counter: object = "estimate",
    keep: Keep = "both",
    spill_dir: Folder = None,
) -> Capped:
    """Cut `output` so that every limit holds, the marker that says what is gone included.

    With `spill_dir`, an output that is cut is saved there whole, and the marker names the file.
    """
    room = Room(
        _limit("max_tokens", max_tokens), _limit("max_bytes", max_bytes), _limit("max_lines", max_lines)
    )
    if keep not in ("both", "head", "tail"):
        raise ConfigError(f'keep must be "both", "head" or "tail", not {keep!r}')
    cutter = _Cutter(counters.counter(counter), keep)
    return cutter.cut(Ends(output, _stream_reach(room), spill_dir), room)


def _limit(name: str, value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise ConfigError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(value)


def cap_each(
    outputs: Iterable[Output], room: Room, counter: Counter, spill_dir: Folder, together: int | None = None
) -> list[Capped]:
    """Cap each output, and then the largest again until all take at most `together` tokens."""
    cutter = _Cutter(counter, "both")
    sources = [Ends(output, _stream_reach(room), spill_dir) for output in outputs]
    capped = [cutter.cut(source, room) for source in sources]
    if together is None:
        return capped
    level = fair_share([each.tokens for each in capped], together)
    return [
        each if each.tokens <= level else cutter.cut(source, room._replace(tokens=level))
        for source, each in zip(sources, capped, strict=True)
    ]


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The highest level such that the sizes, each cut off at it, add up to at most `total`."""
    for taken, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - taken)):
            return share
        total -= size
    return max(sizes, default=0)


def spill_path_in(text: str) -> str | None:
    """The file that the marker in a capped text names."""
    found = _MARKER_PATH.search(text)
    return found[1] if found else None


def _stream_reach(room: Room) -> int | None:
    """How much of each end of a stream could end up in the result."""
    bounds = [room.bytes, None if room.tokens is None else room.tokens * _STREAM_BYTES_PER_TOKEN]
    known = [bound + 1024 for bound in bounds if bound is not None]
    return min(known, default=None if room.lines is None else _STREAM_MOST_BYTES)


class _Size(NamedTuple):
    tokens: int
    bytes: int
    lines: int

    def less(self, other: _Size) -> _Size:
        return _Size(*(max(mine - theirs, 0) for mine, theirs in zip(self, other, strict=True)))

    def half(self) -> _Size:
        return _Size(*((amount + 1) // 2 for amount in self))

    def holds(self, other: _Size) -> bool:
        return all(mine >= theirs for mine, theirs in zip(self, other, strict=True))


@dataclass(frozen=True)
class _Cutter:
    counter: Counter
    keep: Keep

    def cut(self, source: Ends, room: Room) -> Capped:
        limit = _Size(*(_UNLIMITED if amount is None else amount for amount in room))
        head, reach = self._enough_of(source, limit, "head")
        is_whole = source.is_whole and reach >= source.size
        if is_whole and limit.holds(size := self._size(head)):
            return Capped(head, False, size.tokens, source.size, None)
        tail = head if is_whole else "" if self.keep == "head" else self._enough_of(source, limit, "tail")[0]
        path = source.save()
        size_as_text = len(head.encode()) if is_whole else source.size
        text = self._shorten(head, tail, size_as_text, path, limit)
        return Capped(text, True, self.counter.count(text), source.size, path)

    def _size(self, text: str) -> _Size:
        return _Size(self.counter.count(text), len(text.encode()), len(text.splitlines()))

    def _enough_of(self, source: Ends, limit: _Size, end: Literal["head", "tail"]) -> tuple[str, int]:
        """One end of the output that is already past a limit, or else all of it; and how far that reaches."""
        read = source.head if end == "head" else source.tail
        reach = min(8 * limit.tokens, limit.bytes, 200 * limit.lines) + 64
        text = read(reach)
        while reach < source.size and limit.holds(self._size(text)):
            reach *= 4
            text = read(reach)
        return text, reach

    def _shorten(self, head: str, tail: str, whole_bytes: int, path: Path | None, limit: _Size) -> str:
        gap = "" if limit.lines == 1 else "\n"
        for marker in _markers(path):
            # Counts do not add across a join, so the result is measured, and the room cut by any excess.
            reserved = self._size(marker.replace("{}", f"{whole_bytes:,}", 1))
            if not limit.holds(reserved):
                continue
            room = limit.less(reserved._replace(lines=1 if gap and marker else 0))
            while True:
                start, end = self._pieces(head, tail, whole_bytes, room)
                omitted = max(whole_bytes - len(start.encode()) - len(end.encode()), 1)
                text = _join(start, marker.replace("{}", f"{omitted:,}", 1), end, gap)
                if limit.holds(size := self._size(text)):
                    return text
                if not start and not end:
                    break
                room = room.less(size.less(limit))
        return ""

    def _pieces(self, head: str, tail: str, whole_bytes: int, room: _Size) -> tuple[str, str]:
        start = "" if self.keep == "tail" else self._first(head, room.half() if self.keep == "both" else room)
        if self.keep == "head":
            return start, ""
        used = self._size(start)
        rest = room.less(used)
        end = self._last(tail, rest._replace(bytes=min(rest.bytes, max(whole_bytes - used.bytes - 1, 0))))
        if self.keep == "both":  # the start may take what the end could not use
            rest = room.less(used := self._size(end))
            start = self._first(
                head, rest._replace(bytes=min(rest.bytes, max(whole_bytes - used.bytes - 1, 0)))
            )
        return start, end

    def _first(self, text: str, room: _Size) -> str:
        data = "".join(text.splitlines(keepends=True)[: room.lines]).encode()[: room.bytes]
        data = data.decode(errors="ignore").encode()
        data = data[: fit_head(self.counter, data, min(room.tokens, 8 * len(data)))]
        line_end = data.rfind(b"\n") + 1
        return (data[:line_end] if len(data) - line_end <= _reach(data) and line_end else data).decode()

    def _last(self, text: str, room: _Size) -> str:
        lines = text.splitlines(keepends=True)
        whole = "".join(lines[max(len(lines) - room.lines, 0) :]).encode()
        data = whole[max(len(whole) - room.bytes, 0) :].decode(errors="ignore").encode()
        data = data[len(data) - fit_tail(self.counter, data, min(room.tokens, 8 * len(data))) :]
        starts_line = len(data) == len(whole) or whole.endswith(b"\n", 0, len(whole) - len(data))
        line_start = 0 if starts_line else data.find(b"\n", 0, len(data) - 1) + 1
        return (data[line_start:] if line_start <= _reach(data) else data).decode()


def _reach(piece: bytes) -> float:
    """How much a piece may give up to be cut at a line end: an ordinary line, unless that is most of it."""
    return max(_LINE_END_REACH * len(piece), min(120, len(piece) / 2))


def _markers(path: Path | None) -> list[str]:
    """From the most telling to the shortest; `{}` is the number of bytes omitted."""
    name = str(path).encode(errors="replace").decode()
    with_path = [f"[... {{}} bytes omitted; full output: {name} ...]"] if path else []
    return [*with_path, "[... {} bytes omitted ...]", "[...]", ""]


def _join(start: str, marker: str, end: str, gap: str) -> str:
    if not gap:
        start = "".join(start.splitlines())
    if not marker:
        return start + end
    return start + (gap if start and not start.endswith("\n") else "") + marker + (gap if end else "") + end
