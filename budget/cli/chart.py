"""A chart of overhead and conversation over the turns of a run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich.text import Text

from budget.cli.screen import Screen

_HEIGHT = 16
_WIDEST_COLUMN = 3
_MARK_ORDER = " cC!"  # where turns share a column, the latest of these shows


class Column(NamedTuple):
    overhead: int
    conversation: int
    mark: str

    @property
    def total(self) -> int:
        return self.overhead + self.conversation


def show_chart(screen: Screen, turns: Sequence[Column], lines: Mapping[str, int]) -> None:
    top = max(1, *lines.values(), *(turn.total for turn in turns))
    labels = _place_lines(lines, top)
    margin = max(map(len, labels.values()))
    columns = _fit(turns, max(screen.width - margin - 1, 8))
    overhead, conversation = Text(screen.glyph("▒", "O"), "yellow"), Text(screen.glyph("█", "#"), "cyan")
    for row in range(_HEIGHT, 0, -1):
        level = (row - 0.5) * top / _HEIGHT
        empty = Text(screen.glyph("─", "-") if row in labels else " ", "dim")
        bare = conversation if row == 1 else empty  # even a small request shows
        cells = [
            overhead if each.overhead >= level else conversation if each.total >= level else bare
            for each in columns
        ]
        line = Text.assemble(f"{labels.get(row, ''):>{margin}} ", *cells)
        line.rstrip()
        screen.say(line)
    if marks := "".join(each.mark for each in columns).rstrip():
        screen.say(f"{'':{margin}} {marks}", "bold")
    screen.say(
        f"{'turn':>{margin}} 1{len(turns):>{max(len(columns) - 1, 1)},}" if len(turns) > 1 else "", "dim"
    )
    screen.say(Text.assemble(overhead, " overhead  ", conversation, " conversation"))


def _place_lines(lines: Mapping[str, int], top: int) -> dict[int, str]:
    """Each line's label by its row. Lines come highest first, and two that are close get a row each."""
    labels: dict[int, str] = {}
    for name, tokens in lines.items():
        row = max(
            min(round(_HEIGHT * tokens / top), min(labels, default=_HEIGHT + 1) - 1), len(lines) - len(labels)
        )
        labels[row] = f"{name} {tokens:,}"
    return labels


def _fit(turns: Sequence[Column], width: int) -> list[Column]:
    """A short run gets wider columns; in a long one, a column shows the largest of its turns."""
    if len(turns) <= width:
        spare = min(width // len(turns), _WIDEST_COLUMN) - 1
        return [column for turn in turns for column in (turn, *[turn._replace(mark=" ")] * spare)]
    groups = [turns[at * len(turns) // width : (at + 1) * len(turns) // width] for at in range(width)]
    return [
        max(group, key=lambda turn: turn.total)._replace(
            mark=max((turn.mark for turn in group), key=_MARK_ORDER.index)
        )
        for group in groups
    ]
