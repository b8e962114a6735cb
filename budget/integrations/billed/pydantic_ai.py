"""What was billed for a request that Pydantic AI made."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic_ai import ModelSettings
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models import Model, ModelRequestParameters


class Receipt:
    def watch(
        self, model: Model, settings: ModelSettings | None, parameters: ModelRequestParameters | None = None
    ) -> Model:
        """The model to call in place of this one, for a new attempt with these settings."""
        return model

    def evidence(self, response: ModelResponse) -> object:
        usage, details = response.usage, response.provider_details or {}
        written, for_an_hour = usage.cache_write_tokens, usage.cache_write_1h_tokens
        cache = {"cache_read": usage.cache_read_tokens, "cache_creation": written}
        if for_an_hour:
            cache |= {
                "ephemeral_1h_input_tokens": for_an_hour,
                "ephemeral_5m_input_tokens": written - for_an_hour,
            }
        tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        return {
            "usage": tokens | {"input_token_details": cache, "cost": details.get("cost")},
            "stop_reason": "refusal" if details.get("refusal") else details.get("finish_reason"),
            "finish_reason": response.finish_reason,
        }
