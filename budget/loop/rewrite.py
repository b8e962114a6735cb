"""The changes that are made to a caller's history for each request: its summary and its caps.

The guard makes its own, such as clearings, from its state.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from budget.accounting.ledger import Ledger
from budget.capping.blocks import texts_of, with_texts
from budget.capping.cutter import Capped, cut_texts
from budget.conversation.digests import digest_of
from budget.conversation.parts import Json, Object
from budget.conversation.turns import has_signed_thinking
from budget.formats import format_named
from budget.formats.base import Format
from budget.formats.markers import blocks_in, count_markers, without_markers
from budget.formats.reading import read_item
from budget.loop.history import History
from budget.loop.model_call import ModelCall, Outgoing
from budget.loop.records import Records
from budget.policy.transcript import text_of

_MOST_MARKERS = 4  # that Anthropic and Bedrock take in one request


class Summary(TypedDict):
    """As it is stored, under the prefix that it replaces."""

    prefix: str
    api: str
    # What stands in the prefix's place: new items, and the prefixes that end in a message which stays.
    entries: list[Object | str]


class Cap(TypedDict):
    """As it is stored, under the prefix that ends in its result."""

    window: int
    texts: list[str | None]  # for each text of the result, or None where that stays whole


class _Place(NamedTuple):
    at: int  # the index of the item
    nth: int  # among its results


class Rewrite:
    """Follows one conversation's history as it grows."""

    def __init__(self, history: History, records: Records) -> None:
        self.history = history
        self.summary: Summary | None = None
        self.thinking_dropped = ""  # the prefix whose signed thinking was made invalid by a summary
        self._records = records
        self._summarised = 0  # the length of the summary's prefix
        self._opening: list[Object | int] = []  # in its place: new items, and the indices of those that stay
        self._without_thinking: set[int] = set()
        self._caps: dict[int, dict[int, Cap]] = {}
        self._capped_length = self._window = 0
        self._edited: dict[int, tuple[Json, Any]] = {}  # by index: the mirror of an item, and its edited copy

    @property
    def summarised(self) -> int:
        return self._summarised

    @property
    def cap_names(self) -> list[str]:
        return [self._name(_Place(index, nth)) for index, caps in self._caps.items() for nth in caps]

    def follow(self, history: History) -> None:
        """Go on to a later request, and forget what was made for messages that it lacks."""
        is_same_format = history.reading.format.api == self.history.reading.format.api
        same = history.shared_length(self.history) if is_same_format else 0
        self.history = history
        if same < self._capped_length:
            self._capped_length = same
            self._caps = {index: caps for index, caps in self._caps.items() if index < same}
            self._edited = {index: each for index, each in self._edited.items() if index < same}
        if same < self._summarised or same <= max(self._without_thinking, default=-1):
            self.use(self.summary, self.thinking_dropped)

    def use(self, summary: Summary | None, thinking_dropped: str) -> None:
        history = self.history
        length = history.length_of(summary["prefix"]) if summary else None
        self.summary, self._summarised = (summary, length) if length else (None, 0)
        self._opening = list(self._resolved(self.summary)) if self.summary else []
        until = history.length_of(thinking_dropped) or (history.answered if thinking_dropped else 0)
        self.thinking_dropped = history.prefixes[until] if until else ""
        signed = (index for index in range(until) if has_signed_thinking(history.messages[index]))
        self._without_thinking, self._edited = set(signed), {}
        staying = {entry for entry in self._opening if isinstance(entry, int)}
        self._caps = {at: caps for at, caps in self._caps.items() if at >= self._summarised or at in staying}

    def summary_from(self, compacted: Outgoing, sent: Outgoing) -> Summary:
        """`compacted` is `sent` with a new summary, and its origins are indices in `sent`."""
        wire, prefixes = self.history.reading.format, self.history.prefixes
        origins = [None if origin is None else sent.origins[origin] for origin in compacted.origins]
        gone = set(sent.origins).difference(origins)
        last_new = max(at for at, origin in enumerate(origins) if origin is None)
        replaced = [index + 1 for index in [*gone, *origins[:last_new]] if index is not None]
        length = max(self._summarised, *replaced, 0)
        entries: list[Object | str] = []
        for item, origin in zip(compacted.request[wire.key], origins, strict=True):
            if origin is None:
                entries.append(item)
            elif origin < length and prefixes[origin + 1] not in entries:
                entries.append(prefixes[origin + 1])
        return Summary(prefix=prefixes[length], api=wire.api, entries=entries)

    def cap(self, call: ModelCall, ledger: Ledger, window: int) -> list[Capped]:
        """Cap each result when it is first seen, and again for a smaller window. Returns the new cuts."""
        start = self._capped_length if window >= self._window else 0
        groups = list(self._parallel_results(start))
        places = [place for group in groups for place in group]
        stored = dict(zip(places, self._records.get("cap", list(map(self._name, places))), strict=True))
        made: list[Capped] = []
        for group in groups:
            outputs = {place: call.wire.outputs(call.items[place.at])[place.nth] for place in group}
            for place in group:
                cap = stored[place]
                if cap and cap["window"] <= window and len(cap["texts"]) == len(texts_of(outputs[place])):
                    self._keep(place, cap)
                    del outputs[place]
            # A history that the server holds counts as overhead, and would in the end leave results no room.
            cuts = (
                map(ledger.cap, outputs.values())
                if self.history.is_held
                else ledger.cap_all(outputs.values())
            )
            for place, capped in zip(outputs, cuts, strict=True):
                if capped.truncated and self._share(place, capped, window, is_first=not stored[place]):
                    made.append(capped)
        self._capped_length, self._window = len(call.items), window
        return made

    def applied_to(self, call: ModelCall) -> Outgoing:
        items, mirrors, edited = list(call.items), self.history.reading.mirrors, self._edited
        for index in self._caps.keys() | self._without_thinking:
            if index not in edited or edited[index][0] is not mirrors[index]:
                edited[index] = mirrors[index], self._edit(call.wire, index, items[index])
            items[index] = edited[index][1]
        opening = [items[entry] if isinstance(entry, int) else entry for entry in self._opening]
        origins = [entry if isinstance(entry, int) else None for entry in self._opening]
        request = call.settings | {call.wire.key: opening + items[self._summarised :]}
        marked = [
            at for at, origin in enumerate(origins) if origin is None and blocks_in(opening[at]).markers
        ]
        if marked and count_markers(request) > _MOST_MARKERS:
            for at in marked:
                request[call.wire.key][at] = without_markers(opening[at])
        return Outgoing(request, [*origins, *range(self._summarised, len(items))])

    def _edit(self, wire: Format, index: int, item: Any) -> Any:
        if index in self._without_thinking:
            item = wire.without_thinking(item)
        if caps := self._caps.get(index):
            outputs = wire.outputs(item)
            item = wire.with_outputs(
                item, {n: with_texts(outputs[n], cap["texts"]) for n, cap in caps.items()}
            )
        return item

    def _resolved(self, summary: Summary) -> Iterator[Object | int]:
        wire, prefixes = self.history.reading.format, self.history.prefixes
        for entry in summary["entries"]:
            if isinstance(entry, str):
                yield from (index for index in range(self._summarised) if prefixes[index + 1] == entry)
            elif summary["api"] == wire.api:
                yield entry
            else:
                message = read_item(format_named(summary["api"]), entry, 0)
                yield wire.text_message(message.role, "".join(map(text_of, message.parts)))

    def _parallel_results(self, start: int) -> Iterator[list[_Place]]:
        """The results that are sent, from `start` on, grouped by the response that they answer."""
        messages = self.history.messages
        staying = [entry for entry in self._opening if isinstance(entry, int) and entry >= start]
        indices = [*staying, *range(max(start, self._summarised), len(messages))]
        for_programs: set[str] = set()  # which the model never reads
        for _, group in groupby(indices, lambda index: messages[index].role == "assistant"):
            places = []
            for index in group:
                for_programs.update(call.id for call in messages[index].calls if call.caller)
                results = enumerate(messages[index].results)
                places += [_Place(index, nth) for nth, each in results if each.call_id not in for_programs]
            if places:
                yield places

    def _share(self, place: _Place, capped: Capped, window: int, *, is_first: bool) -> bool:
        """Store a new cap. False when another worker's came first, which is then used in its place."""
        ours = cap = Cap(window=window, texts=cut_texts(capped))
        if is_first:
            cap = self._records.add("cap", self._name(place), ours)
        else:
            self._records.put("cap", self._name(place), ours)
        self._keep(place, cap)
        if cap != ours and capped.path:
            with suppress(OSError):
                Path(capped.path).unlink()
        return cap == ours

    def _keep(self, place: _Place, cap: Cap) -> None:
        self._caps.setdefault(place.at, {})[place.nth] = cap
        self._edited.pop(place.at, None)

    def _name(self, place: _Place) -> str:
        return digest_of((self.history.prefixes[place.at + 1], place.nth, self.history.reading.format.api))
