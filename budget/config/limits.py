"""The sizes that follow from a window and a config."""

from typing import NamedTuple

from budget.config.settings import Config
from budget.errors import ConfigError

TOOL_OUTPUT_MAX_TOKENS = 12_000
_LEAST_TOOL_OUTPUT_TOKENS = 250


class Limits(NamedTuple):
    window: int  # input and output together
    input_limit: int
    output_reserve: int
    buffer: int
    threshold: int | None
    keep_recent: int
    keep_user: int

    def limit(self, max_output: int | None = None) -> int:
        """The most input that leaves room for this much output, or for the reserve."""
        return min(
            self.input_limit, self.window - (self.output_reserve if max_output is None else max_output)
        )

    def least_output(self, max_output: int | None, thinking_budget: int) -> int:
        """How far `max_tokens` may be lowered. It must stay above the thinking budget, and above zero."""
        return max(self.output_reserve, thinking_budget + 1 if thinking_budget or max_output else 0)

    def most_input(self, max_output: int | None, thinking_budget: int) -> int:
        """What can be sent once `max_tokens` is as low as it may go."""
        least = self.least_output(max_output, thinking_budget)
        return self.limit(min(max_output or least, least))

    def leeway(self, max_output: int | None) -> int:
        """How far past the limit a request may go rather than stop a run.

        With no `max_tokens`, the provider knows nothing of our reserve, so a little of it can give way.
        """
        return 0 if max_output else min(self.output_reserve // 8, self.input_limit - self.limit())

    def trigger(self, limit: int) -> int:
        """A small `max_tokens` does not raise the trigger, but a large thinking budget lowers it."""
        limit = min(limit, self.limit())
        return limit - self.buffer if self.threshold is None else min(self.threshold, limit)


def derive_limits(config: Config, window: int, input_limit: int | None = None) -> Limits:
    def setting(value: int | None, most: int, share: int) -> int:
        return min(most, window // share) if value is None else value

    percent = config.autocompact_threshold_pct
    return Limits(
        window=window,
        input_limit=min(input_limit or window, window),
        output_reserve=min(setting(config.output_reserve, 20_000, 8), window // 2),
        buffer=setting(config.autocompact_buffer, 13_000, 16),
        threshold=None if percent is None else int(window * percent / 100),
        keep_recent=setting(config.keep_recent_tokens, 20_000, 8),
        keep_user=setting(config.keep_user_tokens, 8_000, 16),
    )


def tool_output_max_tokens(config: Config, limits: Limits | None, room: int | None = None) -> int:
    """`room` is what the trigger leaves for the conversation, where that is known."""
    if config.tool_output_max_tokens is not None:
        return config.tool_output_max_tokens
    if limits is None:
        return TOOL_OUTPUT_MAX_TOKENS
    if room is not None and room < limits.window // 2:  # or every second result would need a summary
        return min(TOOL_OUTPUT_MAX_TOKENS, limits.window // 8, max(room // 8, _LEAST_TOOL_OUTPUT_TOKENS))
    return min(TOOL_OUTPUT_MAX_TOKENS, limits.window // 8)


def unknown_window(model: str) -> ConfigError:
    return ConfigError(f"the window of {model!r} is not known: pass context_window, or set it in the config")
