"""What an SDK's error says of its request: whether it reached the provider, and may have been billed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from budget.formats.responses.fields import at, fields

_STATUS_PATHS = ("status_code", "code", "response.status_code", "response.ResponseMetadata.HTTPStatusCode")
TIMED_OUT_UPSTREAM = (408, 504, 524)  # a gateway gave up on a model that went on
# By the names of their classes, since no SDK is imported.
_NEVER_SENT = re.compile(
    r"Connect(Error|Timeout)|ConnectionRefused|EndpointConnection|PoolTimeout|ClientConnector"
)
_BROKEN_OFF = re.compile(
    r"Timeout|Cancel|ReadError|Protocol|Connection|Disconnect|IncompleteRead|ResponseValidation"
)
_MOST_CAUSES = 12


def status_of(error: BaseException) -> int | None:
    """The HTTP status that the provider answered with, if it did."""
    for link in _chain(error):
        for path in _STATUS_PATHS:
            name, _, rest = path.partition(".")
            with suppress(Exception):  # some are properties that raise when they are not set
                status = getattr(link, name, None)
                status = at(fields(status), rest) if rest else status
                if isinstance(status, int) and status >= 400:
                    return status
    return None


def may_have_been_billed(error: BaseException) -> bool:
    """True if the request was sent, and its answer never came."""
    names = " ".join(type(link).__name__ for link in _chain(error))
    if _NEVER_SENT.search(names):
        return False
    return bool(_BROKEN_OFF.search(names)) or status_of(error) in TIMED_OUT_UPSTREAM


def _chain(error: BaseException) -> Iterator[BaseException]:
    """Frameworks wrap the SDK's error in their own."""
    link: BaseException | None = error
    for _ in range(_MOST_CAUSES):
        if link is None:
            return
        yield link
        link = _cause_of(link)


def _cause_of(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        last: BaseException = error.exceptions[-1]
        return last
    if type(error).__module__.startswith("litellm."):  # which raises its own without `from`
        return error.__cause__ or error.__context__
    return error.__cause__
