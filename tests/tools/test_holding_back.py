"""`max_tool_tokens`, through each provider's real client."""

import copy
import json
import re
from dataclasses import replace

import pytest
from doors import APIS, DOORS, arguments, exchange, say, words
from loopback import Loopback
from tools.test_recall import FORMAT_OF, with_tools

import budget
from budget.conversation.parts import Tool
from budget.formats import format_named

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
MANY = [Tool(f"tool_{number}", f"Does job{number}.{words(80)}", SCHEMA) for number in range(200)]
KILN = Tool("fire_kiln", "Heats pottery.", SCHEMA)
CONFIG = budget.Config(max_tool_tokens=3_000)
OLD_CLAUDE = "claude-sonnet-4-0"


def listed(api, tools=(*MANY, KILN), with_ours=True):
    entries = format_named(FORMAT_OF[api]).tool_entries(tools)
    return entries + budget.tools.definitions(FORMAT_OF[api]) if with_ours else entries


def names_in(tools):
    return re.findall(r'"name": "(\w+)"', json.dumps(tools))


def calling(api, name, call_id, result):
    return json.loads(json.dumps(exchange(api, call_id, result)).replace('"read"', f'"{name}"'))


def step_for(model, request, config=CONFIG):
    return budget.Guard(budget.Ledger(model, config=config, context_window=100_000)).before_request(request)


@pytest.mark.parametrize("api", APIS)
def test_a_tool_that_is_found_is_sent_from_then_on_by_any_worker(api):
    settings = with_tools(api, listed(api)) | {"model": OLD_CLAUDE if api == "messages" else None}
    given = copy.deepcopy(settings)
    history = [say(api, "user", "Do job7.")]
    steps = []
    with Loopback(window=8_000) as server:

        def sent():
            client = budget.wrap(DOORS[api].connect(server), config=CONFIG, on_step=steps.append)
            DOORS[api].ask(client, history, **settings)
            return server.requests[-1].tools

        first = sent()
        found = budget.tools.run("find_tools", {"query": "heat pottery"}, arguments(api, history, **settings))
        history += calling(api, "find_tools", "a", found)
        second = sent()
        history += calling(api, "fire_kiln", "b", "Fired.")
        assert sent() == second
    assert names_in(first) == ["tool_7", "recall", "find_tools"]
    assert "tool_199, fire_kiln" in json.dumps(first)
    assert names_in(second) == ["tool_7", "fire_kiln", "recall", "find_tools"]
    assert all(step.snapshot.tools <= 3_000 for step in steps)
    assert settings == given


@pytest.mark.parametrize(
    ("api", "model", "search"),
    [
        ("messages", "claude-sonnet-4-6", "tool_search_tool_bm25_20251119"),
        ("responses", "gpt-5.4", "tool_search"),
    ],
)
def test_the_providers_own_search_is_used_and_the_list_never_changes(api, model, search):
    history = [say(api, "user", "Do job7.")]
    long_schema = {"type": "object", "properties": {"path": {"description": " word" * 1_500}}}
    brief = [Tool(f"tool_{number}", f"Does job{number}.", long_schema) for number in range(100)]
    given = listed(api, [*brief, replace(KILN, schema=long_schema)])
    first = step_for(model, arguments(api, history, model, tools=given))
    history += calling(api, "fire_kiln", "b", "Fired.")
    tools = step_for(model, arguments(api, history, model, tools=given)).request["tools"]
    assert tools == first.request["tools"]
    assert tools[0]["type"] == search
    assert [tool["name"] for tool in tools[1:] if not tool.get("defer_loading")] == ["tool_7", "recall"]
    assert len(tools) == 1 + len(given) - 1


def test_no_search_is_added_where_nothing_can_be_deferred():
    tool = {"name": "only", "description": " word" * 5_000, "input_schema": SCHEMA}
    request = arguments("messages", [say("messages", "user", "Go.")], "claude-sonnet-4-6", tools=[tool])
    step = step_for("claude-sonnet-4-6", request | {"tool_choice": {"type": "tool", "name": "only"}})
    assert step.request["tools"] == [tool]


