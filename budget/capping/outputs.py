"""A tool's output, of any size: its two ends in memory, and the whole of it in a spill file."""

from __future__ import annotations

import codecs
import contextlib
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

from budget.capping.lines import LineIndex
from budget.errors import BudgetWarning, ConfigError
from budget.text_files import detect_encoding

Chunk: TypeAlias = str | bytes | bytearray | memoryview
Output: TypeAlias = Chunk | IO[bytes] | Iterable[Chunk] | Sequence[Any]
Folder: TypeAlias = str | os.PathLike[str] | None

_READ_BYTES = 1 << 20
_MARK_BYTES = 4
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Spill:
    """A file that only its owner can read. If it cannot be written in full, it is removed, with a warning."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self.path: Path | None = None

    def write(self, data: bytes | bytearray) -> None:
        if self._folder is None:
            return
        with self._giving_up():
            if self._file is None:
                folder = Path(self._folder).expanduser().absolute()
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                descriptor, name = tempfile.mkstemp(".txt", "output-", folder)
                self._file, self.path = os.fdopen(descriptor, "wb"), Path(name)
            self._file.write(data)

    def close(self) -> None:
        with self._giving_up():
            if self._file:
                self._file.close()
        self._folder = None

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            if self._file:
                self._file.close()
        with contextlib.suppress(OSError):
            if self.path:
                self.path.unlink()
        self._folder = self._file = self.path = None

    @contextlib.contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"the full output was not saved in {self._folder}: {error.strerror or error}"
            self.discard()
            warnings.warn(message, BudgetWarning, stacklevel=2)


class Ends:
    """Reads an output once. A stream much longer than `keep_bytes` loses its middle to the spill file."""

    def __init__(self, output: Output, keep_bytes: int | None, spill_dir: Folder) -> None:
        self._spill = Spill(spill_dir)
        self._reach: int | None = None  # how much of each end was kept, once the middle is gone
        self._lines = LineIndex()
        if isinstance(output, Chunk):
            self.data = b"".join(_in_utf8([output]))
            self.size = len(self.data)
            return
        try:
            self._read_stream(_chunks(output), keep_bytes)
        except BaseException:
            self._spill.discard()
            raise

    def _read_stream(self, chunks: Iterable[Chunk], keep_bytes: int | None) -> None:
        held, self.size = bytearray(), 0
        for chunk in _in_utf8(chunks):
            held += chunk
            self.size += len(chunk)
            if not self.is_whole:
                self._pass_on(chunk)
            if keep_bytes is not None and len(held) > 3 * keep_bytes:
                if self.is_whole:
                    self._pass_on(held)
                self._reach = keep_bytes
                del held[keep_bytes:-keep_bytes]
        self.data = bytes(held)
        if not self.is_whole:
            self._spill.close()

    def _pass_on(self, data: bytes | bytearray) -> None:
        self._spill.write(data)
        self._lines.feed(data)

    @property
    def is_whole(self) -> bool:
        return self._reach is None

    @property
    def lines(self) -> LineIndex:
        """Made now, unless reading has done so."""
        if not self._lines.count:
            self._lines.feed(self.data)
        return self._lines

    def head(self, size: int) -> str:
        """The first `size` bytes or all that were kept, less a character that they would split."""
        size = min(size, self._reach or size)
        return codecs.getincrementaldecoder("utf-8")("replace").decode(
            self.data[:size], final=size >= self.size
        )

    def tail(self, size: int) -> str:
        size = min(size, self._reach or size)
        if size >= self.size:
            return self.head(size)
        end = self.data[len(self.data) - size :]
        return (end[:3].lstrip(_CONTINUATION_BYTES) + end[3:]).decode(errors="replace")

    def save(self) -> Path | None:
        """The spill file, written now unless reading has done so."""
        self._spill.write(self.data)
        self._spill.close()
        return self._spill.path


def _chunks(output: object) -> Iterable[Chunk]:
    if hasattr(output, "read"):
        return iter(lambda: output.read(_READ_BYTES) or b"", b"")
    if isinstance(output, Iterable) and not isinstance(output, Mapping):
        return output
    raise _not_text(output)


def _in_utf8(chunks: Iterable[Chunk]) -> Iterator[bytes]:
    """Bytes are taken for UTF-8, unless they open with the mark of UTF-16, as PowerShell writes them."""
    rest = map(to_bytes, chunks)
    start = b""
    while len(start) < _MARK_BYTES and (chunk := next(rest, None)) is not None:
        start += chunk
    whole = chain([start], rest)
    if detect_encoding(start) == "utf-16":
        return map(str.encode, codecs.iterdecode(whole, "utf-16", "replace"))
    return whole


def to_bytes(chunk: object) -> bytes:
    if isinstance(chunk, bytes | bytearray | memoryview):
        return bytes(chunk)
    if not isinstance(chunk, str):
        raise _not_text(chunk)
    try:
        return chunk.encode()
    except UnicodeEncodeError:  # half of a surrogate pair, which providers refuse
        return chunk.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def _not_text(value: object) -> ConfigError:
    return ConfigError(
        "an output is text, bytes, a binary file, chunks of them or a list of blocks, "
        f"not {type(value).__name__}: serialise it first, with json.dumps for instance"
    )
