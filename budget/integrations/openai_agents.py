"""The OpenAI Agents SDK: `Agent(name, model=BudgetModel("gpt-4o"))`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from budget.config import Config
from budget.errors import ConfigError
from budget.integrations._draft import ModelCall
from budget.integrations._exchange import Exchange, Keeper, Outgoing
from budget.integrations._extras import needs
from budget.integrations._summaries import Summarize
from budget.integrations._views import View, blocks_of

with needs("openai-agents"):
    import agents
    from agents.items import TResponseStreamEvent
    from agents.models.openai_responses import Converter

__all__ = ["BudgetModel"]

# Held back until output follows, so that the run never sees a stream that is refused and tried again.
_EVENTS_WITHOUT_OUTPUT = (
    "response.created",
    "response.queued",
    "response.in_progress",
    "response.failed",
    "error",
)


class BudgetModel(agents.Model):
    """Keeps the requests to `wrapped`, a `Model` or a model's name, within its window.

    `model` is the name to count for, when the wrapped model's own is an alias. `summarize` takes a transcript
    and returns its summary, sync or async; by default the wrapped model writes it.
    """

    def __init__(
        self,
        wrapped: agents.Model | str,
        *,
        model: str | None = None,
        context_window: int | None = None,
        config: Config | None = None,
        summarize: Summarize | None = None,
    ) -> None:
        if not isinstance(wrapped, agents.Model | str):
            raise ConfigError(f"BudgetModel wraps a Model or a model's name, not {type(wrapped).__name__}")
        self._given = wrapped
        self._keeper = Keeper(model, context_window, config, summarize)

    @cached_property
    def _wrapped(self) -> agents.Model:
        """A name is looked up on first use, so that the default client may be set after the agent is made."""
        return agents.MultiProvider().get_model(self._given) if isinstance(self._given, str) else self._given

    async def get_response(self, *args: Any, **kwargs: Any) -> agents.ModelResponse:
        exchange, call = Exchange(self._keeper), _Call(self._wrapped, *args, **kwargs)
        while True:
            outgoing = await exchange.aprepare(call)
            try:
                response = await self._wrapped.get_response(**call.to_send(outgoing))
            except Exception as error:
                if not exchange.failed(error):
                    raise
            else:
                exchange.accepts(response.usage)
                return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        exchange, call = Exchange(self._keeper), _Call(self._wrapped, *args, **kwargs)
        if call.model_settings.include_usage is None:  # away from OpenAI's host, it must be asked for
            call.model_settings = replace(call.model_settings, include_usage=True)
        while True:
            stream = self._wrapped.stream_response(**call.to_send(await exchange.aprepare(call)))
            held: list[TResponseStreamEvent] = []
            try:
                async with aclosing(cast(AsyncGenerator[TResponseStreamEvent, None], stream)):
                    async for event in stream:
                        held.append(event)
                        if event.type == "response.completed":
                            exchange.accepts(event.response.usage)
                        while held and event.type not in _EVENTS_WITHOUT_OUTPUT:
                            yield held.pop(0)
            except Exception as error:
                if exchange.failed(error):
                    continue
                for event in held:
                    yield event
                raise
            for event in held:
                yield event
            return

    def get_retry_advice(self, request: agents.ModelRetryAdviceRequest) -> agents.ModelRetryAdvice | None:
        return self._wrapped.get_retry_advice(request)

    async def close(self) -> None:
        await self._wrapped.close()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._wrapped._cleanup_on_run_end(owner)

    def _supports_default_prompt_cache_key(self) -> bool:
        """The runner asks this of a model; without it, wrapping one would cost its prompt cache key."""
        return bool(getattr(self._wrapped, "_supports_default_prompt_cache_key", bool)())


@dataclass
class _Call(ModelCall[Any]):
    """After `model`, the fields are the arguments of `Model.get_response`."""

    api, messages_key, output_key = "openai-responses", "input", "max_output_tokens"

    model: agents.Model
    system_instructions: str | None
    input: str | list[agents.TResponseInputItem]
    model_settings: agents.ModelSettings
    tools: list[agents.Tool]
    output_schema: agents.AgentOutputSchemaBase | None
    handoffs: list[agents.Handoff[Any, Any]]
    tracing: agents.ModelTracing
    previous_response_id: str | None = None
    conversation_id: str | None = None
    prompt: Any = None

    def model_name(self) -> str:
        return str(getattr(self.model, "model", type(self.model).__name__))

    def settings(self) -> dict[str, Any]:
        settings = self.model_settings
        converted = Converter.convert_tools(
            self.tools,
            self.handoffs,
            allow_opaque_tool_search_surface=True,
            model=self.model_name(),
            tool_choice=settings.tool_choice,
        )
        return {
            "instructions": self.system_instructions,
            "tools": converted.tools,
            "tool_choice": converted.tool_choice,
            "parallel_tool_calls": settings.parallel_tool_calls,
            "text": Converter.get_response_format(self.output_schema),
            "max_output_tokens": settings.max_tokens,
            "reasoning": settings.reasoning,
            "context_management": settings.context_management,
            "previous_response_id": self.previous_response_id,
            "conversation": self.conversation_id,
            "prompt": self.prompt,
        }

    def history(self) -> Sequence[Any]:
        return [self.user_message(self.input)] if isinstance(self.input, str) else self.input

    def view(self, message: Any) -> View:
        return dict(message)

    def capped(self, result: View, text: str) -> View:
        others = [block for block in blocks_of(result) if "text" not in block]
        return result | {"output": [{"type": "input_text", "text": text}, *others] if others else text}

    def edited(self, message: View, view: View) -> View:
        return view

    def user_message(self, text: str) -> View:
        return {"role": "user", "content": text}

    async def ask(self, prompt: str, max_tokens: int | None) -> str:
        settings = replace(self.model_settings, tool_choice=None, parallel_tool_calls=None)
        plain = _Call(self.model, None, prompt, settings, [], None, [], self.tracing)
        response = await self.model.get_response(
            **plain.to_send(Outgoing([self.user_message(prompt)], max_tokens))
        )
        return "".join(agents.ItemHelpers.extract_text(item) or "" for item in response.output)

    def to_send(self, outgoing: Outgoing[Any]) -> dict[str, Any]:
        settings = replace(
            self.model_settings, max_tokens=outgoing.max_tokens or self.model_settings.max_tokens
        )
        arguments = {name: value for name, value in vars(self).items() if name != "model"}
        return arguments | {"input": outgoing.messages, "model_settings": settings}
