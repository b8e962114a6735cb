"""Clearing old tool results, and keeping them cleared.

The caller may go on with its own history or with the one that was sent. So each edit remembers the message
before and after, and is made again wherever either of them turns up.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from budget._tally import Tally
from budget.caps import spill_path_in
from budget.formats.base import Format
from budget.formats.mirror import mirror
from budget.formats.parts import Call, Data, Json, Message, Result, Text, ToolLoad
from budget.ledger import Ledger
from budget.policy.turns import Answer, answers, has_signed_thinking

_PLACEHOLDER = re.compile(r"\[cleared to save room: the [\d,]+-token result of [^\n]*\]")
_FRAME_TOKENS = 12  # about what a result costs beyond its text, which clearing does not save


@dataclass(slots=True)
class _Edit:
    forms: tuple[Message, ...]  # the message as the caller first had it, and as each clearing left it
    texts: Mapping[int, str]  # placeholders by result; none for a message that only loses its thinking
    seen: Json  # a mirror of what the caller passed last
    replacement: Any


@dataclass(slots=True)
class Clearing:
    edits: dict[int, _Edit] = field(default_factory=dict)  # by message index
    cleared_calls: set[str] = field(default_factory=set)
    spared: int = 0  # results that the latest pass left alone because they had been fetched again

    def reapply(self, wire: Format, items: list[Any], *, may_have_moved: bool) -> None:
        """Make the earlier edits in `items`, which is the guard's own list."""
        lost = []
        for index, edit in list(self.edits.items()):
            is_there = index < len(items) and (edit.seen == items[index] or _adopt(edit, wire, items, index))
            if not is_there:
                lost.append(self.edits.pop(index))
        if lost and may_have_moved:
            self._find_moved(lost, wire, items)
        for index, edit in self.edits.items():
            items[index] = edit.replacement

    def _find_moved(self, lost: list[_Edit], wire: Format, items: list[Any]) -> None:
        waiting: dict[Message, list[_Edit]] = {}
        for edit in lost:
            for form in edit.forms:
                waiting.setdefault(form, []).append(edit)
        for index in (index for index in range(len(items)) if index not in self.edits):
            if twins := waiting.get(_read(wire, items, index)):
                self.edits[index] = edit = twins[0]
                _adopt(edit, wire, items, index)
                for form in edit.forms:
                    waiting[form] = [other for other in waiting[form] if other is not edit]

    def repeated_call(self, tally: Tally) -> Call | None:
        """A call in the latest response that asks again for what was cleared."""
        has_seen_response = False
        for index in reversed(range(tally.length if self.cleared_calls else 0)):
            message = tally.rows[index].entry.message
            if has_seen_response and message.role != "assistant":
                break
            has_seen_response = message.role == "assistant"
            for call in message.calls:
                if _signature(call) in self.cleared_calls:
                    return call
        return None

    def plan(self, ledger: Ledger, tally: Tally, last_turn: int, excess: int) -> dict[int, dict[int, str]]:
        """Placeholders for the oldest results that together save `excess` tokens; empty if none do."""
        chosen: dict[int, dict[int, str]] = {}
        for answer in self._candidates(ledger, tally.messages(), last_turn):
            size = _size(ledger, tally, answer)
            text = _placeholder(answer, size)
            saving = size - _FRAME_TOKENS - round(tally.lessons.rate * ledger.counter.count(text))
            if saving > 0:
                chosen.setdefault(answer.index, {})[answer.nth] = text
                excess -= saving
            if excess <= 0:
                return chosen
        return {}

    def _candidates(self, ledger: Ledger, messages: Sequence[Message], last_turn: int) -> Iterator[Answer]:
        config, found = ledger.config, list(answers(messages))
        cleared: set[str] = set()
        self.spared = 0
        for answer in found[: max(len(found) - config.micro_keep_recent, 0)]:
            signature = _signature(answer.call) if answer.call else ""
            is_listed = config.compactable_tools is None or _tool_name(answer) in config.compactable_tools
            if is_cleared(answer.result):
                cleared.add(signature)
            elif signature and signature in cleared:
                self.spared += 1
            elif is_listed and answer.index < last_turn and _can_be_text(ledger, answer):
                yield answer

    def with_plan(
        self, ledger: Ledger, tally: Tally, items: list[Any], plan: Mapping[int, Mapping[int, str]]
    ) -> Clearing:
        """The clearing that follows from a plan, which this also carries out on `items`."""
        wire, messages, edits = ledger._reading.format, tally.messages(), dict(self.edits)
        changes = dict(plan)
        if ledger._model.binds_thinking:  # a thinking block is valid only after the very prefix it followed
            changes |= {at: {} for at in range(min(plan), len(items)) if has_signed_thinking(messages[at])}
        for index, texts in changes.items():
            earlier = edits.get(index) or _Edit((messages[index],), {}, mirror(items[index], ""), None)
            items[index] = _edited(wire, items[index], texts)
            forms = (*earlier.forms, _read(wire, items, index))
            edits[index] = _Edit(forms, {**earlier.texts, **texts}, earlier.seen, items[index])
        calls = {
            _signature(answer.call)
            for answer in answers(messages)
            if answer.call and (is_cleared(answer.result) or answer.nth in plan.get(answer.index, ()))
        }
        return Clearing(dict(sorted(edits.items())), calls, self.spared)


