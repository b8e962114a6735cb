"""A small driver for each framework, so that one suite runs on all three."""

import asyncio
import ssl
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from loopback import Loopback
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

from budget.integrations.langchain import BudgetMiddleware
from budget.integrations.openai_agents import BudgetModel
from budget.integrations.pydantic_ai import BudgetCapability

MODELS = {
    "chat": "gpt-4o",
    "responses": "gpt-4o",
    "messages": "claude-sonnet-4-6",
    "gemini": "gemini-3.5-flash",
}


@dataclass
class Run:
    answer: object
    history: list  # in the framework's own terms, to go on from
    streamed: str = ""
    input_tokens: int = 0  # as the framework adds them up


class Driver:
    """An agent with the integration. Arguments that are not named here are the integration's."""

    def __init__(
        self,
        server,
        api="chat",
        *,
        name=None,
        key="test",
        system="Be brief.",
        tools=(),
        max_tokens=None,
        output=None,
        **options,
    ):
        self.server, self.api, self.name = server, api, name or MODELS[api]
        self.key = key
        self.client = openai.AsyncOpenAI(base_url=server.url, api_key=self.key)
        self.agent = self.build(system, tools, max_tokens, output, options)

    def run(self, prompt, history=(), mode="async"):
        if mode == "sync":
            return self.run_sync(prompt, list(history))
        return asyncio.run(
            {"async": self.run_async, "stream": self.run_streamed}[mode](prompt, list(history))
        )


class LangChain(Driver):
    def build(self, system, tools, max_tokens, output, options):
        self.usage = UsageMetadataCallbackHandler()
        model = self.model(model=self.name, api_key=self.key, max_tokens=max_tokens)
        tools = [StructuredTool.from_function(tool) for tool in tools]
        middleware = [BudgetMiddleware(**options)]
        agent = create_agent(
            model, tools, system_prompt=system, response_format=output, middleware=middleware
        )
        return agent.with_config(callbacks=[self.usage])

    def model(self, **fields):
        if self.api == "messages":
            return ChatAnthropic(
                base_url=self.server.origin, **fields | {"max_tokens": fields["max_tokens"] or 500}
            )
        if self.api == "gemini":
            return ChatGoogleGenerativeAI(base_url=self.server.origin, vertexai=False, **fields)
        return ChatOpenAI(base_url=self.server.url, use_responses_api=self.api == "responses", **fields)

    def run_sync(self, prompt, history):
        return self.outcome(self.agent.invoke({"messages": [*history, HumanMessage(prompt)]}))

    async def run_async(self, prompt, history=()):
        return self.outcome(await self.agent.ainvoke({"messages": [*history, HumanMessage(prompt)]}))

    async def run_streamed(self, prompt, history):
        given = {"messages": [*history, HumanMessage(prompt)]}
        events = [event async for event in self.agent.astream(given, stream_mode=["messages", "values"])]
        chunks = [data[0] for kind, data in events if kind == "messages"]
        return self.outcome(
            events[-1][1], "".join(chunk.text for chunk in chunks if isinstance(chunk, AIMessage))
        )

    def outcome(self, state, streamed=""):
        answer = state.get("structured_response") or state["messages"][-1].text
        tokens = sum(usage["input_tokens"] for usage in self.usage.usage_metadata.values())
        return Run(answer, state["messages"], streamed, tokens)

    def with_image(self, text, base64):
        return [{"type": "text", "text": text}, {"type": "image", "base64": base64, "mime_type": "image/png"}]


