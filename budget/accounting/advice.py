"""What to tell a user whose tools take too much, in an error or in a report."""

from __future__ import annotations

from collections.abc import Sequence

from budget.accounting.snapshot import Snapshot
from budget.config import Config
from budget.conversation.parts import Message
from budget.conversation.turns import never_called

_TOOLS_NAMED = 5


def tools_cure(snapshot: Snapshot, messages: Sequence[Message], config: Config) -> str:
    """How to send fewer tools, and which of them would not have been missed."""
    cure = "Set max_tool_tokens to hold tools back until the model searches for them"
    if config.max_tool_tokens and config.max_tool_tokens < snapshot.tools:
        cure = "max_tool_tokens holds tools back only where the model can search for them"
    elif config.max_tool_tokens:
        cure = "Lower max_tool_tokens"
    if "find_tools" not in snapshot.per_tool:
        cure += "; unless the provider has a tool search, declare budget.tools.definitions() too"
    sizes = snapshot.per_tool
    unused = sorted(never_called(sizes, messages), key=sizes.__getitem__, reverse=True)
    if not unused:
        return f"{cure}."
    named = ", ".join(map(repr, unused[:_TOOLS_NAMED]))
    if len(unused) > _TOOLS_NAMED:
        named += f" and {len(unused) - _TOOLS_NAMED:,} more"
    return f"{cure}. Never called, and {sum(map(sizes.__getitem__, unused)):,} tokens in all: {named}."
