"""What stands in for a cleared result."""

from __future__ import annotations

import re

from budget.capping.cutter import spill_path_in
from budget.conversation.parts import Data, Result, Text
from budget.policy.plan import Clear

_PLACEHOLDER = re.compile(r"\[cleared to save room: the [\d,]+-token result of [^\n]*\]")


def placeholder(result: Result, edit: Clear) -> str:
    tool = " ".join(edit.tool.split()) or "a tool"
    text = f"cleared to save room: the {edit.tokens:,}-token result of {tool}"
    if path := spill_path_in(_text_of(result)):
        text += f"; full output: {path}"
    return f"[{text}]"


def is_cleared(result: Result) -> bool:
    return len(result.content) == 1 and _PLACEHOLDER.fullmatch(_text_of(result)) is not None


def _text_of(result: Result) -> str:
    texts = [part.text for part in result.content if isinstance(part, Text)]
    for part in result.content:
        if isinstance(part, Data) and isinstance(part.value, dict):
            texts += [value for value in part.value.values() if isinstance(value, str)]
    return "\n".join(texts)
