"""What only LangChain has."""

import asyncio
import base64

import pydantic
import pytest
from integrations.scripts import calls_once, read, reader, summaries, turns, words
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware, wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from loopback import Failure

import budget
from budget.integrations.langchain import BudgetMiddleware

READ = {"messages": [{"role": "user", "content": "Read."}]}


def chat(server, **fields):
    return ChatOpenAI(model="gpt-4o", base_url=server.url, api_key="test", **fields)


def middleware(**options):
    return BudgetMiddleware(**{"context_window": 8_000} | options)


def passed_on(server, messages, chat_model=None, **options):
    """The messages that the middleware hands to the model."""
    seen = []
    spy = wrap_model_call(lambda request, handler: seen.extend(request.messages) or AIMessage("Done."))
    create_agent(chat_model or chat(server), middleware=[middleware(**options), spy]).invoke(
        {"messages": messages}
    )
    return seen


def turn(page, tokens, *blocks):
    call = {"id": f"call_{page}", "name": "read", "args": {"page": page}}
    reply = AIMessage(list(blocks), tool_calls=[call], response_metadata={"model_provider": "anthropic"})
    return [reply, ToolMessage(words(tokens), tool_call_id=call["id"], artifact=page)]


def test_only_what_the_guard_changed_is_a_copy(server):
    given = [HumanMessage("Read."), *turn(0, 10), *turn(1, 20_000)]
    *untouched, capped = passed_on(server, given)
    assert list(map(id, untouched)) == list(map(id, given[:-1]))
    assert capped.artifact == 1
    assert "bytes omitted" in capped.content
    assert given[-1].content == words(20_000)


def test_a_cap_leaves_captions_with_their_images_and_keeps_markers(server):
    image, marker = (
        {"type": "image", "url": "https://example.com/a.png"},
        {"cache_control": {"type": "ephemeral"}},
    )
    blocks = [
        {"type": "text", "text": "Before:"},
        image,
        {"type": "text", "text": words(20_000)} | marker,
        image,
    ]
    given = [HumanMessage("Read."), turn(0, 0)[0], ToolMessage([*blocks, "After."], tool_call_id="call_0")]
    content = passed_on(server, given, context_window=16_000)[-1].content
    assert "bytes omitted" in content[2]["text"]
    assert content == [*blocks[:2], blocks[2] | {"text": content[2]["text"]}, image, "After."]


@pytest.mark.parametrize("model", ["claude", "gpt"])
@pytest.mark.parametrize(
    "block",
    [
        {"type": "text-plain", "mime_type": "text/plain", "text": words(20_000)},
        {
            "type": "file",
            "mime_type": "text/plain",
            "base64": base64.b64encode(words(20_000).encode()).decode(),
        },
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": words(20_000)}},
        {
            "type": "document",
            "source": {"type": "content", "content": [{"type": "text", "text": words(20_000)}]},
        },
        {
            "type": "search_result",
            "source": "a",
            "title": "A",
            "content": [{"type": "text", "text": words(20_000)}],
        },
        {"type": "json", "json": {"rows": list(range(20_000))}},
    ],
    ids=lambda block: block["type"],
)
def test_a_document_is_capped_and_stays_one(server, block, model):
    given = [HumanMessage("Read."), turn(0, 0)[0], ToolMessage([block], tool_call_id="call_0")]
    claude = ChatAnthropic(model="claude-sonnet-4-6", base_url=server.origin, api_key="test")
    [capped] = passed_on(server, given, claude if model == "claude" else None)[-1].content
    assert capped.keys() == block.keys() or block["type"] == "json"
    assert 1_000 < len(str(capped)) < 8_000


def test_results_are_capped_again_for_a_fallbacks_smaller_window(server):
    calls = calls_once(*(("read", {"page": page, "tokens": 20_000}) for page in range(3)))
    server.script, server.window = lambda it: Failure(500, "Down.") if it.tokens > 8_000 else calls(it), 10**6
    small = ChatAnthropic(model="claude-sonnet-4-6", base_url=server.origin, api_key="test", max_tokens=500)
    layers = [ModelFallbackMiddleware(small), BudgetMiddleware(context_window={"claude-sonnet-4-6": 8_000})]
    assert (
        create_agent(chat(server), [read], middleware=layers).invoke(READ)["messages"][-1].text == "Finished."
    )
    assert server.requests[1].tokens > 30_000
    assert server.requests[2].tokens < 4_000


def test_a_history_of_every_kind_of_message_is_summarised(server):
    blocks = [
        "Look.",
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        {"type": "file", "file_id": "file-1"},
        {"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"},
        {"type": "hologram"},
    ]
    given = [
        SystemMessage("Be kind."),
        HumanMessage(blocks),
        AIMessage(""),
        ChatMessage("Boo.", role="critic"),
    ]
    given += [
        AIMessage("Yes."),
        HumanMessage("Read."),
        *(each for page in range(9) for each in turn(page, 900)),
    ]
    transcripts = []
    with pytest.warns(budget.BudgetWarning, match="3 files"):
        sent = passed_on(server, given, summarize=lambda text: transcripts.append(text) or "SUMMARY")
    assert sent[0] is given[0]
    assert transcripts[0].startswith(
        'User: Look.\n  [image]\n  [document]\n  [audio]\n  [hologram] {"type": "hologram"}\n\nUser: Boo.'
    )


