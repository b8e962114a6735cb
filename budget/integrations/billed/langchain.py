"""What was billed for a call to one of LangChain's chat models."""

from __future__ import annotations

from typing import Any

from budget.conversation.parts import Object

_ENDING_KEYS = ("stop_reason", "stopReason", "finish_reason", "done_reason", "error", "incomplete_details")


class Receipt:
    def watch(self, model: Any) -> Any:
        """The model to call in place of this one, for a new attempt."""
        is_undecided = vars(model).get("stream_usage", False) is None
        # Away from OpenAI's host, a stream's usage must be asked for.
        return model.model_copy(update={"stream_usage": True}) if is_undecided else model

    def evidence(self, reply: Any) -> object:
        """`reply` is the attempt's `AIMessage`, or None if it gave none."""
        if reply is None:
            return {}
        ending: Object = {key: reply.response_metadata.get(key) for key in _ENDING_KEYS}
        blocks = [block for block in reply.content if isinstance(block, dict)]
        if reply.additional_kwargs.get("refusal") or any(block.get("type") == "refusal" for block in blocks):
            ending["stop_reason"] = "refusal"
        cost = (reply.response_metadata.get("token_usage") or {}).get("cost")
        return ending | {"usage": {**(reply.usage_metadata or {}), "cost": cost}, "content": blocks}
