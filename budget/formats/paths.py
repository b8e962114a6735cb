"""Which format an HTTP request is in, by its path."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

from budget.formats import format_named
from budget.formats.base import Format

_PATHS = {
    "openai-chat": re.compile(r"/chat/completions$"),
    "openai-responses": re.compile(r"/responses$"),
    "anthropic-messages": re.compile(r"/v1/messages$"),
    "gemini-generate": re.compile(r"/models/(?P<model>.+):(?P<stream>streamG|g)enerateContent$"),
}


class Endpoint(NamedTuple):
    """A path that calls a model. Gemini's also say what the other formats say in the body."""

    wire: Format
    model: str = ""
    is_stream: bool = False


def endpoint_at(path: str) -> Endpoint | None:
    path = unquote(path.partition("?")[0])
    for api, pattern in _PATHS.items():
        if found := pattern.search(path):
            named = found.groupdict()
            return Endpoint(format_named(api), named.get("model", ""), named.get("stream") == "streamG")
    return None