class PydanticAI(Driver):
    def build(self, system, tools, max_tokens, output, options):
        max_tokens = max_tokens or (500 if self.api == "messages" else None)
        return pydantic_ai.Agent(
            self.model(),
            instructions=system,
            tools=tools,
            output_type=pydantic_ai.NativeOutput(output) if output else str,
            model_settings={"max_tokens": max_tokens} if max_tokens else None,
            capabilities=[BudgetCapability(**options)],
        )

    def model(self):
        endpoint = {"base_url": self.server.origin, "api_key": self.key}
        if self.api == "messages":
            return AnthropicModel(self.name, provider=AnthropicProvider(**endpoint))
        if self.api == "gemini":
            return GoogleModel(self.name, provider=GoogleProvider(**endpoint))
        kind = OpenAIResponsesModel if self.api == "responses" else OpenAIChatModel
        return kind(self.name, provider=OpenAIProvider(openai_client=self.client))

    def run_sync(self, prompt, history):
        return self.outcome(self.agent.run_sync(prompt, message_history=history))

    async def run_async(self, prompt, history=()):
        return self.outcome(await self.agent.run(prompt, message_history=history))

    async def run_streamed(self, prompt, history):
        streamed = ""
        async with self.agent.run_stream_events(prompt, message_history=history) as events:
            async for event in events:
                match event:
                    case pydantic_ai.PartStartEvent(part=pydantic_ai.TextPart(content=text)):
                        streamed += text
                    case pydantic_ai.PartDeltaEvent(delta=pydantic_ai.TextPartDelta(content_delta=text)):
                        streamed += text
        return self.outcome(event.result, streamed)

    def outcome(self, result, streamed=""):
        return Run(result.output, result.all_messages(), streamed, result.usage.input_tokens)

    def with_image(self, text, base64):
        return [text, pydantic_ai.BinaryContent.from_data_uri(f"data:image/png;base64,{base64}")]


class OpenAIAgents(Driver):
    def build(self, system, tools, max_tokens, output, options):
        max_tokens = max_tokens or (500 if self.api == "messages" else None)
        return agents.Agent(
            "agent",
            instructions=system,
            tools=[agents.function_tool(tool) for tool in tools],
            output_type=output,
            model_settings=agents.ModelSettings(max_tokens=max_tokens),
            model=BudgetModel(self.model(), **options),
        )

    def model(self):
        if route := {"messages": "anthropic", "gemini": "gemini"}.get(self.api):
            from agents.extensions.models.litellm_model import LitellmModel

            return LitellmModel(f"{route}/{self.name}", self.server.origin, self.key)
        kind = agents.OpenAIResponsesModel if self.api == "responses" else agents.OpenAIChatCompletionsModel
        return kind(self.name, self.client)

    def start(self, runner, prompt, history):
        return runner(self.agent, [*history, {"role": "user", "content": prompt}], max_turns=50)

    def run_sync(self, prompt, history):
        return self.outcome(self.start(agents.Runner.run_sync, prompt, history))

    async def run_async(self, prompt, history=()):
        return self.outcome(await self.start(agents.Runner.run, prompt, history))

    async def run_streamed(self, prompt, history):
        result = self.start(agents.Runner.run_streamed, prompt, history)
        events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
        kinds = [event.type for event in events]
        assert ("response.created",) * 2 not in pairwise(kinds), "a refused stream was shown"
        return self.outcome(
            result, "".join(event.delta for event in events if event.type == "response.output_text.delta")
        )

    def outcome(self, result, streamed=""):
        return Run(
            result.final_output, result.to_input_list(), streamed, result.context_wrapper.usage.input_tokens
        )

    def with_image(self, text, base64):
        return [
            agents.ToolOutputText(text=text),
            agents.ToolOutputImage(image_url=f"data:image/png;base64,{base64}"),
        ]


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    agents.set_tracing_disabled(True)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")


@pytest.fixture(autouse=True)
def _no_certificates(monkeypatch):
    """Loading them for each client is slow, and plain HTTP on loopback needs none."""
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *args, **kwargs: None)


@pytest.fixture
def server():
    with Loopback(window=8_000) as server:
        yield server
    assert not server.with_outcome("invalid")


@pytest.fixture(params=[LangChain, PydanticAI, OpenAIAgents])
def make_agent(request, server):
    return partial(request.param, server, context_window=8_000)
