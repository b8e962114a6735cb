"""Pydantic AI: `Agent(model, capabilities=[BudgetCapability()])`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple, Self, cast

from budget.config import Config
from budget.integrations._draft import ModelCall
from budget.integrations._exchange import Exchange, Keeper, Outgoing
from budget.integrations._extras import needs
from budget.integrations._summaries import Summarize
from budget.integrations._views import View, media_block, response_view, text_block, text_of

with needs("pydantic-ai"):
    from pydantic_ai import ModelSettings, RetryModelRequest, RunContext, ToolDefinition, messages
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.direct import model_request
    from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse
    from pydantic_ai.models import ModelRequestContext

__all__ = ["BudgetCapability"]

# These set up the rest of the conversation, so they are shown as system messages, which no summary replaces.
_STANDING_PARTS = (
    messages.SystemPromptPart,
    messages.InstructionBaselinePart,
    messages.InstructionDeltaPart,
    messages.ToolAvailabilityDeltaPart,
    messages.CapabilityLoadDeltaPart,
    messages.ModelSettingsDeltaPart,
)
_NOT_FOR_A_SUMMARY = (
    "tool",
    "stop_sequences",
    "previous_response_id",
    "conversation_id",
)  # in settings' names


class BudgetCapability(AbstractCapability[Any]):
    """Keeps an agent's requests within its model's window.

    `model` is the name to count for, when the model's own is an alias. `summarize` takes a transcript and
    returns its summary, sync or async; by default the agent's model writes it.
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
        self._exchange = Exchange(self._keeper)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")  # to see what other capabilities add

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy.copy(self)
        own._exchange = Exchange(self._keeper)
        return own

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        call = _Call(ctx, request_context)
        return call.to_send(await self._exchange.aprepare(call))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        stop_reason = (response.provider_details or {}).get("finish_reason")
        # `run_stream` has handed its response to the caller by now, and takes no other.
        can_retry = not request_context.streaming or getattr(request_context, "_stream_reattemptable", False)
        if (
            not self._exchange.accepts({"input_tokens": response.usage.input_tokens}, stop_reason)
            and can_retry
        ):
            raise RetryModelRequest
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if self._exchange.failed(error):
            raise RetryModelRequest from error
        raise error


class _Piece(NamedTuple):
    """A whole response, or one part of a request, since the guard may keep only some of a request's parts."""

    message: ModelMessage
    part: messages.ModelRequestPart | None = None


