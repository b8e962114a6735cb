"""What was billed for a call to a model of the OpenAI Agents SDK."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from budget.conversation.usage import Outcome
from budget.integrations.billed.taps import Listener
from budget.integrations.billed.terms import terms_in

if TYPE_CHECKING:
    import agents

_FETCH = "_fetch_response"  # of the SDK's own models and of its LiteLLM model


class Receipt:
    def __init__(self) -> None:
        self._listener = _Listener()

    def watch(self, model: agents.Model) -> agents.Model:
        """The model to call in place of this one, for a new attempt."""
        self._listener = _Listener()
        return self._listener.twin(model, _FETCH) if hasattr(type(model), _FETCH) else model

    def evidence(self, response: agents.ModelResponse) -> object:
        kept = {"id": response.response_id, "usage": response.usage, "output": response.output}
        return self._listener.outcome() or kept

    def evidence_of_failure(self, error: BaseException) -> object:
        """The SDK raises for some responses that are billed, such as one that was cut off."""
        return self._listener.outcome() or {"usage": getattr(error, "_terminal_usage", None)}

    async def stream(self, events: AsyncIterator[Any]) -> AsyncGenerator[Any, None]:
        """The evidence in each event. It has the event's `type`, and `event_of` gives the event back."""
        try:
            async for event in events:
                if event.type == "response.completed" and (heard := self._listener.outcome()):
                    completed = _Completed(*heard)
                    completed.event = event
                    yield completed
                else:
                    yield event
        finally:
            if hasattr(events, "aclose"):
                await events.aclose()


class _Listener(Listener):
    """LiteLLM rewrites Claude's events as chat chunks, which lack some of what sets their price."""

    def passed_on(self, result: Any) -> Any:
        if getattr(result, "custom_llm_provider", None) == "anthropic":
            decoder = getattr(result, "completion_stream", None)  # made for this one stream
            if decoder is not None and hasattr(decoder, "chunk_parser"):
                decoder.chunk_parser = partial(self._hear_and_parse, decoder.chunk_parser)
                return result
        return super().passed_on(result)

    def _hear_and_parse(self, parse: Callable[..., object], chunk: object) -> object:
        self.hear(chunk)
        return parse(chunk=chunk)


class _Completed(Outcome):
    """Stands for a stream's last event, which the SDK writes itself for any API but Responses."""

    type = "response.completed"
    event: object


def event_of(evidence: Any) -> Any:
    return evidence.event if isinstance(evidence, _Completed) else evidence


def terms_asked(settings: agents.ModelSettings) -> dict[str, str]:
    return terms_in(settings.extra_args, vars(settings))
