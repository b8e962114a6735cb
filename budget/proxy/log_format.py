"""The proxy's log, which is a file of JSON lines for each session. Version 1 has these records:

    {"format": "budget proxy log", "version": 1}    the first line
    {"value": ..., "id": 7}                         a message or a setting, written once
    {"request": {...}}                              a call that was billed, with the fields below

A request gives its settings and messages as ids. Its first `kept` messages are those of its thread's last
request, and `added` follow them.
"""

from __future__ import annotations

from typing import TypedDict

from budget.conversation.parts import Object

NAME = "budget proxy log"
VERSION = 1


class LoggedRequest(TypedDict):
    time: float
    api: str
    model: str
    host: str  # by name; empty if it is not a known one
    window: int | None
    thread: int
    sub_agent: str
    is_for_summary: bool
    settings: dict[str, int]
    kept: int
    added: list[int]
    usage: Object  # a state of the kind "usage"
    own_tokens: int  # the request's size, where the usage is a sum
    is_estimated: bool  # the response gave no usage
