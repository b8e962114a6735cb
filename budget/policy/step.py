"""The guard's answer to one request."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from budget.accounting.snapshot import Snapshot, basis_of
from budget.conversation.parts import Message
from budget.errors import BudgetWarning, ConfigError
from budget.formats import format_named
from budget.formats.markers import blocks_in
from budget.upgrade.steps import upgraded_step

if TYPE_CHECKING:
    from budget.capping.cutter import Capped
    from budget.policy.compaction import Rewrite


@dataclass(frozen=True, eq=False)
class Step:
    """Either send `request`, or summarise `old_messages` and ask again with `with_summary(text)`."""

    action: Literal["send", "compact"]
    request: dict[str, Any] = field(repr=False)  # has a message list of its own
    snapshot: Snapshot
    reason: str
    old_messages: list[Any] = field(default_factory=list, repr=False)  # they fit this model
    _rewrite: Rewrite | None = field(default=None, repr=False)
    _messages: Sequence[Message] = field(default=(), repr=False)  # the request's, and perhaps later ones
    capped: tuple[Capped, ...] = field(default=(), repr=False)  # by `wrap` or an integration

    @cached_property
    def cleared(self) -> tuple[int, ...]:
        """The indices of the messages in which a result is cleared."""
        from budget.policy.placeholders import is_cleared

        messages = islice(self._messages, basis_of(self.snapshot).totals.length)
        return tuple(index for index, message in enumerate(messages) if any(map(is_cleared, message.results)))

    def with_summary(self, text: str) -> dict[str, Any]:
        """The next request: this one, with `text` in place of `old_messages` unless it is blank."""
        if self._rewrite is None:
            raise ConfigError(
                'with_summary belongs to a step whose action is "compact", and this one is "send"'
            )
        if not isinstance(text, str):
            raise ConfigError(f"a summary must be a string, not {type(text).__name__}")
        if not text.strip():
            warnings.warn("the summary is blank, so the history stays as it was", BudgetWarning, stacklevel=2)
            key = self._rewrite.wire.key
            return self.request | {key: list(self.request[key])}
        return self._rewrite.with_summary(text)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cleared": self.cleared, "_messages": ()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        from budget.policy.compaction import Placed, Rewrite

        if "version" not in pickled:
            pickled = upgraded_step(pickled)
        rewrite = None
        if slot := pickled["slot"]:
            wire = format_named(slot["api"])
            placed = [Placed(item, None, "system") for item in slot["request"][wire.key]]  # bridged already
            summary = placed[slot["at"]].item
            rewrite = Rewrite(
                wire=wire,
                settings=slot["request"],
                before=placed[: slot["at"]],
                after=placed[slot["at"] + 1 :],
                marked=summary if blocks_in(summary).markers else None,
                words=slot["words"],
                words_tokens=slot["words_tokens"],
                room=slot["room"],
                counter=slot["counter"],
            )
        names = ("action", "request", "snapshot", "reason", "old_messages", "capped", "cleared")
        vars(self).update({name: pickled[name] for name in names}, _rewrite=rewrite, _messages=())


def origins(step: Step) -> list[int | None]:
    """For each message that `with_summary` returns, its index in `step.request`; None for a new one."""
    assert step._rewrite
    return [each.origin for each in step._rewrite.placed({})]
