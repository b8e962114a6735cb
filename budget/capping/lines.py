"""The lines of an output of any size: how many there are, and which of them report an error.

Lines end at "\\n", as `grep -n` and editors count them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_MOST_ERRORS = 256
_LINE_BYTES = 400  # of each line, that are looked at and kept
_SLICE_BYTES = 1 << 17

# A search for these finds the few lines that are worth trying the pattern on.
_HINTS = (b"err", b"fail", b"fatal", b"critical", b"panic", b"exception", b"traceback", b"fault", b"not ok")
_REPORTS_ERROR = re.compile(
    r"""
      \b(ERROR|ERR!|FAIL|FAILED|FAILURE|FATAL|CRITICAL|PANIC)(?![\w=(,.])   # loggers and test runners
    | (^|[:\]>)]\s)\s*(fatal\ )?([Ee]rror|[Ff]atal|panic)(\[\w+\]|\ [A-Z]+\d+)?:\ \S   # compilers and git
    | ^(E\s+|Caused\ by:\ |Uncaught\ |\s*)[\w.]*(Error|Exception)(:\ \S|$)   # what a traceback ends in
    | ^Traceback\ \( | ^Exception\ in\ thread | \bpanicked\ at\b | Segmentation\ fault | ^\s*not\ ok\b
    | \[error\] | \blevel"?[=:]\ ?"?(error|fatal)\b | ^\s*\d+:\d+\s+error\s   # structured logs and linters
    """,
    re.VERBOSE,
)
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_NUMBERS = re.compile(r"\d+")


class ErrorLine(NamedTuple):
    number: int  # from 1
    text: str


class LineIndex:
    """Is fed an output once, in chunks of any size, and takes constant memory."""

    def __init__(self) -> None:
        self._ended = 0
        self._unended = b""  # the start of the last line
        # An error that is repeated with other numbers in it must not crowd the others out.
        self._first_of_kind: dict[str, ErrorLine] = {}
        self._repeats: list[ErrorLine] = []

    @property
    def count(self) -> int:
        return self._ended + bool(self._unended)

    @property
    def errors(self) -> list[ErrorLine]:
        """The first of each kind, and then repeats."""
        return [*self._first_of_kind.values(), *self._repeats]

    def feed(self, data: bytes | bytearray) -> None:
        for start in range(0, len(data), _SLICE_BYTES):
            block = self._unended + data[start : start + _SLICE_BYTES]
            end = block.rfind(b"\n") + 1
            if end and len(self._first_of_kind) < _MOST_ERRORS:
                self._note_errors(block[:end])
            self._ended += block.count(b"\n")
            self._unended = block[end : end + _LINE_BYTES]

    def _note_errors(self, block: bytes) -> None:
        number = self._ended + 1
        counted_to = 0
        for start in sorted(set(_starts_of_hinted_lines(block))):
            number += block.count(b"\n", counted_to, start)
            counted_to = start
            line = block[start : start + _LINE_BYTES].partition(b"\n")[0]
            text = _COLOURS.sub("", line.decode(errors="ignore")).rstrip()
            if _REPORTS_ERROR.search(text):
                self._note(ErrorLine(number, " ".join(text.split())))

    def _note(self, error: ErrorLine) -> None:
        kind = _NUMBERS.sub("", error.text)
        if kind in self._first_of_kind:
            if len(self._repeats) < _MOST_ERRORS:
                self._repeats.append(error)
        elif len(self._first_of_kind) < _MOST_ERRORS:
            self._first_of_kind[kind] = error


def lines_in(text: str) -> int:
    return text.count("\n") + (bool(text) and not text.endswith("\n"))


def _starts_of_hinted_lines(block: bytes) -> Iterator[int]:
    lowered = block.lower()
    for hint in _HINTS:
        at = lowered.find(hint)
        while at >= 0:
            yield lowered.rfind(b"\n", 0, at) + 1
            at = lowered.find(hint, lowered.find(b"\n", at))
