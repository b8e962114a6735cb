"""`find_tools`. It answers with names, which the guard reads from the history to send their definitions."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence

from budget.conversation.parts import Tool
from budget.tools.declared import FIND_TOOLS
from budget.tools.search import best_matches

_MOST_FOUND = 8
_FOUND = "Ready to be called: "
_NAME = re.compile(r"[\w-]+(?:[.:/][\w-]+)*")
_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])|_")


def find_tools(query: str, tools: Sequence[Tool]) -> str:
    names = list(dict.fromkeys(tool.name for tool in tools))
    asked = _NAME.findall(query)
    named = _named(asked, names)
    if len(named) < len(set(asked)):  # a query that is all names wants no others
        named = [name for name in named if not name.isalpha()]  # a plain word is hardly meant as one
        named += names_matching(query, tools, _MOST_FOUND)
    if not named:
        return "No tool matches that. Try other words, or a name from this tool's description."
    return _FOUND + ", ".join(list(dict.fromkeys(named))[:_MOST_FOUND])


def names_matching(query: str, tools: Sequence[Tool], most: int) -> list[str]:
    """Best first."""
    own = [tool for tool in tools if not tool.builtin and tool.name != FIND_TOOLS.name]
    texts = [(_as_words(tool.name), f"{tool.description} {_about_arguments(tool)}") for tool in own]
    return [own[number].name for number in best_matches(_as_words(query), texts, most)]


def names_found_in(answer: str) -> list[str]:
    return _NAME.findall(answer.partition(_FOUND)[2].partition("\n")[0])


def _named(asked: Sequence[str], names: Collection[str]) -> list[str]:
    by_spelling = {name.lower(): name for name in names} | {name: name for name in names}
    found = (by_spelling.get(word) or by_spelling.get(word.lower()) for word in asked)
    return list(dict.fromkeys(filter(None, found)))


def _as_words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name)


def _about_arguments(tool: Tool) -> str:
    properties = tool.schema.get("properties") if isinstance(tool.schema, dict) else None
    return _as_words(json.dumps(list(properties or ()), ensure_ascii=False))
