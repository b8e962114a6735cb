import anthropic
import numpy as np
import openai
import pytest
from google.genai import types as genai

from budget.formats.responses import read_outcome

CLAUDE = {
    "input_tokens": 10,
    "output_tokens": 5,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 90,
}


@pytest.mark.parametrize(
    "response",
    [
        openai.types.CompletionUsage(prompt_tokens=1_000, completion_tokens=9, total_tokens=1_009),
        {"usage": {"prompt_tokens": 1_000, "cache_read_input_tokens": 900}},
        {"type": "response.completed", "response": {"usage": {"input_tokens": 1_000}}},
        np.int64(1_000),
        anthropic.types.Usage(**CLAUDE),
        {"type": "message_start", "message": {"usage": CLAUDE}},
        {"input_tokens": 5_000, "iterations": [{"type": "compaction"}, CLAUDE | {"type": "message"}]},
        genai.GenerateContentResponse(
            usage_metadata={"prompt_token_count": 1_000, "cached_content_token_count": 9}
        ),
        {"metadata": {"usage": {"inputTokens": 100, "cacheReadInputTokens": 900, "totalTokens": 1_050}}},
    ],
)
def test_input_tokens_count_cached_ones_once(response):
    assert (read_outcome(response).request_tokens or read_outcome(response).usage.input_tokens) == 1_000


@pytest.mark.parametrize(
    "response", [None, {}, "ok", {"usage": None}, {"prompt_tokens": 0}, {"prompt_tokens": float("nan")}]
)
def test_missing_usage(response):
    assert read_outcome(response).usage is None


def test_stop_reasons():
    def stopped_by_overflow(response):
        return read_outcome(response).stop == "overflow"

    assert stopped_by_overflow({"stop_reason": "model_context_window_exceeded"})
    assert stopped_by_overflow({"stopReason": "model_context_window_exceeded"})
    assert stopped_by_overflow({"choices": [{"finish_reason": "model_length"}]})
    assert stopped_by_overflow({"status": "failed", "error": {"code": "context_length_exceeded"}})
    assert not stopped_by_overflow({"stop_reason": "max_tokens", "choices": [{"finish_reason": "length"}]})


@pytest.mark.parametrize(
    "details",
    [{"cached_tokens": 161, "text_tokens": 100}, {"cached_tokens": 93, "cache_write_tokens": 93}],
    ids=["a hidden prompt that is not billed", "a cache that is written and read at once"],
)
def test_the_caches_figures_may_exceed_an_input_that_is_whole(details):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": details}
    assert read_outcome(usage).usage.input_tokens == 100
