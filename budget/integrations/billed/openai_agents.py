"""What was billed for a call to a model of the OpenAI Agents SDK."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, AsyncIterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import agents


class Receipt:
    def __init__(self) -> None:
        self._completions: list[object] = []

    def watch(self, model: agents.Model) -> agents.Model:
        """The model to call in place of this one, for a new attempt."""
        self._completions = []
        fetch = getattr(model, "_fetch_response", None)
        if fetch is None or type(model).__name__ not in ("OpenAIChatCompletionsModel", "LitellmModel"):
            return model

        async def keep(*args: Any, **kwargs: Any) -> object:
            self._completions.append(await fetch(*args, **kwargs))
            return self._completions[-1]

        vars(model := copy.copy(model))["_fetch_response"] = keep
        return model

    def evidence(self, response: agents.ModelResponse) -> object:
        if self._completions:
            return self._completions[0]
        return {"id": response.response_id, "usage": response.usage, "output": response.output}

    def evidence_of_failure(self, error: BaseException) -> object:
        """The SDK raises for some responses that are billed, such as one that was cut off."""
        return {"usage": getattr(error, "_terminal_usage", None), "finish_reason": "length"}

    async def stream(self, events: AsyncIterator[Any]) -> AsyncGenerator[Any, None]:
        """The evidence in each event. It has the event's `type`, and `event_of` gives the event back."""
        try:
            async for event in events:
                yield event
        finally:
            if hasattr(events, "aclose"):
                await events.aclose()


def event_of(evidence: Any) -> Any:
    return evidence
