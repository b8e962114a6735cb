"""Overhearing the provider's responses on their way from its SDK to a framework."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from budget.conversation.usage import Outcome, Usage
from budget.formats.mirror import fields_of
from budget.formats.responses import read_outcome

T = TypeVar("T")
OnHear = Callable[[object], None]  # a stream that is broken off leaves no other sign of what it delivered

# The members that lead from an SDK's client to a response.
_LEADS = frozenset(
    (
        *("aio", "beta", "chat", "completions", "models", "responses", "with_raw_response"),
        *("create", "parse", "stream", "generate_content", "generate_content_stream"),
    )
)
_STREAMS = (Iterable, AsyncIterable, AbstractContextManager, AbstractAsyncContextManager)


class Listener:
    """Keeps the outcomes of the responses that pass its taps."""

    def __init__(self, on_hear: OnHear | None = None) -> None:
        self._on_hear = on_hear
        self._outcomes: list[Outcome] = []

    def tap(self, client_or_method: object) -> Any:
        """A stand-in that does all that the original does."""
        return _Tap(client_or_method, self)

    def twin(self, model: T, method: str) -> T:
        """The model with one method tapped. The two share their attributes, so neither misses a change."""
        twin: Any = object.__new__(_twin_class(type(model), method))  # type: ignore[arg-type]
        object.__setattr__(twin, "__dict__", vars(model))
        object.__setattr__(twin, method, self.tap(getattr(model, method)))
        return twin  # type: ignore[no-any-return]

    def outcome(self) -> Outcome | None:
        """None if no usage was heard. A framework may make one reply of several responses."""
        outcomes = [each for each in self._outcomes if each.usage]
        usages = [each.usage for each in outcomes if each.usage]
        if not outcomes:
            return None
        last = outcomes[-1]._replace(is_whole=True)
        if len(outcomes) == 1:
            return last
        request_tokens = outcomes[0].request_tokens or usages[0].input_tokens
        return last._replace(usage=_sum_of(usages), request_tokens=request_tokens)

    def hear(self, response_or_event: object) -> None:
        if self._on_hear:
            self._on_hear(response_or_event)
        outcome = read_outcome(response_or_event)
        if self._outcomes and outcome.continues(self._outcomes[-1]):
            outcome = self._outcomes.pop().updated(outcome)
        self._outcomes.append(outcome)

    def passed_on(self, result: Any) -> Any:
        """What a call returned: heard if it is a response, and tapped if it leads to one."""
        if inspect.isawaitable(result):
            return self._passed_on_later(result)
        if isinstance(result, tuple):  # the Agents SDK pairs a stream with the response that it will fill in
            return (*result[:-1], self.passed_on(result[-1]))
        if isinstance(result, dict) and "stream" in result:  # as Bedrock returns one
            return result | {"stream": _StreamTap(result["stream"], self)}
        if fields_of(result) is not None:
            self.hear(result)
            return result
        if hasattr(result, "parse"):  # a response with its headers
            return self.tap(result)
        is_stream = isinstance(result, _STREAMS) and not isinstance(result, str | bytes)
        return _StreamTap(result, self) if is_stream else result

    async def _passed_on_later(self, result: Awaitable[Any]) -> Any:
        return self.passed_on(await result)


class _Tap:
    """Stands for a client, one of its methods, or a response that is yet to be parsed."""

    def __init__(self, original: Any, listener: Listener) -> None:
        self._original = original
        self._listener = listener

    def __getattr__(self, name: str) -> Any:
        if name == "_original":  # a copy is being made, and has no attributes yet
            raise AttributeError(name)
        member = getattr(self._original, name)
        return self._listener.tap(member) if name in _LEADS else member

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._listener.passed_on(self._original(*args, **kwargs))


class _StreamTap(_Tap):
    _events: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`, since a framework may treat kinds of stream differently."""
        return type(self._original)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self._events is None:
            self._events = iter(self._original)
        event = next(self._events)
        self._listener.hear(event)
        return event

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        if self._events is None:
            self._events = aiter(self._original)
        event = await anext(self._events)
        self._listener.hear(event)
        return event

    def __enter__(self) -> Any:
        return _StreamTap(self._original.__enter__(), self._listener)

    def __exit__(self, *error: object) -> Any:
        return self._original.__exit__(*error)

    async def __aenter__(self) -> Any:
        return _StreamTap(await self._original.__aenter__(), self._listener)

    async def __aexit__(self, *error: object) -> Any:
        return await self._original.__aexit__(*error)


@cache
def _twin_class(original: type, method: str) -> type:
    """The tapped method goes in a slot, which is the one attribute that a twin does not share."""
    return type(original)(original.__name__, (original,), {"__slots__": (method,)})


def _sum_of(usages: list[Usage]) -> Usage:
    iterations: list[Usage] = []
    for usage in usages:
        iterations += usage.iterations or [replace(usage, web_searches=0, tool_uses={})]
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return replace(
        sum(usages[1:], usages[0]),
        cost_usd=sum(costs) if len(costs) == len(usages) else None,
        iterations=tuple(iterations),
        free_refusals=tuple(model for usage in usages for model in usage.free_refusals),
    )
