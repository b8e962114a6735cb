"""The OpenAI Agents SDK: `RunConfig(model_provider=BudgetProvider())`, or a `BudgetModel` for one agent."""

from __future__ import annotations

import warnings
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

from anyio import to_thread

from budget.config import Config
from budget.conversation.parts import Message, Object, Role, Text
from budget.errors import BudgetWarning, ConfigError
from budget.formats import format_named
from budget.formats.blocks import editable
from budget.formats.reading import read_item
from budget.integrations.billed.openai_agents import Receipt, event_of
from budget.integrations.extras import needs
from budget.integrations.translation import writers
from budget.integrations.translation.blocks import blocks_with_texts, parts_of
from budget.integrations.translation.calls import FrameworkCall
from budget.integrations.translation.writers import Settings
from budget.loop.conversations import Conversations
from budget.loop.flows import run_async
from budget.loop.guarded_call import GuardedCall
from budget.loop.model_call import Outgoing, Reply
from budget.loop.options import OnStep, Options, Pin, StoreSpec, Summarize, Windows
from budget.loop.streams import GuardedStream, Source, kind_by_type

with needs("openai-agents"):
    import agents
    from agents.items import TResponseStreamEvent
    from agents.models.openai_responses import Converter

__all__ = ["BudgetModel", "BudgetProvider"]

_RESPONSES = format_named("openai-responses")  # the format of the SDK's own items, whatever the model's is
_RUN_USAGE = "_agents_sdk_normalized_usage"  # on a stream's usage: what the runner adds up in its place


class BudgetProvider(agents.ModelProvider):
    """Guards every model that `wrapped` looks up by name. By default that is the SDK's own provider.

    The keywords are those of `budget.wrap`.
    """

    def __init__(
        self,
        wrapped: agents.ModelProvider | None = None,
        *,
        model: str | None = None,
        context_window: Windows | None = None,
        config: Config | None = None,
        summarize: Summarize | None = None,
        store: StoreSpec | None = None,
        on_step: OnStep | None = None,
        pin: Pin | None = None,
        host: str | None = None,
    ) -> None:
        if not isinstance(wrapped, agents.ModelProvider | None):
            raise ConfigError(f"BudgetProvider wraps a ModelProvider, not {type(wrapped).__name__}")
        self._wrapped = wrapped or agents.MultiProvider()
        options = Options(model, context_window, config, summarize, store, on_step, pin, host)
        self._conversations = Conversations(options)

    def get_model(self, model_name: str | None) -> agents.Model:
        guarded = BudgetModel(self._wrapped.get_model(model_name))
        guarded._conversations = self._conversations
        return guarded

    async def aclose(self) -> None:
        await self._wrapped.aclose()


