"""A request read into neutral parts, reusing all that it shares with the request before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from budget.errors import RequestError
from budget.formats import FORMATS
from budget.formats.base import Format
from budget.formats.mirror import fields_of, is_absent, is_list_like, mirror
from budget.formats.node import Node, wrong_type
from budget.formats.parts import Json, Message, Object, Setup

_LIST_KEYS = tuple(dict.fromkeys(each.key for each in FORMATS))
_SEARCH_AHEAD = 8  # how far a message may have moved and still be found without reading it again


@dataclass(slots=True)
class Reading:
    format: Format
    candidates: tuple[Format, ...]  # the formats that the request could be of, by its keys alone
    settings: Object  # the mirror of all but the message list
    setup: Setup
    mirrors: list[Json]
    messages: list[Message]
    decided_at: int | None = None  # the first message that could be of one format only
    unchanged: int = 0  # how many leading messages are those of the reading before

    def read_next(self, item: object) -> tuple[Json, Message] | None:
        """One more message and its mirror; None when it decides the format, so that all must be read."""
        place = f"{self.format.key}[{len(self.messages)}]"
        copy = mirror(item, place)
        if self.decided_at is None and _owner(self.candidates, copy):
            return None
        return copy, self.format.read_message(copy, place)

    def with_next(self, item: object) -> Reading:
        return _read_messages(self, self.candidates, self.settings, [*self.mirrors, item], len(self.mirrors))


def empty_reading(api: Format | None) -> Reading:
    return Reading(api or FORMATS[0], (api,) if api else FORMATS, {}, Setup(), [], [])


def split(request: Any, api: Format | None) -> tuple[tuple[Format, ...], Object, list[Any]]:
    """The formats that a request's keys allow, its settings, and the items of its message list."""
    formats = (api,) if api else FORMATS
    fields = fields_of(request)
    if fields is None:
        if not is_list_like(request):
            mirror(request, "the request")  # refuses an iterator in its own words
            raise wrong_type("the request", "a dict or a list of messages", request)
        return formats, {}, request if type(request) is list else list(request)
    settings = dict(fields)
    for key in (api.key,) if api else _LIST_KEYS:
        if not is_absent(value := settings.pop(key, None)):
            candidates = tuple([each for each in formats if each.key == key])
            if (items := candidates[0].items_of(value)) is None:
                mirror(value, key)
                raise wrong_type(key, "a list", value)
            return candidates, settings, items
    if any(settings.get(key) for key in ("previous_response_id", "conversation", "prompt")):
        return tuple([each for each in FORMATS if each.key == "input"]), settings, []
    expected = api.key if api else " or ".join(_LIST_KEYS)
    raise RequestError(f"the request has no message list: expected the key {expected}")


def read(request: object, api: Format | None, before: Reading) -> Reading:
    candidates, settings, items = split(request, api)
    copy = before.settings if before.settings == settings else mirror(settings, "")
    return _read_messages(before, candidates, copy, items, _common_prefix(before.mirrors, items))


def _read_messages(
    before: Reading, candidates: tuple[Format, ...], settings: Object, items: list[Any], unchanged: int
) -> Reading:
    mirrors, known = _mirror_rest(before, candidates[0].key, items, unchanged)
    chosen, decided_at = _choose_format(before, candidates, settings, mirrors, unchanged)
    if chosen.api != before.format.api:
        unchanged, known = 0, {}
    is_same_setup = settings is before.settings and chosen.api == before.format.api
    setup = before.setup if is_same_setup else _read_setup(chosen, settings, before.setup)
    messages = before.messages[:unchanged]
    for index in range(unchanged, len(mirrors)):
        messages.append(known.get(index) or chosen.read_message(mirrors[index], f"{chosen.key}[{index}]"))
    return Reading(chosen, candidates, settings, setup, mirrors, messages, decided_at, unchanged)


def _read_setup(chosen: Format, settings: Object, before: Setup) -> Setup:
    extra = Node(settings, "").child("extra_body").fields  # the SDKs merge it into the body
    setup = chosen.read_setup(Node(settings | extra, ""))
    # Handing back the same object lets every later comparison of tool sets stop at its identity.
    return replace(setup, toolset=before.toolset) if setup.toolset == before.toolset else setup


def _common_prefix(mirrors: list[Json], items: list[Any]) -> int:
    """The bulk is compared apart from the end, where cache markers move, so that they cost no second pass."""
    end = min(len(mirrors), len(items))
    bulk = max(end - _SEARCH_AHEAD, 0)
    index = bulk if mirrors[:bulk] == items[:bulk] else 0
    while index < end and mirrors[index] == items[index]:
        index += 1
    return index


def _mirror_rest(
    before: Reading, key: str, items: list[Any], unchanged: int
) -> tuple[list[Json], dict[int, Message]]:
    """Mirrors for all the items, and the messages of those that were there before and have only moved."""
    mirrors, known = before.mirrors[:unchanged], {}
    expected = unchanged
    for index in range(unchanged, len(items)):
        for old in range(expected, min(expected + _SEARCH_AHEAD, len(before.mirrors))):
            if before.mirrors[old] == items[index]:
                mirrors.append(before.mirrors[old])
                known[index], expected = before.messages[old], old + 1
                break
        else:
            mirrors.append(mirror(items[index], f"{key}[{index}]"))
    return mirrors, known


def _choose_format(
    before: Reading, candidates: tuple[Format, ...], settings: Object, mirrors: list[Json], unchanged: int
) -> tuple[Format, int | None]:
    start = unchanged if candidates == before.candidates else 0
    if before.decided_at is not None and before.decided_at < start:
        return before.format, before.decided_at
    for index in range(start, len(mirrors)):
        if owner := _owner(candidates, mirrors[index]):
            return owner, index
    claimant = next((each for each in candidates if each.claims(Node(settings, ""))), None)
    # A summary of a history may have lost all that told its format, which has not changed for that.
    return claimant or (before.format if before.format in candidates else candidates[0]), None


def _owner(candidates: Sequence[Format], item: Json) -> Format | None:
    return next((each for each in candidates if each.owns(item)), None) if isinstance(item, dict) else None
