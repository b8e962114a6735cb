"""What an error says, without the headers, ids and echoes of the request that travel with it.

Patterns in this package are strings, which `re` compiles on first use: most programs never meet an error.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from budget.errors import BudgetError
from budget.formats.mirror import fields_of

_TOO_MANY_REQUESTS = 429
_MAX_CHARACTERS = 4_000  # read from each end of a text, whose middle can only be an echo of the request
_MAX_DEPTH = 12  # of bodies within bodies
_MAX_ITEMS = 20  # of a list of errors

_WORDED_KEY = (
    r"(message|msg|errors?|exception|details?|reason|description|title|code|type|status)$"
    r"|^(raw|body|data|response|metadata|base_resp|choices)$"
)
_STATUS_KEYS = ("status_code", "status", "code")
_FIGURE_KEYS = ("n_prompt_tokens", "n_ctx")  # llama.cpp's
_VALUE = r"""(?:"(?P<double>(?:[^"\\]|\\.)*+)"|'(?P<single>(?:[^'\\]|\\.)*+)'|(?P<bare>[-\w.]+)|(?=[{\[]))"""
_PRINTED_FIELD = rf"""[{{,]\s*["'](?P<key>[\w-]+)["']\s*:\s*{_VALUE}"""  # of JSON, or of a dict
_PRINTED_OBJECT = r"\b[A-Z]\w+\(\w+="
_PRINTED_ATTRIBUTE = rf"[(,] ?(?P<key>\w+)={_VALUE}"
_PRINTED_STATUS = r"(?:^\W?|<|(?:code|status|http|error)\W{1,3})([45]\d\d)\b(?!,\d)"
_ESCAPES = {"n": " ", "r": " ", "t": " ", "u003e": ">", "u003c": "<", "u0027": "'"}

# Broad, since a limit on rate that passed for the window would shrink every later request.
RATE_LIMIT = (
    r"rate.?limit|too many requests|throttl|overloaded|please wait|retry after"
    r"|(\bper.|tokens/)(min|sec|hour|day)|\b[tr]p[md]\b|daily|monthly"
    r"|enqueued|quota|credits|balance|usage limit"
)


@dataclass
class Statement:
    """Of one exception, body or stream event."""

    sentences: dict[str, None] = field(default_factory=dict)  # an ordered set: errors repeat themselves
    status: int | None = None

    @property
    def text(self) -> str:
        """Messages, codes and documented figures, in lower case."""
        return " ; ".join(self.sentences)

    def add(self, value: object, key: str = "message", depth: int = _MAX_DEPTH) -> None:
        if key in _FIGURE_KEYS and isinstance(value, int | str):
            self.sentences[f"{key}: {value}"] = None
        elif key in _STATUS_KEYS and isinstance(value, int | str) and re.fullmatch(r"[45]\d\d", str(value)):
            self.status = self.status or int(value)
        elif depth and re.search(_WORDED_KEY, key):
            self._add_worded(value, depth - 1)

    def _add_worded(self, value: object, depth: int) -> None:
        if isinstance(value, bytes | bytearray):
            value = value.decode(errors="replace")
        if isinstance(value, str):
            self._add_text(value, depth)
        elif isinstance(value, list | tuple):
            for item in value[:_MAX_ITEMS]:
                self.add(item, depth=depth)
        else:
            for key, item in (fields_of(value) or {}).items():
                self.add(item, str(key).lower(), depth)

    def _add_text(self, text: str, depth: int) -> None:
        """A message often has a body printed in it, whose fields are sifted like any other's."""
        if len(text) > 2 * _MAX_CHARACTERS:
            text = f"{text[:_MAX_CHARACTERS]} ; {text[-_MAX_CHARACTERS:]}"
        if re.match(r'[^{]*\{(\\+n|\s)*\\+"', text):  # a body that was logged with its escapes
            self.add(_unescaped(text), depth=depth)
            return
        pattern = _PRINTED_ATTRIBUTE if re.search(_PRINTED_OBJECT, text) else _PRINTED_FIELD
        printed = list(re.finditer(pattern, text))
        prose = " ".join(_unescaped(re.sub(pattern, " ; ", text)).replace("`", "").lower().split())
        if status := re.search(_PRINTED_STATUS, prose):
            self.add(status[1], "status")
        self.sentences[re.sub(_PRINTED_STATUS, " ", prose)] = None
        for found in printed:
            value = found["double"] or found["single"] or found["bare"] or ""
            if not found["bare"] or found["key"] in _FIGURE_KEYS + _STATUS_KEYS:
                self.add(_unescaped(value), found["key"].lower(), depth)


def _unescaped(text: str) -> str:
    return re.sub(r"\\(u00..|.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text)


def statements(error: object, *, with_rate_limits: bool = False) -> Iterator[list[Statement]]:
    """For each failure in an error (a group holds several), what it says and what its causes say."""
    pending, seen = [error], set[int]()
    while pending:
        link, chain = pending.pop(), []
        while link is not None and id(link) not in seen and not isinstance(link, BudgetError):
            seen.add(id(link))
            statement = _statement_of(link)
            if statement.status == _TOO_MANY_REQUESTS and not with_rate_limits:
                break
            chain.append(statement)
            if isinstance(link, BaseExceptionGroup):
                pending += reversed(link.exceptions)
            link = getattr(link, "__cause__", None)  # frameworks wrap the SDK's error in their own
        yield chain


def _statement_of(error: object) -> Statement:
    statement = Statement()
    if fields_of(error) is not None and not isinstance(error, BaseException):
        statement.add(error)
        return statement
    response = getattr(error, "response", error)
    for holder in error, response:
        for key in _STATUS_KEYS:
            statement.add(getattr(holder, key, None), key)
    statement.add(error if isinstance(error, bytes | bytearray | list) else str(error))
    # An SDK's own message may leave out the code, and a plain HTTP client's leaves out everything.
    for name in ("body", "details", "response"):
        statement.add(getattr(error, name, None))
    # httpx and requests keep a body here once it is read; their public attribute might go to the network.
    statement.add(getattr(response, "_content", None))
    statement.add(type(error).__name__)
    return statement
