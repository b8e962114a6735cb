"""A request's totals as the prompt cache sees them: tools, then the system prompt, then the messages."""

from __future__ import annotations

from collections.abc import Iterator

from budget.accounting.counted import Mark
from budget.accounting.totals import MOST_MARKS, Row, RunningTotals
from budget.costs.cache_rules import SECTIONS
from budget.costs.prompt_cache import Place, SentPrompt


class CountedPrompt:
    def __init__(self, totals: RunningTotals) -> None:
        self._totals = totals
        last = totals.last
        self._before_messages = totals.total - last.system - last.conversation

    def as_sent(self, time: float) -> SentPrompt:
        setup, last = self._totals.setup, self._totals.last
        end = self._place(last, Mark(last.digest, "", 0, 0))
        marks = list(self._marks())
        if setup.last_block_lifetime is not None:
            marks.append(end._replace(lifetime=setup.last_block_lifetime))
        return SentPrompt(time, setup.settings, tuple(marks[-MOST_MARKS:]), end, setup.is_explicit_only)

    def begins_with(self, place: Place) -> bool:
        if place.section != "messages":
            return True  # the settings' digests tell
        row = self._totals.last.back_to(place.messages)
        is_same = place.digest == row.digest or any(place.digest == mark.digest for mark in row.message.marks)
        return is_same and not (place.has_current_turn_tokens and self._totals.last.last_user >= row.length)

    def shared_tokens(self, sections: int, *, with_reply: bool) -> int:
        last = self._totals.last
        shared = last.back_to(last.observed)
        for row in last.rows_from(last.observed) if with_reply else ():
            if row.message.role != "assistant":
                break
            shared = row
        # The prompt has lost these since.
        while shared.standing.lapsing.tokens and shared.length <= last.last_user:
            shared = shared.previous
        return self.tokens_before(sections, shared)

    def tokens_before(self, sections: int, row: Row) -> int:
        """Of the first sections, taking the messages only up to this row."""
        if sections < len(SECTIONS):
            return (0, self._totals.tools, self._before_messages)[sections]
        return self._before_messages + row.system + row.conversation

    def _marks(self) -> Iterator[Place]:
        totals = self._totals
        for section, mark in totals.setup.marks:
            tokens = totals.tools if section == "tools" else self._before_messages - mark.tokens_after
            yield Place(section, mark.digest, tokens, lifetime=mark.lifetime)
        yield from (
            self._place(row, mark) for row in totals.last.standing.marked for mark in row.message.marks
        )

    def _place(self, row: Row, mark: Mark) -> Place:
        has_lapsed = row.length <= self._totals.last.last_user
        lapsed = row.standing.lapsing.tokens * has_lapsed
        return Place(
            "messages",
            mark.digest,
            self._before_messages + row.system + row.conversation - lapsed - mark.tokens_after,
            row.length,
            row.blocks - mark.blocks_after,
            mark.lifetime or self._totals.setup.default_lifetime,
            row.standing.lapsing.tokens > 0 and not has_lapsed,
        )
