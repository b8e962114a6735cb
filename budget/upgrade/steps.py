"""A step of either of the first two releases, as version 2 data. Neither gave its steps a version."""

from __future__ import annotations

from typing import Any

from budget.conversation.parts import Data, Result, Text
from budget.counting import estimate
from budget.formats.markers import first_marker, with_marker
from budget.formats.mirror import mirror
from budget.upgrade.records import PLACEHOLDER, part_from, rows_in, tally_of

_SUMMARY_TO_COME = "[The summary goes here.]"
_BRIDGES = {"assistant": "[Noted.]", "user": "[Some messages here are in the summary.]"}


def upgraded_step(old: dict[str, Any]) -> dict[str, Any]:
    """What `Step.__setstate__` takes, from the old step's attributes."""
    if "_cut" in old:  # the first release
        cleared = _cleared_in(tally_of(old["snapshot"]))
        slot = old["_cut"] and _slot_of_cut(old["_cut"])
    else:
        cleared = old["cleared"]
        slot = old["_rewrite"] and _slot_of_rewrite(old["_rewrite"])
    return {
        "version": 2,
        "action": old["action"],
        "request": old["request"],
        "snapshot": old["snapshot"],
        "reason": old["reason"],
        "old_messages": old["old_messages"],
        "capped": old.get("capped", ()),
        "cleared": cleared,
        "edits": (),
        "summary_request": None,
        "slot": slot,
    }


def _cleared_in(tally: Any) -> tuple[int, ...]:
    messages = (part_from(row.entry.message) for row in rows_in(tally))
    return tuple(at for at, message in enumerate(messages) if any(map(_is_cleared, message.results)))


def _is_cleared(result: Result) -> bool:
    match result.content:
        case [Text(text)]:
            texts = [text]
        case [Data(dict() as fields)]:
            texts = [value for value in fields.values() if isinstance(value, str)]
        case _:
            return False
    return PLACEHOLDER.fullmatch("\n".join(texts)) is not None


def _slot_of_cut(cut: Any) -> dict[str, Any]:
    """The first release wrote no bridges, moved no cache marker and carried over none of the user's words."""
    summary = cut.wire.user_message(_SUMMARY_TO_COME)
    return {
        "api": cut.wire.api,
        "request": cut.settings | {cut.wire.key: [*cut.before, summary, *cut.after]},
        "at": len(cut.before),
        "words": [],
        "words_tokens": 0,
        "room": 0,
        "counter": estimate("generic"),
    }


def _slot_of_rewrite(rewrite: Any) -> dict[str, Any]:
    wire = rewrite.wire
    summary = wire.user_message(_SUMMARY_TO_COME)
    if marker := first_marker(mirror(rewrite.marked, wire.key)):
        summary = with_marker(summary, marker, wire.text_type)
    items = _with_bridges(rewrite, summary)
    return {
        "api": wire.api,
        "request": rewrite.settings | {wire.key: items},
        "at": next(at for at, item in enumerate(items) if item is summary),
        "words": rewrite.words,
        "words_tokens": rewrite.words_tokens,
        "room": rewrite.room,
        "counter": rewrite.counter,
    }


def _with_bridges(rewrite: Any, summary: object) -> list[Any]:
    """A bridge stands wherever the cut has brought two messages of one side together, or a response first."""
    placed = [
        *((each.item, each.origin, each.role) for each in rewrite.before),
        (summary, None, "user"),
        *((each.item, each.origin, each.role) for each in rewrite.after),
    ]
    items = []
    last_side = "assistant"
    is_after_gap = True
    next_origin = None
    for item, origin, role in placed:
        if origin is None or origin != next_origin:
            is_after_gap = True
        next_origin = None if origin is None else origin + 1
        if is_after_gap and role == last_side:
            other_side = "user" if role == "assistant" else "assistant"
            items.append(rewrite.wire.text_message(other_side, _BRIDGES[other_side]))
        if role not in ("system", "developer"):
            last_side = "assistant" if role == "assistant" else "user"
            is_after_gap = False
        items.append(item)
    return items