def is_cleared(result: Result) -> bool:
    return len(result.content) == 1 and _PLACEHOLDER.fullmatch(_text_of(result)) is not None


def _read(wire: Format, items: list[Any], index: int) -> Message:
    place = f"{wire.key}[{index}]"
    return wire.read_message(mirror(items[index], place), place)


def _edited(wire: Format, item: Any, texts: Mapping[int, str]) -> Any:
    return wire.with_results(item, texts) if texts else wire.without_thinking(item)


def _adopt(edit: _Edit, wire: Format, items: list[Any], index: int) -> bool:
    """Base the edit on this item, if it is one of the edit's forms written in some other way."""
    if _read(wire, items, index) not in edit.forms:
        return False
    edit.seen, edit.replacement = mirror(items[index], ""), _edited(wire, items[index], edit.texts)
    return True


def _can_be_text(ledger: Ledger, answer: Answer) -> bool:
    """Not a result that loads tools, nor the screenshot that a computer call must be answered with."""
    is_screenshot = ledger._reading.format.api == "openai-responses" and _tool_name(answer) == "computer"
    return not is_screenshot and not any(isinstance(part, ToolLoad) for part in answer.result.content)


def _size(ledger: Ledger, tally: Tally, answer: Answer) -> int:
    entry = tally.rows[answer.index].entry
    if len(entry.message.parts) == 1:
        return tally.price_of(answer.index)
    return round(tally.lessons.rate * entry.counted_by.content(Message("tool", (answer.result,))).tokens)


def _tool_name(answer: Answer) -> str:
    return answer.call.name if answer.call else answer.result.name


def _placeholder(answer: Answer, size: int) -> str:
    path = spill_path_in(_text_of(answer.result))
    name = " ".join(_tool_name(answer).split()) or "a tool"
    return f"[cleared to save room: the {size:,}-token result of {name}{f'; full output: {path}' if path else ''}]"


def _text_of(result: Result) -> str:
    texts = [part.text for part in result.content if isinstance(part, Text)]
    for value in (part.value for part in result.content if isinstance(part, Data)):
        texts += [
            inner for inner in (value.values() if isinstance(value, dict) else ()) if isinstance(inner, str)
        ]
    return "\n".join(texts)


def _signature(call: Call) -> str:
    """Equal for two calls that ask for the same thing, however their arguments are spaced or ordered."""
    try:
        arguments = json.loads(call.arguments) if isinstance(call.arguments, str) else call.arguments
    except (ValueError, RecursionError):
        arguments = call.arguments
    return json.dumps([call.name, arguments], sort_keys=True)
