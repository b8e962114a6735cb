"""The extension module, csrc/python/engine.c. A bad table or vocabulary raises ValueError."""

from collections.abc import Callable
from typing import final

from _typeshed import ReadableBuffer

TABLE_VERSION: int
FEATURE_COUNT: int

def compile(packed_vocabulary: bytes, /) -> bytes: ...
def kernel_name(index: int, /) -> str | None:
    """The kernels that this processor can run, best first, and then None."""

def cut(measure: Callable[[bytes], int], text: ReadableBuffer, max_tokens: int, side: int, /) -> int: ...
def read_strings(data: ReadableBuffer, start: int, count: int, into: list[bytes] = ..., /) -> int:
    """Reads strings that each start with their size in eight bytes, and returns where they end."""

@final
class Counter:
    def __new__(
        cls,
        data: ReadableBuffer,
        is_table: bool,  # or else it is an estimate's weights
        kernel: str,
        as_text: Callable[[object], str],
        is_ascii: Callable[[], bool],  # any str's `isascii`
        /,
    ) -> Counter: ...
    def count(self, text: str | bytes, /) -> int: ...
    def count_share(self, texts: enumerate[str | bytes], counts: object, /) -> int:
        """Counts the next few texts into their places in an int64 array. Returns how many."""

    def fit(self, text: ReadableBuffer, max_tokens: int, side: int, /) -> int: ...
    def metadata(self) -> bytes: ...
    def split(self, text: bytes, /) -> bytes:
        """Where each piece ends, as an array of size_t."""

    def features(self, piece: bytes, /) -> bytes:
        """What an estimate sees in a piece, as an array of uint16."""

def hinted_lines(
    text: ReadableBuffer, hints: tuple[bytes, ...], longest: int, lines: list[tuple[int, bytes]], /
) -> int:
    """Appends the number and the start of each ended line with a hint. Returns how many lines end."""