@pytest.mark.parametrize(("model", "is_kept"), [("claude-sonnet-4-5", True), ("claude-opus-5-5", False)])
def test_thinking_that_is_bound_to_its_prefix_goes_with_it(server, model, is_kept):
    thinking, text = (
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "text", "text": "So."},
    )
    given = [HumanMessage("Read."), *(each for page in range(9) for each in turn(page, 900, thinking, text))]
    summary, *_, reply, _ = passed_on(server, given, model=model, summarize=lambda text: "SUMMARY")
    assert summary.text.endswith("SUMMARY")
    assert reply.content == ([thinking, text] if is_kept else [text])


def test_a_checkpointed_thread_pays_for_its_summary_once(server):
    server.script = reader(pages=9)
    agent = create_agent(chat(server), [read], middleware=[middleware()], checkpointer=InMemorySaver())
    for _ in range(2):
        agent.invoke(READ, {"configurable": {"thread_id": "one"}})
    assert len(summaries(server)) == 1


@pytest.mark.parametrize("has_own_summariser", [False, True])
def test_no_stream_carries_the_summary(server, has_own_summariser):
    def agent():
        model = chat(server, streaming=True)
        summarize = (
            (lambda text: model.invoke(f"{text} Write the summary that will replace it.").text)
            if has_own_summariser
            else None
        )
        return create_agent(model, [read], middleware=[middleware(summarize=summarize)])

    async def events():
        return [event async for event in agent().astream_events(READ, version="v2")]

    server.script = reader(pages=9)
    chunks = [chunk for chunk, _ in agent().stream(READ, stream_mode="messages")]
    chunks += [
        event["data"]["chunk"] for event in asyncio.run(events()) if event["event"] == "on_chat_model_stream"
    ]
    assert "".join(chunk.text for chunk in chunks if isinstance(chunk, AIMessage)) == "Finished." * 2
    assert len(summaries(server)) == 2


def test_what_was_learned_outlasts_a_retry_and_a_passing_reminder(server):
    @wrap_model_call
    def remind(request, handler):
        return handler(request.override(messages=[*request.messages, HumanMessage("Go on.")]))

    def flaky(request):
        return Failure(500, "Try again.") if len(server.requests) % 2 else reader(pages=6)(request)

    server.script, server.hidden = flaky, 4_000
    retry = ModelRetryMiddleware(initial_delay=0, jitter=False)
    layers = [retry, remind, middleware(summarize=lambda text: "SUMMARY")]
    assert (
        create_agent(chat(server), [read], middleware=layers).invoke(READ)["messages"][-1].text == "Finished."
    )
    assert not server.with_outcome("overflow")


def test_max_tokens_in_a_requests_own_settings_is_lowered(server):
    ask = wrap_model_call(
        lambda request, handler: handler(request.override(model_settings={"max_tokens": 9_000}))
    )
    create_agent(chat(server), middleware=[ask, middleware()]).invoke(READ)
    assert 7_900 < server.requests[0].max_output < 8_000


def test_a_schema_sent_as_a_tool_is_measured(server):
    class Answer(pydantic.BaseModel):
        text: str = pydantic.Field(description=words(7_500))

    agent = create_agent(chat(server), response_format=ToolStrategy(Answer), middleware=[middleware()])
    with pytest.raises(budget.ContextOverflowError, match="'Answer'"):
        agent.invoke(READ)


def test_history_that_the_server_holds_is_not_summarised(server):
    server.script = reader(pages=20)
    agent = create_agent(chat(server, use_previous_response_id=True), [read], middleware=[middleware()])
    with pytest.raises(budget.ContextOverflowError, match="server"):
        agent.invoke(READ)
    assert not summaries(server)


def claude(server, **fields):
    return ChatAnthropic(
        model="claude-sonnet-4-6", base_url=server.origin, api_key="test", max_tokens=500, **fields
    )


@pytest.mark.parametrize("place", ["ChatOpenAI", "ChatAnthropic", "model_kwargs", "with_config", "a request"])
def test_no_stop_sequence_cuts_a_summary_short(server, place):
    @wrap_model_call
    def stopping(request, handler):
        return handler(request.override(model_settings={"stop": ["\n"]} if place == "a request" else {}))

    model = {
        "ChatOpenAI": lambda: chat(server, stop=["\n"]),
        "ChatAnthropic": lambda: claude(server, stop=["\n"]),
        "model_kwargs": lambda: chat(server).model_copy(update={"model_kwargs": {"stop": ["\n"]}}),
        "with_config": lambda: chat(server, stop=["\n"]).with_config(tags=["reader"]),
        "a request": lambda: chat(server),
    }[place]()
    server.script, server.hidden = reader(pages=9), 500
    create_agent(model, [read], middleware=[stopping, middleware()]).invoke(READ)
    assert {request.stop_sequences for request in summaries(server)} == {()}
    assert {request.stop_sequences for request in turns(server)} == {("\n",)}


def test_max_tokens_is_lowered_in_a_model_that_has_a_config(server):
    model = chat(server, max_tokens=7_500).with_config(tags=["reader"])
    create_agent(model, middleware=[middleware()]).invoke({"messages": [words(2_000)]})
    assert [request.outcome for request in server.requests] == ["answered"]


def test_the_caching_middleware_is_priced_and_its_cache_is_read_for_the_summary(server):
    server.script, server.hidden, steps = reader(pages=9), 500, []
    both = [AnthropicPromptCachingMiddleware(), middleware(on_step=steps.append)]
    create_agent(claude(server), [read], middleware=both).invoke(READ)
    assert steps[4].snapshot.cached == server.requests[3].tokens
    assert {"cache_control" in request.body for request in summaries(server)} == {True}