def test_openai_still_shows_a_deferred_tools_description_unless_it_is_in_a_namespace():
    tool = {"type": "function", "name": "a", "description": " word" * 500, "defer_loading": True}
    namespace = {"type": "namespace", "name": "n", "description": "Things.", "tools": [tool]}
    alone, within = (
        budget.Ledger("gpt-5.4").measure({"input": "Hi.", "tools": [entry]}).tools
        for entry in (tool, namespace)
    )
    assert within < 200
    assert alone > 500


@pytest.mark.parametrize("model", [OLD_CLAUDE, "claude-sonnet-4-6"])
def test_a_cache_marker_moves_to_the_last_tool_that_is_shown(model):
    tools = [*budget.tools.definitions("anthropic-messages"), *listed("messages", with_ours=False)]
    tools[-1] |= {"cache_control": {"type": "ephemeral"}}
    request = arguments("messages", [say("messages", "user", "Do job7.")], model, tools=tools)
    assert [
        tool["name"] for tool in step_for(model, request).request["tools"] if "cache_control" in tool
    ] == ["tool_7"]


@pytest.mark.parametrize(
    ("api", "choice"),
    [
        ("chat", {"tool_choice": {"type": "function", "function": {"name": "tool_9"}}}),
        (
            "responses",
            {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"name": "tool_9"}]}},
        ),
        ("gemini", {"tool_config": {"function_calling_config": {"allowed_function_names": ["tool_9"]}}}),
    ],
)
def test_a_forced_tool_is_always_sent(api, choice):
    request = arguments(api, [say(api, "user", "Hi.")], tools=listed(api), **choice)
    sent = step_for(request["model"], request, budget.Config(max_tool_tokens=1)).request
    assert "tool_9" in names_in(sent.get("config", sent)["tools"])


def test_every_tool_can_be_had_by_its_name_even_one_that_is_too_large():
    vast = Tool("vast", words(5_000), SCHEMA)
    request = {"messages": [say("chat", "user", "Hi.")], "tools": listed("chat", [*MANY, vast])}
    for name in ["vast", "tool_1", "TOOL_199"]:
        found = budget.tools.run("find_tools", {"query": name}, request)
        request["messages"] += calling("chat", "find_tools", name, found)
        assert name.lower() in names_in(step_for("gpt-4o", request).request["tools"])


def test_with_no_search_nothing_is_held_back_and_the_error_names_the_cure():
    history = [say("chat", "user", "Hi."), *calling("chat", "tool_0", "a", "Done.")]
    request = {"messages": history, "tools": listed("chat", with_ours=False)}
    assert step_for("gpt-4o", request).request["tools"] == request["tools"]
    with pytest.raises(
        budget.ContextOverflowError, match=r"Set max_tool_tokens.*Never called.* and 195 more"
    ):
        budget.Guard(budget.Ledger("gpt-4o", context_window=8_000)).before_request(request)


@pytest.mark.parametrize("config", [CONFIG, budget.Config()])
def test_find_tools_is_sent_only_while_tools_are_held_back(config):
    request = {"messages": [say("chat", "user", "Hi.")], "tools": listed("chat", [KILN])}
    assert names_in(step_for("gpt-4o", request, config).request["tools"]) == ["fire_kiln", "recall"]


def test_the_edit_is_listed_and_is_new_only_once():
    guard = budget.Guard(budget.Ledger("gpt-4o", config=CONFIG))
    request = {"messages": [say("chat", "user", "Hi.")], "tools": listed("chat")}
    [first] = guard.before_request(request).edits
    [second] = guard.before_request(request).edits
    assert (first.kind, first.index, first.is_new, second.is_new) == ("defer_tools", None, True, False)
    assert first.saved_tokens > 16_000


def test_results_get_the_room_that_the_held_tools_leave():
    history = [say("chat", "user", "Hi."), *exchange("chat", "a", words(1_500))]
    with Loopback(window=16_000) as server:
        client = budget.wrap(DOORS["chat"].connect(server), config=CONFIG, context_window=16_000)
        DOORS["chat"].ask(client, history, tools=listed("chat"))
    assert server.requests[-1].texts("result") == [words(1_500)]
