"""Every text of a history that `recall` can give, each exactly as a cut or a clearing knew it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from budget.capping.arguments import lists_in, texts_in, value_of
from budget.capping.notices import ref_of
from budget.capping.outputs import to_bytes
from budget.capping.sharing import whole_text
from budget.conversation.parts import Call, Text
from budget.conversation.turns import answers
from budget.formats.reading import Parsed
from budget.tools.declared import RECALL

_SPEAKERS = {"user": "the user's message", "assistant": "your reply"}


class WholeText(NamedTuple):
    source: str  # in words, for the model
    text: str
    is_searched: bool = True  # not if it only repeats others

    @property
    def ref(self) -> str:
        return ref_of(to_bytes(self.text))


def whole_texts(request: Parsed) -> Iterator[WholeText]:
    """In the order of the history."""
    tools = {(answer.at, answer.nth): answer.tool for answer in answers(request.messages)}
    for at, message in enumerate(request.messages):
        for part in message.parts:
            if isinstance(part, Text) and message.role in _SPEAKERS:
                yield WholeText(_SPEAKERS[message.role], part.text)
            elif isinstance(part, Call) and part.name != RECALL.name:
                yield from _arguments_of(part)
        if message.results:
            for nth, output in enumerate(request.wire.outputs(request.items[at])):
                tool = tools.get((at, nth)) or "a tool"
                yield WholeText(f"the result of {tool}", whole_text(output), is_searched=tool != RECALL.name)


def _arguments_of(call: Call) -> Iterator[WholeText]:
    source = f"an argument of {call.name}"
    value = value_of(call.arguments)
    for text in texts_in(value):
        yield WholeText(source, text)
    for text in lists_in(value).values():
        yield WholeText(source, text, is_searched=False)
