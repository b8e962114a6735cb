"""What only Pydantic AI has."""

import asyncio

import pytest
from integrations.scripts import calls_once, read, reader, summaries, turns, words
from loopback import Failure
from pydantic_ai import Agent, ModelMessagesTypeAdapter, ModelRetry
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from budget.integrations.pydantic_ai import BudgetCapability


def openai_model(server, name="gpt-4o"):
    return OpenAIResponsesModel(name, provider=OpenAIProvider(base_url=server.url, api_key="test"))


def make_agent(model, *others, tools=(read,), **arguments):
    return Agent(
        model, tools=tools, capabilities=[BudgetCapability(context_window=8_000), *others], **arguments
    )


def test_a_system_prompt_in_the_history_outlasts_its_message(server):
    server.script = reader(pages=9)
    make_agent(openai_model(server), system_prompt="Be kind.").run_sync("Read.")
    assert server.requests[-1].texts("system") == ["Be kind."]
    assert [text[-7:] for text in server.requests[-1].texts("user")] == ["SUMMARY"]


def test_a_history_saved_as_json_finds_its_summary(server):
    server.script = reader(pages=9)
    agent = make_agent(openai_model(server))
    result = agent.run_sync("Read.")
    agent.run_sync(
        "More?", message_history=ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
    )
    assert len(summaries(server)) == 1
    assert result.usage.input_tokens == sum(request.tokens for request in server.requests[:-1])


@pytest.mark.parametrize("stop_reason", ["", "context_length_exceeded"])
def test_run_stream_recovers_from_an_overflow(server, stop_reason):
    async def stream():
        async with make_agent(openai_model(server)).run_stream("Read.") as result:
            return "".join([text async for text in result.stream_text(delta=True)])

    server.script, server.window, server.overflow_stop_reason = reader(pages=6), 4_000, stop_reason
    assert asyncio.run(stream()) == "Finished."
    assert len(server.with_outcome("overflow")) == 1


@pytest.mark.parametrize("stop_reason", ["", "model_context_window_exceeded"])
def test_claude_recovers_from_an_overflow(server, stop_reason):
    server.script, server.window, server.overflow_stop_reason = reader(pages=6), 4_000, stop_reason
    server.hidden = 500  # Claude's preamble for tools
    model = AnthropicModel(
        "claude-sonnet-4-6", provider=AnthropicProvider(base_url=server.origin, api_key="test")
    )
    assert make_agent(model, model_settings={"max_tokens": 200}).run_sync("Read.").output == "Finished."
    assert len(turns(server)) == 7


def test_a_fallback_model_gets_the_summary_too(server):
    def script(request):
        is_down = request.body["model"] == "gpt-4o" and request.tools and "SUMMARY" in request.text
        return Failure(500, "Down.") if is_down else reader(pages=9)(request)

    server.script = script
    agent = make_agent(openai_model(server), ModelFallback(openai_model(server, "gpt-4.1")))
    assert agent.run_sync("Read.").output == "Finished."
    assert server.requests[-1].body["model"] == "gpt-4.1"
    assert len(summaries(server)) == 1


def test_a_tools_error_is_capped_like_a_result(server):
    def build() -> str:
        raise ModelRetry(words(20_000))

    server.script = calls_once(("build", {}))
    make_agent(openai_model(server), tools=[build]).run_sync("Build.")
    assert "bytes omitted" in server.requests[-1].texts("result")[0]
