"""Each integration declares `recall` and `find_tools`, and runs them."""

import json
import re
from typing import Annotated

import pytest
from integrations.scripts import words
from loopback import Reply
from pydantic import Field

import budget

ROUTES = [("sync", "chat"), ("stream", "responses"), ("async", "messages"), ("async", "gemini")]
LIMITED = budget.Config(max_tool_tokens=2_000)


def build() -> str:
    """Build it."""
    return "".join(f"compiled unit_{number}.c\n" for number in range(1, 3_001))


def job(number):
    def tool() -> str:
        return f"Did job {number}."

    tool.__name__ = f"tool_{number}"
    tool.__doc__ = f"Does job{number}.{words(200)}"
    return tool


def names_sent(request):
    return set(re.findall(r'"name": "(\w+)"', json.dumps(request.tools)))


@pytest.mark.parametrize(("mode", "api"), ROUTES)
def test_the_model_recalls_what_was_cut(make_agent, server, mode, api):
    def script(request):
        results = request.texts("result")
        if not results:
            return Reply(calls=[("build", {})])
        if len(results) == 1:
            return Reply(calls=[("recall", {"ref": re.search(r"ref=(\w+)", results[0])[1], "line": 1_500})])
        return results[1].splitlines()[1]

    server.script = script
    run = make_agent(api, tools=[build], config=budget.Config(economize=True)).run("Build.", mode=mode)
    assert run.answer == "compiled unit_1500.c"
    assert names_sent(server.requests[-1]) == {"build", "recall"}


@pytest.mark.parametrize(("mode", "api"), ROUTES)
def test_the_model_finds_a_tool_among_more_than_would_fit(make_agent, server, mode, api):
    def script(request):
        results = request.texts("result")
        if "tool_33" not in names_sent(request):
            assert "tool_33" in json.dumps(request.tools)
            return Reply(calls=[("find_tools", {"query": "job33"})])
        return results[1] if len(results) > 1 else Reply(calls=[("tool_33", {})])

    server.script = script
    name = "claude-sonnet-4-0" if api == "messages" else None  # which has no search of its own
    agent = make_agent(api, name=name, tools=list(map(job, range(50))), config=LIMITED)
    assert agent.run("Help.", mode=mode).answer == "Did job 33."
    assert [request.outcome for request in server.requests] == ["answered"] * 3


def briefly_described_job(number):
    def tool(text: str = "") -> str:
        return f"Did job {number}."

    tool.__name__ = f"tool_{number}"
    tool.__doc__ = f"Does job{number}."
    tool.__annotations__["text"] = Annotated[str, Field(description=words(300))]
    return tool


@pytest.mark.parametrize("mode", ["async", "stream"])
@pytest.mark.parametrize(("api", "name"), [("messages", "claude-sonnet-4-6"), ("responses", "gpt-5.4")])
def test_the_providers_own_search_is_used_where_the_framework_passes_it_on(
    make_agent, server, api, name, mode
):
    if api == "messages" and make_agent.func.__name__ == "OpenAIAgents":
        pytest.skip("LiteLLM is sent Chat Completions, which has no search")

    def script(request):
        if results := request.texts("result"):
            return results[0]
        return Reply(finds=["tool_33"], calls=[("tool_33", {"text": words(3_000)})])

    server.script = script
    steps = []
    tools = list(map(briefly_described_job, range(50)))
    agent = make_agent(api, name=name, tools=tools, config=LIMITED, on_step=steps.append)
    run = agent.run("Help.", mode=mode)
    assert run.answer == "Did job 33."
    first, second = server.requests
    assert first.tools == second.tools
    assert sum(tool.get("type", "").startswith("tool_search") for tool in first.tools) == 1
    assert len(first.deferred) > 40
    assert "find_tools" not in names_sent(first)
    assert "tool_search" in json.dumps(second.body.get("input") or second.body["messages"])
    assert steps[0].snapshot.tools <= 2_000
    assert steps[1].snapshot.conversation > 3_000 + 300  # the call, and the definition that was loaded

    # The call's argument is cut to make room, and the call keeps its namespace.
    server.script = lambda request: "Done."
    agent = make_agent(api, name=name, tools=tools, config=LIMITED, context_window=2_500)
    history = run.history[:-1]  # so that the call is in the last turn, which no summary replaces
    assert agent.run("Go on.", history, mode=mode).answer == "Done."
    [arguments] = server.requests[-1].texts("call")
    assert "omitted" in arguments


def test_find_tools_is_used_where_names_and_descriptions_alone_are_too_much(make_agent, server):
    make_agent("responses", name="gpt-5.4", tools=list(map(job, range(50))), config=LIMITED).run("Help.")
    [request] = server.requests
    assert not request.deferred
    assert "find_tools" in names_sent(request)


def test_by_default_none_is_declared(make_agent, server):
    make_agent(tools=[build]).run("Hello.")
    assert names_sent(server.requests[-1]) == {"build"}