class BudgetModel(agents.Model):
    """Keeps the requests to a `Model` within its window. The keywords are those of `budget.wrap`."""

    def __init__(
        self,
        wrapped: agents.Model | str,
        *,
        model: str | None = None,
        context_window: Windows | None = None,
        config: Config | None = None,
        summarize: Summarize | None = None,
        store: StoreSpec | None = None,
        on_step: OnStep | None = None,
        pin: Pin | None = None,
        host: str | None = None,
    ) -> None:
        if not isinstance(wrapped, agents.Model | str):
            raise ConfigError(f"BudgetModel wraps a Model or a model's name, not {type(wrapped).__name__}")
        if isinstance(wrapped, str):
            warnings.warn(
                f"BudgetModel({wrapped!r}) sends to the default client, whatever the run's provider is: "
                "give the agent the name, and the run RunConfig(model_provider=BudgetProvider(...))",
                BudgetWarning,
                stacklevel=2,
            )
        self._given = wrapped
        options = Options(model, context_window, config, summarize, store, on_step, pin, host)
        self._conversations = Conversations(options)

    @cached_property
    def _wrapped(self) -> agents.Model:
        """A name is looked up on first use, so that the default client may be set after the agent is made."""
        return agents.MultiProvider().get_model(self._given) if isinstance(self._given, str) else self._given

    async def get_response(self, *args: Any, **kwargs: Any) -> agents.ModelResponse:
        call = await to_thread.run_sync(_Call, self._wrapped, _Arguments(*args, **kwargs))
        receipt = Receipt()
        flow = GuardedCall(self._conversations).respond(
            call,
            lambda outgoing: receipt.watch(self._wrapped).get_response(**call.to_send(outgoing)),
            receipt.evidence,
        )
        response: agents.ModelResponse = await run_async(flow)
        if call.summaries_usage.requests:
            call.summaries_usage.add(response.usage)
            response.usage = call.summaries_usage
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        arguments = _Arguments(*args, **kwargs)
        if arguments.model_settings.include_usage is None:  # away from OpenAI's host, it must be asked for
            arguments.model_settings = replace(arguments.model_settings, include_usage=True)
        call = await to_thread.run_sync(_Call, self._wrapped, arguments)

        def open_stream(outgoing: Outgoing) -> Source:
            receipt = Receipt()
            events = receipt.stream(receipt.watch(self._wrapped).stream_response(**call.to_send(outgoing)))
            return Source(events, events.aclose)

        stream = GuardedStream(
            GuardedCall(self._conversations), call, open_stream, kind_by_type, may_repeat=True
        )
        await run_async(stream.start())
        async with aclosing(stream.async_events()) as events:
            async for evidence in events:
                event = event_of(evidence)
                if event.type == "response.completed" and call.summaries_usage.requests:
                    _add_usage(event.response.usage, call.summaries_usage)
                yield event

    # The runner asks these of a model, and must get the wrapped one's answers.

    def get_retry_advice(self, request: agents.ModelRetryAdviceRequest) -> agents.ModelRetryAdvice | None:
        return self._wrapped.get_retry_advice(request)

    def get_default_model_settings(self) -> agents.ModelSettings | None:
        return self._wrapped.get_default_model_settings()

    async def close(self) -> None:
        await self._wrapped.close()

    def _get_request_settings(self, *args: Any, **kwargs: Any) -> agents.ModelSettings:
        return self._wrapped._get_request_settings(*args, **kwargs)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._wrapped._cleanup_on_run_end(owner)

    def _supports_default_prompt_cache_key(self) -> bool:
        return bool(getattr(self._wrapped, "_supports_default_prompt_cache_key", bool)())


def _add_usage(stream_usage: Any, summaries: agents.Usage) -> None:
    if stream_usage is not None:
        names = (
            "input_tokens",
            "input_tokens_details",
            "output_tokens",
            "output_tokens_details",
            "total_tokens",
        )
        summaries.add(agents.Usage(requests=1, **{name: getattr(stream_usage, name) for name in names}))
        object.__setattr__(stream_usage, _RUN_USAGE, summaries)


@dataclass
class _Arguments:
    """Those of `Model.get_response`."""

    system_instructions: str | None
    input: str | list[Any]
    model_settings: agents.ModelSettings
    tools: list[agents.Tool]
    output_schema: agents.AgentOutputSchemaBase | None
    handoffs: list[agents.Handoff[Any, Any]]
    tracing: agents.ModelTracing
    previous_response_id: str | None = None
    conversation_id: str | None = None
    prompt: Any = None

    def with_max_tokens(self, tokens: int | None) -> Object:
        settings = replace(self.model_settings, max_tokens=tokens or self.model_settings.max_tokens)
        return vars(self) | {"model_settings": settings}


