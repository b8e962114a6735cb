"""LangChain: `create_agent(model, middleware=[BudgetMiddleware()])`."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from budget.config import Config
from budget.integrations._draft import ModelCall
from budget.integrations._exchange import Exchange, Keeper, Outgoing
from budget.integrations._extras import needs
from budget.integrations._summaries import Summarize
from budget.integrations._views import View, media_block, response_view, text_block, text_of

with needs("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
    from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
    from langchain_core.runnables.config import var_child_runnable_config
    from langchain_core.utils.function_calling import convert_to_openai_tool

__all__ = ["BudgetMiddleware"]

# Each provider's package has its own word for these.
_NAME_FIELDS = ("model_name", "model", "model_id", "deployment_name")
_OUTPUT_FIELDS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "num_predict")
_STOP_REASON_KEYS = ("stop_reason", "stopReason", "finish_reason")
_ROLES = ("system", "developer", "assistant")
_THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


class BudgetMiddleware(AgentMiddleware[Any, Any, Any]):
    """Keeps an agent's requests within its model's window. It belongs last in the list.

    `model` is the name to count for, when the chat model's own is an alias. `summarize` takes a transcript
    and returns its summary, sync or async; by default the agent's model writes it.
    """

    def __init__(
        self,
        *,
        model: str | None = None,
        context_window: int | None = None,
        config: Config | None = None,
        summarize: Summarize | None = None,
    ) -> None:
        self._keeper = Keeper(model, context_window, config, summarize)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        exchange, call = Exchange(self._keeper), _Call(request, is_async=False)
        while True:
            with _unheard():
                outgoing = exchange.prepare(call)
            try:
                response = handler(call.to_send(outgoing))
            except Exception as error:
                if not exchange.failed(error):
                    raise
            else:
                if exchange.accepts(*_outcome(response)):
                    return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        exchange, call = Exchange(self._keeper), _Call(request, is_async=True)
        while True:
            with _unheard():
                outgoing = await exchange.aprepare(call)
            try:
                response = await handler(call.to_send(outgoing))
            except Exception as error:
                if not exchange.failed(error):
                    raise
            else:
                if exchange.accepts(*_outcome(response)):
                    return response


@contextmanager
def _unheard() -> Iterator[None]:
    """Every kind of stream is fed by the run's callbacks, so a summariser must not inherit them."""
    token = var_child_runnable_config.set({**(var_child_runnable_config.get() or {}), "callbacks": None})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def _outcome(response: ModelResponse[Any]) -> tuple[object, object]:
    reply = next((message for message in response.result if isinstance(message, AIMessage)), AIMessage(""))
    metadata, error = reply.response_metadata, reply.response_metadata.get("error")
    reasons = [*map(metadata.get, _STOP_REASON_KEYS), isinstance(error, dict) and error.get("code")]
    return reply.usage_metadata, next(filter(None, reasons), None)


@dataclass
class _Call(ModelCall[AnyMessage]):
    request: ModelRequest[Any]
    is_async: bool

    def model_name(self) -> str:
        model = self.request.model
        names = (getattr(model, field, None) for field in _NAME_FIELDS)
        return next((name for name in names if name and isinstance(name, str)), type(model).__name__)

    def settings(self) -> dict[str, Any]:
        request, output_field = self.request, _output_field(self.request)
        output_tools, response_format = _structured_output(request)
        tool_choice = bool(output_tools) or request.tool_choice
        is_managed = _setting(request, "context_management") or _setting(request, "use_previous_response_id")
        return {
            "system": request.system_message and _blocks(request.system_message),
            "tools": [*map(_tool, request.tools), *output_tools],
            "tool_choice": "any" if tool_choice is True else tool_choice or None,
            "response_format": response_format,
            "max_tokens": output_field and _setting(request, output_field),
            "thinking": _setting(request, "thinking"),
            "context_management": is_managed,
        }

    def history(self) -> Sequence[AnyMessage]:
        return self.request.messages

    def view(self, message: AnyMessage) -> View:
        if isinstance(message, AIMessage):
            return _response_view(message)
        if isinstance(message, ToolMessage):
            return {"role": "tool", "tool_call_id": message.tool_call_id, "content": _blocks(message)}
        role = getattr(message, "role", message.type)  # a ChatMessage may have any role at all
        return {"role": role if role in _ROLES else "user", "name": message.name, "content": _blocks(message)}

    def capped(self, result: AnyMessage, text: str) -> AnyMessage:
        blocks = [] if isinstance(result.content, str) else result.content
        others = [block for block in blocks if isinstance(block, dict) and "text" not in block]
        return result.model_copy(update={"content": [text_block(text), *others] if others else text})

    def edited(self, message: AnyMessage, view: View) -> AnyMessage:
        if isinstance(message, ToolMessage):
            return message.model_copy(update={"content": text_of(view)})
        if isinstance(message.content, str):
            return message
        kept = [
            each
            for each in message.content
            if isinstance(each, str) or each.get("type") not in _THINKING_BLOCKS
        ]
        return message.model_copy(update={"content": kept})

    def user_message(self, text: str) -> AnyMessage:
        return HumanMessage(text)

    def ask(self, prompt: str, max_tokens: int | None) -> str | Awaitable[str]:
        request = _with_max_tokens(self.request, max_tokens)
        settings = {key: value for key, value in request.model_settings.items() if "tool" not in key}

        async def reply() -> str:
            return str((await request.model.ainvoke(prompt, **settings)).text)

        return reply() if self.is_async else str(request.model.invoke(prompt, **settings).text)

    def to_send(self, outgoing: Outgoing[AnyMessage]) -> ModelRequest[Any]:
        request = _with_max_tokens(self.request, outgoing.max_tokens).override(messages=outgoing.messages)
        # Away from OpenAI's host, a stream's usage must be asked for.
        if vars(request.model).get("stream_usage", False) is None:
            return request.override(model=request.model.model_copy(update={"stream_usage": True}))
        return request


