"""Sharing one set of limits among several texts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from budget.capping.blocks import texts_of, with_texts
from budget.capping.cutter import CapLimits, Capped, Cut, Cutter, Size, Within
from budget.capping.lines import lines_in
from budget.capping.outputs import Ends, Folder, to_bytes

_LEAST_SHARE = Size(tokens=80, bytes=320, lines=3)  # below it, a few whole texts tell more than all cut


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The highest level such that the sizes, each cut off at it, add up to at most `total`."""
    for taken, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - taken)):
            return share
        total -= size
    return max(sizes, default=0)


class Blocks:
    """The limits hold for the texts together, each of them starting on a new line."""

    def __init__(self, blocks: Sequence[Any], spill_dir: Folder) -> None:
        self._blocks = blocks
        self._given = texts_of(blocks)
        self._texts = [to_bytes(text).decode() for text in self._given]
        self._whole = Ends(_joined(self._texts), None, spill_dir)

    def cut(self, cutter: Cutter, limits: CapLimits) -> Capped:
        cut = cutter.cut(self._whole, limits)
        capped, texts = cut.capped, self._texts
        if capped.truncated and (shares := self._each_cut(cutter, limits)):
            text, texts = _joined(shares), shares
            capped = replace(capped, text=text, tokens=cutter.counter.count(text))
        elif capped.truncated:
            texts = self._without_middle(cut)
        changed = tuple(None if new == old else new for new, old in zip(texts, self._given, strict=True))
        return replace(capped, blocks=with_texts(self._blocks, changed), _texts=changed)

    def _each_cut(self, cutter: Cutter, limits: CapLimits) -> list[str] | None:
        """The longest texts cut to one size, so that a caption or a short finding stays whole."""
        if all(isinstance(block, str) for block in self._blocks) and self._are_lines():
            return None
        sources = [Ends(text, None, None) for text in self._texts]
        sizes = [cutter.size_within(source, limits) for source in sources]
        starts = accumulate(map(lines_in, self._texts[:-1]), initial=0)
        places = [Within(self._whole, lines_before) for lines_before in starts]
        room = limit = Size.of(limits)
        while True:
            shares = Size(*map(_share, zip(*sizes, strict=True), room))
            if not shares.holds(_LEAST_SHARE):
                return None
            texts = [
                cutter.cut(source, CapLimits(*shares), place).capped.text
                for source, place in zip(sources, places, strict=True)
            ]
            if limit.holds(size := cutter.size(_joined(texts))):
                return texts
            room = room.less(size.less(limit))  # counts do not add across a join

    def _are_lines(self) -> bool:
        """As `readlines` gives them, which are one text."""
        return all(text.endswith("\n") for text in self._texts[:-1])

    def _without_middle(self, cut: Cut) -> list[str]:
        """The texts of a cut through all of them as one. The notice joins the text in which it falls."""
        whole = len(_joined(self._texts))
        head_end, tail_start = len(cut.head), whole - len(cut.tail)
        notice = cut.capped.text[head_end : len(cut.capped.text) - len(cut.tail)]
        texts, start = [], 0
        for text in self._texts:
            head, tail = text[: max(head_end - start, 0)], text[max(tail_start - start, 0) :]
            start += len(text) + (not text.endswith("\n"))
            is_cut_here = notice and start > head_end
            texts.append(head + notice + tail if is_cut_here else head + tail)
            notice = "" if is_cut_here else notice
        return texts


def _share(sizes: Sequence[int], room: int) -> int:
    return room if sum(sizes) <= room else fair_share(sizes, room)


def whole_text(output: str | Sequence[Any]) -> str:
    """All of an output's texts as one, whose lines the notices count."""
    return to_bytes(_joined(texts_of(output))).decode()


def _joined(texts: Sequence[str]) -> str:
    return "".join([*(text if text.endswith("\n") else text + "\n" for text in texts[:-1]), *texts[-1:]])