class _Call(FrameworkCall[list[Any]]):
    """A message is a list of the SDK's items: all those of one response, or else just one."""

    def __init__(self, wrapped: agents.Model, arguments: _Arguments) -> None:
        self._wrapped, self._arguments = wrapped, arguments
        self.summaries_usage = agents.Usage()
        self.model = str(getattr(wrapped, "model", type(wrapped).__name__))
        base_url = getattr(getattr(wrapped, "_client", wrapped), "base_url", None)
        self.host = base_url and str(base_url)
        self._is_chat = (
            isinstance(wrapped, agents.OpenAIChatCompletionsModel) or "Litellm" in type(wrapped).__name__
        )
        items = (
            [{"role": "user", "content": arguments.input}]
            if isinstance(arguments.input, str)
            else arguments.input
        )
        history: list[list[Any]] = []
        for is_response, group in groupby(items, lambda item: _read(item).role == "assistant"):
            together = list(group)
            history += [together] if is_response else [[item] for item in together]
        super().__init__(writers.CHAT if self._is_chat else writers.RESPONSES, history, self._settings())
        if not self._is_chat:
            self.settings |= {
                "reasoning": arguments.model_settings.reasoning,
                "parallel_tool_calls": arguments.model_settings.parallel_tool_calls,
                "previous_response_id": arguments.previous_response_id,
                "conversation": arguments.conversation_id,
                "prompt": arguments.prompt,
            }

    def neutral(self, items: list[Any]) -> Message:
        messages = list(map(_read, items))
        if messages[0].role == "assistant":
            return Message("assistant", tuple(part for message in messages for part in message.parts))
        if isinstance(editable(items[0]).get("output", ""), str) and not messages[0].media:
            return messages[0]
        content = tuple(part for block in _blocks(items[0])[1] for part in parts_of(block))
        results = tuple(replace(result, content=content) for result in messages[0].results)
        return replace(messages[0], parts=results or content)

    def items_of(self, own: list[Any], message: Message) -> list[Any]:
        if not self._is_chat:
            return own
        if message.results and isinstance(
            self._wrapped, agents.OpenAIChatCompletionsModel
        ):  # it sends only text
            texts = tuple(part for part in message.results[0].content if isinstance(part, Text))
            message = replace(message, parts=(replace(message.results[0], content=texts),))
        return super().items_of(own, message)

    def callers_message(self, index: int) -> object:
        return self.own_message(index)[-1] if self._is_chat else self.items[index]

    def edited(self, index: int, before: list[Object], after: list[Object]) -> list[Any]:
        return super().edited(index, before, after) if self._is_chat else after

    def with_texts(self, items: list[Any], texts: Sequence[str | None]) -> list[Any]:
        key, blocks = _blocks(items[0])
        blocks = blocks_with_texts(blocks, texts, _RESPONSES)
        is_text = len(blocks) == 1 and "text" in blocks[0]
        return [editable(items[0]) | {key: blocks[0]["text"] if is_text else blocks}]

    def without_thinking(self, items: list[Any]) -> list[Any]:
        return list(map(_RESPONSES.without_thinking, items))

    def new_message(self, role: Role, text: str) -> list[Any]:
        return [{"role": role, "content": text} if self._is_chat else _RESPONSES.text_message(role, text)]

    async def ask(self, prompt: str, max_tokens: int | None) -> Reply:
        settings = self._arguments.model_settings
        extra = {key: each for key, each in (settings.extra_args or {}).items() if key != "stop"}
        settings = replace(settings, tool_choice=None, parallel_tool_calls=None, extra_args=extra or None)
        plain = _Arguments(
            None, self.new_message("user", prompt), settings, [], None, [], self._arguments.tracing
        )
        receipt = Receipt()
        try:
            response = await receipt.watch(self._wrapped).get_response(**plain.with_max_tokens(max_tokens))
        except agents.ModelBehaviorError as error:
            if not any(reason in str(error) for reason in ("max_output_tokens", "finish_reason='length'")):
                raise
            usage = getattr(error, "_terminal_usage", None) or agents.Usage()
            self.summaries_usage.add(usage)
            return Reply("", receipt.evidence_of_failure(error))
        self.summaries_usage.add(response.usage)
        text = "".join(agents.ItemHelpers.extract_text(item) or "" for item in response.output)
        return Reply(text, receipt.evidence(response))

    def to_send(self, outgoing: Outgoing) -> Object:
        items = [item for message in self.messages_to_send(outgoing) for item in message]
        return self._arguments.with_max_tokens(self.lowered_max_tokens(outgoing)) | {"input": items}

    def _settings(self) -> Settings:
        arguments, settings = self._arguments, self._arguments.model_settings
        converted = Converter.convert_tools(
            arguments.tools,
            arguments.handoffs,
            allow_opaque_tool_search_surface=True,
            model=self.model,
            tool_choice=settings.tool_choice,
        )
        choice = settings.tool_choice if isinstance(settings.tool_choice, str) else "auto"
        return Settings(
            system=arguments.system_instructions or "",
            tools=list(converted.tools),
            tool_choice="any" if choice == "required" else choice,
            response_schema=editable(Converter.get_response_format(arguments.output_schema)).get("format"),
            max_tokens=settings.max_tokens,
            thinking=(settings.extra_args or {}).get("thinking"),
            effort=editable(settings.reasoning).get("effort"),
            context_management=settings.context_management,
        )


def _read(item: object) -> Message:
    return read_item(_RESPONSES, item, 0)


def _blocks(item: object) -> tuple[str, list[Any]]:
    """Those of a user's message or of a result, and the key that they are under."""
    key = "output" if "output" in editable(item) else "content"
    content = editable(item).get(key) or []
    blocks = [_RESPONSES.text_block(content)] if isinstance(content, str) else content
    return key, [blocks] if isinstance(blocks, dict) else list(blocks)
