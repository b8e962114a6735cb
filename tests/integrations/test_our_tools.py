"""Each integration declares `recall` and `find_tools`, and runs them."""

import json
import re

import pytest
from integrations.scripts import words
from loopback import Reply

import budget

ROUTES = [("sync", "chat"), ("stream", "responses"), ("async", "messages"), ("async", "gemini")]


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
    agent = make_agent(api, tools=list(map(job, range(50))), config=budget.Config(max_tool_tokens=2_000))
    assert agent.run("Help.", mode=mode).answer == "Did job 33."
    assert [request.outcome for request in server.requests] == ["answered"] * 3


def test_by_default_none_is_declared(make_agent, server):
    make_agent(tools=[build]).run("Hello.")
    assert names_sent(server.requests[-1]) == {"build"}