@dataclass
class _Call(ModelCall[_Piece]):
    run: RunContext[Any]
    request: ModelRequestContext

    def model_name(self) -> str:
        return self.request.model.model_name

    def settings(self) -> dict[str, Any]:
        request = self.request
        merged, parameters = request.model.prepare_request(
            request.model_settings, request.model_request_parameters
        )
        settings, output = dict(merged or {}), parameters.output_object
        schema = output and {
            "name": output.name,
            "description": output.description,
            "schema": output.json_schema,
        }
        tools = parameters.declared_tool_defs.values()
        return {
            "system": "\n\n".join(part.content for part in parameters.instruction_parts or ()),
            "tools": [_tool(tool, parameters.visibility_of(tool.name)) for tool in tools],
            "tool_choice": "auto" if parameters.allow_text_output else "required",
            "response_format": {"json_schema": schema} if parameters.output_mode == "native" else None,
            "max_tokens": settings.get("max_tokens"),
            "thinking": settings.get("anthropic_thinking"),
            "context_management": settings.get("openai_conversation_id"),
        }

    def history(self) -> Sequence[_Piece]:
        return [
            _Piece(message, part)
            for message in self.request.messages
            for part in (message.parts if isinstance(message, ModelRequest) else [None])
        ]

    def view(self, piece: _Piece) -> View:
        message, part = piece
        if isinstance(message, ModelResponse):
            return _response_view(message)
        if isinstance(part, messages.ToolReturnPart):
            content = _blocks([part.model_response_str(wrap_if_error=False), *part.files])
            return {"role": "tool", "tool_call_id": part.tool_call_id, "content": content}
        return {"role": "system" if isinstance(part, _STANDING_PARTS) else "user", "content": _content(part)}

    def capped(self, result: _Piece, text: str) -> _Piece:
        files = cast(messages.ToolReturnPart, result.part).files
        return _with_content(result, [text, *files] if files else text)

    def edited(self, piece: _Piece, view: View) -> _Piece:
        if isinstance(piece.message, ModelRequest):
            return _with_content(piece, text_of(view))
        parts = [part for part in piece.message.parts if not isinstance(part, messages.ThinkingPart)]
        return _Piece(replace(piece.message, parts=parts))

    def user_message(self, text: str) -> _Piece:
        message = ModelRequest.user_text_prompt(text)
        return _Piece(message, message.parts[0])

    async def ask(self, prompt: str, max_tokens: int | None) -> str:
        settings = {
            name: value
            for name, value in self._with_max_tokens(max_tokens).items()
            if not any(word in name for word in _NOT_FOR_A_SUMMARY)
        }
        response = await model_request(
            self.request.model,
            [ModelRequest.user_text_prompt(prompt)],
            model_settings=cast(ModelSettings, settings),
        )
        self.run.usage.incr(response.usage)
        return response.text or ""

    def to_send(self, outgoing: Outgoing[_Piece]) -> ModelRequestContext:
        history = [
            _joined(list(pieces)) for _, pieces in groupby(outgoing.messages, lambda each: id(each.message))
        ]
        return replace(
            self.request, messages=history, model_settings=self._with_max_tokens(outgoing.max_tokens)
        )

    def _with_max_tokens(self, tokens: int | None) -> ModelSettings:
        settings = self.request.model_settings or ModelSettings()
        return settings | ModelSettings(max_tokens=tokens) if tokens else settings


def _joined(pieces: list[_Piece]) -> ModelMessage:
    message, parts = pieces[0].message, [piece.part for piece in pieces if piece.part]
    if isinstance(message, ModelResponse) or list(map(id, parts)) == list(map(id, message.parts)):
        return message
    return replace(message, parts=parts)


def _with_content(result: _Piece, content: Any) -> _Piece:
    if (
        type(result.part) is not messages.ToolReturnPart
    ):  # the framework reads its own kinds, such as a tool search's
        return result
    return _Piece(result.message, replace(result.part, content=content))


def _tool(tool: ToolDefinition, visibility: str) -> View:
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters_json_schema,
        "strict": tool.strict,
        "defer_loading": visibility != "visible",
    }


def _response_view(response: ModelResponse) -> View:
    content, calls, thoughts = [], [], []
    for part in response.parts:
        if isinstance(part, messages.ToolCallPart):
            calls.append((part.tool_call_id, part.tool_name, part.args_as_json_str()))
        elif isinstance(part, messages.ThinkingPart):
            thoughts.append((part.content, part.signature))
        else:
            content += _content(part)
    return response_view(content, calls, thoughts)


def _content(part: object) -> list[View]:
    """Parts differ in what they call the content that the model reads."""
    for method in ("model_content", "model_response", "model_response_str", "args_as_json_str"):
        if hasattr(part, method):
            return _blocks(getattr(part, method)())
    return _blocks(getattr(part, "content", None) or getattr(part, "transcript", None))


def _blocks(content: object) -> list[View]:
    match content:
        case str():
            return [text_block(content)] if content else []
        case Sequence():
            return [block for item in content for block in _blocks(item)]
        case messages.TextContent():
            return _blocks(content.content)
        case messages.BinaryContent() if content.media_type.startswith("text/"):
            return _blocks(content.data.decode(errors="replace"))
        case messages.BinaryContent():
            return [media_block(content.media_type, content.base64)]
        case messages.ImageUrl() | messages.AudioUrl() | messages.VideoUrl() | messages.DocumentUrl():
            return [media_block(content.kind.removesuffix("-url"), None, content.url)]
        case messages.UploadedFile():
            return [media_block(content.media_type, None, content.file_id)]
    return []
