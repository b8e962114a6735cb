"""Bounding a tool's output in tokens, bytes and lines at once."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral

from budget.capping.blocks import is_blocks
from budget.capping.cutter import CapLimits, Capped, Cutter, Keep
from budget.capping.outputs import Ends, Folder, Output
from budget.capping.sharing import Blocks, fair_share
from budget.errors import ConfigError
from budget.models import counters

__all__ = ["cap", "cap_each", "cut_to", "fair_share"]

_STREAM_BYTES_PER_TOKEN = 256  # twice the longest token of any vocabulary that the engine is tested on
_STREAM_MOST_BYTES = 16 << 20  # from each end of a stream that only `max_lines` bounds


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
    """Cut `output` so that every limit holds, the notice that says what is gone included.

    A list of strings or of content blocks comes back in `blocks`, with its texts cut and the rest in place.
    With `spill_dir`, an output that is cut is saved there whole, and the notice names the file.
    """
    limits = CapLimits(
        _limit("max_tokens", max_tokens), _limit("max_bytes", max_bytes), _limit("max_lines", max_lines)
    )
    if keep not in ("both", "head", "tail"):
        raise ConfigError(f'keep must be "both", "head" or "tail", not {keep!r}')
    cutter = Cutter(counters.counter(counter), keep)
    return _cut(_read(output, limits, spill_dir), cutter, limits)


def _limit(name: str, value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise ConfigError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(value)


def cap_each(
    outputs: Iterable[Output],
    limits: CapLimits,
    cutter: Cutter,
    spill_dir: Folder,
    together: int | None = None,
) -> list[Capped]:
    """Cap each output, and then the largest again until all take at most `together` tokens."""
    sources = [_read(output, limits, spill_dir) for output in outputs]
    capped = [_cut(source, cutter, limits) for source in sources]
    if together is None:
        return capped
    level = fair_share([each.tokens for each in capped], together)
    return [
        each if each.tokens <= level else _cut(source, cutter, limits._replace(tokens=level))
        for source, each in zip(sources, capped, strict=True)
    ]


def cut_to(output: Output, tokens: int, cutter: Cutter) -> Capped:
    return cap_each([output], CapLimits(tokens, None, None), cutter, None)[0]


def _read(output: Output, limits: CapLimits, spill_dir: Folder) -> Ends | Blocks:
    return Blocks(output, spill_dir) if is_blocks(output) else Ends(output, _stream_reach(limits), spill_dir)


def _cut(source: Ends | Blocks, cutter: Cutter, limits: CapLimits) -> Capped:
    return source.cut(cutter, limits) if isinstance(source, Blocks) else cutter.cut(source, limits).capped


def _stream_reach(limits: CapLimits) -> int | None:
    """How much of each end of a stream could end up in the result."""
    bounds = [limits.bytes, None if limits.tokens is None else limits.tokens * _STREAM_BYTES_PER_TOKEN]
    known = [bound + 1024 for bound in bounds if bound is not None]
    return min(known, default=None if limits.lines is None else _STREAM_MOST_BYTES)
