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
_OTHER_MODEL_PATHS = re.compile(
    r"/(completions|messages|batches|interactions|responses/compact|converse(-stream)?|invoke[\w-]*)$"
    r"|:\w*(Predict|Content)$|:generateContent$|:rawPredict$"
)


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


def may_generate(path: str) -> bool:
    """Whether a path that `endpoint_at` does not know may have a model write, as that of a batch does."""
    path = path.partition("?")[0].rstrip("/")
    return bool(_OTHER_MODEL_PATHS.search(path)) and not is_for_embeddings(path)


def is_for_embeddings(path_or_model: str) -> bool:
    return "embed" in path_or_model.lower()