def _setting(request: ModelRequest[Any], name: str) -> Any:
    return request.model_settings.get(name, getattr(request.model, name, None))


def _output_field(request: ModelRequest[Any]) -> str | None:
    limits = {name: _setting(request, name) for name in _OUTPUT_FIELDS}
    return next((name for name, limit in limits.items() if isinstance(limit, int) and limit > 0), None)


def _with_max_tokens(request: ModelRequest[Any], tokens: int | None) -> ModelRequest[Any]:
    """Changed where it was set, since providers' packages differ on which of two spellings wins."""
    if not (tokens and (field := _output_field(request))):
        return request
    if field in request.model_settings:
        return request.override(model_settings=request.model_settings | {field: tokens})
    return request.override(model=request.model.model_copy(update={field: tokens}))


def _tool(tool: Any) -> object:
    return tool if isinstance(tool, dict) else convert_to_openai_tool(tool)


def _structured_output(request: ModelRequest[Any]) -> tuple[list[View], object]:
    """The tools, or else the response format, that carry the response's schema."""
    strategy: Any = request.response_format
    if strategy is not None and not isinstance(strategy, ProviderStrategy | ToolStrategy):
        is_native = (request.model.profile or {}).get("structured_output")
        strategy = (ProviderStrategy if is_native else ToolStrategy)(getattr(strategy, "schema", strategy))
    if isinstance(strategy, ProviderStrategy):
        return [], strategy.to_model_kwargs()["response_format"]
    specs = strategy.schema_specs if strategy else []
    return [
        {"name": spec.name, "description": spec.description, "parameters": spec.json_schema} for spec in specs
    ], None


def _response_view(message: AIMessage) -> View:
    calls = [
        (call["id"], call["name"], json.dumps(call["args"], ensure_ascii=False, default=str))
        for call in message.tool_calls
    ]
    calls += [(call["id"], call["name"] or "", call["args"] or "") for call in message.invalid_tool_calls]
    content, thoughts = [], []
    for block in _blocks(message):
        if block.get("type") in _THINKING_BLOCKS:
            fields = block | block.get("extras", {})
            signature = fields.get("signature") or fields.get("encrypted_content") or fields.get("data")
            thoughts.append((fields.get("reasoning") or fields.get("thinking") or "", signature))
        elif block.get("type") not in ("tool_call", "invalid_tool_call", "tool_use", "function_call"):
            content.append(block)
    return response_view(content, calls, thoughts)


def _blocks(message: AnyMessage) -> list[View]:
    if isinstance(message.content, str):
        return [text_block(message.content)] if message.content else []
    return list(map(_block, message.content_blocks))


def _block(block: Mapping[str, Any]) -> View:
    """From one of LangChain's standard content blocks."""
    if "text" in block:
        return text_block(block["text"])
    if block["type"] in ("image", "audio", "video", "file", "text-plain"):
        source = block.get("url") or block.get("file_id")
        return media_block(block.get("mime_type") or block["type"], block.get("base64"), source)
    return dict(block["value"] if block["type"] == "non_standard" else block)
