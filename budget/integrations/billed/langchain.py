"""What was billed for a call to one of LangChain's chat models."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from budget.conversation.parts import Object
from budget.formats.responses import read_outcome
from budget.integrations.billed.taps import Listener, OnHear
from budget.integrations.billed.terms import TERMS, terms_in

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

# What each model calls its provider through, by the name of a class that the model derives from.
_TAPPED = {
    "BaseChatOpenAI": ("client", "async_client", "root_client", "root_async_client"),
    "ChatAnthropic": ("_create", "_acreate"),
    "ChatGoogleGenerativeAI": ("client",),
}


class Receipt:
    def __init__(self, on_hear: OnHear | None = None) -> None:
        self._on_hear = on_hear
        self._listener = Listener(on_hear)

    def watch(self, model: Any) -> Any:
        """The model to call in place of this one, for a new attempt."""
        self._listener = Listener(self._on_hear)
        return self._watched(model)

    def evidence(self, reply: AIMessage | None) -> object:
        """`reply` is None if the attempt gave no message."""
        kept = _kept_in(reply) if reply else {}
        heard = self._listener.outcome()
        if heard is None or kept.get("error"):
            return kept
        # A stream's refusal is in pieces, which only the message has put together.
        return heard._replace(stop=read_outcome(kept).stop or heard.stop)

    def _watched(self, model: Any) -> Any:
        attributes = vars(model)
        changes: Object = {}
        if "bound" in attributes:  # `with_config` and `bind` wrap a model
            changes["bound"] = self._watched(model.bound)
        if attributes.get("stream_usage", False) is None:  # away from OpenAI's host, it must be asked for
            changes["stream_usage"] = True
        names = (name for base in type(model).__mro__ for name in _TAPPED.get(base.__name__, ()))
        taps = {name: self._listener.tap(found) for name in names if (found := getattr(model, name, None))}
        if not changes and not taps:
            return model
        watched = model.model_copy(update=changes)
        vars(watched).update(taps)
        if hasattr(type(model), "_use_interactions_api"):
            vars(watched)["_use_interactions_api"] = partial(_uses_interactions, model, vars(watched))
        return watched


def terms_asked(model: Any, settings: Object) -> dict[str, str]:
    """Of a `ModelRequest`'s `model` and `model_settings`."""
    own = {name: getattr(model, name, None) for name in (*TERMS, "extra_body")}
    return terms_in(own, getattr(model, "model_kwargs", None), vars(model).get("kwargs"), settings)


def _uses_interactions(model: Any, watched_attributes: Object, settings: Object) -> bool:
    """For Gemini's other API, the model keeps connections by its client's identity, so the tap must go."""
    is_used: bool = model._use_interactions_api(settings)
    if is_used:
        watched_attributes["client"] = model.client
    return is_used


def _kept_in(reply: AIMessage) -> Object:
    """Most providers' packages leave the rest of the response in the metadata, under its own names."""
    metadata = reply.response_metadata
    blocks = [block for block in reply.content if isinstance(block, dict)]
    cost = (metadata.get("token_usage") or {}).get("cost")
    kept = metadata | {"usage": {**(reply.usage_metadata or {}), "cost": cost}, "content": blocks}
    if reply.additional_kwargs.get("refusal") or any(block.get("type") == "refusal" for block in blocks):
        kept["stop_reason"] = "refusal"
    return kept
