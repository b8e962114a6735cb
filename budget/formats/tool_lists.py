"""Edits to a request's list of tools, in any provider's shape. None changes its argument."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeAlias

from budget.conversation.parts import Object
from budget.formats.blocks import editable, markers_of
from budget.formats.mirror import is_list_like, mirror
from budget.formats.node import MARKER_KEYS
from budget.formats.tools import read_entry

ListEdit: TypeAlias = Callable[[list[Any]], list[Any]]

_HOLDERS = ("config", "toolConfig", "extra_body")  # objects in which a list may stand
_LISTS = ("tools", "functions")
_GROUPS = ("function_declarations", "functionDeclarations", "tools")  # lists within an entry
_WRAPPERS = ("function", "toolSpec")
_CHOICES = ("tool_choice", "function_call", "toolChoice", "tool_config", "functionCallingConfig")


def names_in_choice(settings: Object) -> frozenset[str]:
    """Of mirrored settings: the tools that they force or allow, among other words of the tool choice."""
    holders = [settings, *(settings[key] for key in _HOLDERS if isinstance(settings.get(key), dict))]
    holders += [each["toolConfig"] for each in holders if isinstance(each.get("toolConfig"), dict)]
    return frozenset(word for holder in holders for key in _CHOICES for word in _words_in(holder.get(key)))


def edit_tool_lists(settings: Object, edit: ListEdit) -> Object:
    edited = dict(settings)
    for key in _LISTS:
        if entries := settings.get(key):
            edited[key] = edit(list(entries) if is_list_like(entries) else [entries])
    for key in _HOLDERS:
        holder = editable(settings.get(key))
        if not holder.keys().isdisjoint(_LISTS):
            edited[key] = edit_tool_lists(holder, edit)
    return edited


def without_tools(entries: list[Any], names: Collection[str]) -> list[Any]:
    """A cache marker on an entry that goes moves to the last that stays."""
    kept = _edited(entries, names, lambda _: None)
    lost = [entry for entry in entries if name_of(entry) in names]
    return _with_last_marker(kept, lost, len(kept) - 1)


def with_deferred(entries: list[Any], names: Collection[str], search: Object | None) -> list[Any]:
    """For the provider's own `search`. A deferred tool may have no cache marker, so that moves too."""

    def deferred(entry: Object) -> Object:
        fields = {key: value for key, value in entry.items() if key not in MARKER_KEYS}
        return fields | {"defer_loading": True}

    edited = _edited(entries, names, deferred)
    if search:
        edited.insert(0, dict(search))
    lost = [entry for entry in entries if name_of(entry) in names]
    shown = (at for at, entry in enumerate(edited) if not editable(entry).get("defer_loading"))
    return _with_last_marker(edited, lost, max(shown, default=-1))


def with_description(entries: list[Any], name: str, description: str) -> list[Any]:
    def described(entry: Object) -> Object:
        for wrapper in entry.keys() & _WRAPPERS:
            return entry | {wrapper: described(editable(entry[wrapper]))}
        return entry | {"description": description}

    return _edited(entries, {name}, described)


def _edited(entries: list[Any], names: Collection[str], edit: Callable[[Object], Object | None]) -> list[Any]:
    """With `edit(definition)` for each of these tools, or nothing for None. An emptied group goes."""
    edited = []
    for entry in entries:
        fields = _fields_of(entry)
        if group := _group_in(fields):
            members = _edited(list(fields.pop(group)), names, edit)
            if members:
                edited.append(fields | {group: members})
            elif fields and group != "tools":  # Gemini's entry has tools of the provider's as well
                edited.append(fields)
        elif name_of(entry) not in names:
            edited.append(entry)
        elif new := edit(fields):
            edited.append(new)
    return edited


def _fields_of(entry: Any) -> Object:
    """Anthropic's decorated functions are no mappings."""
    return editable(entry) or editable(getattr(entry, "to_dict", dict)())


def _group_in(fields: Mapping[str, Any]) -> str | None:
    if fields.get("type", "namespace") != "namespace":
        return None
    return next((key for key in _GROUPS if fields.get(key)), None)


def name_of(entry: Any) -> str | None:
    """None for an entry that is not one tool of the caller's."""
    if _group_in(editable(entry)):
        return None
    tools = read_entry(mirror(entry, "tools"), "tools")
    return tools[0].name if len(tools) == 1 and not tools[0].builtin else None


def _with_last_marker(entries: list[Any], lost: list[Any], at: int) -> list[Any]:
    markers = [marker for entry in lost if (marker := markers_of(editable(entry)))]
    if not markers or at < 0:
        return entries
    return [*entries[:at], _fields_of(entries[at]) | markers[-1], *entries[at + 1 :]]


def _words_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _words_in(inner)
