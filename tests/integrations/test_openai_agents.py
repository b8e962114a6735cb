"""What only the OpenAI Agents SDK has."""

import asyncio

import agents
import pytest
from integrations.scripts import read, reader, summaries, words

import budget
from budget.integrations.openai_agents import BudgetModel


@pytest.fixture
def agent(server, monkeypatch):
    """Made before the environment is, as an agent at the top of a module would be."""
    agent = agents.Agent(
        "reader", model=BudgetModel("gpt-4o", context_window=8_000), tools=[agents.function_tool(read)]
    )
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    return agent


def run(agent, prompt, **arguments):
    return asyncio.run(agents.Runner.run(agent, prompt, max_turns=50, **arguments))


def test_a_session_pays_for_its_summary_once(agent, server):
    server.script, session = reader(pages=9), agents.SQLiteSession("one")
    for prompt in ("Read.", "More?"):
        assert run(agent, prompt, session=session).final_output == "Finished."
    session.close()
    assert len(summaries(server)) == 1


def test_a_handoff_is_measured_as_a_tool(agent):
    agent.handoffs = [agents.Agent("expert", handoff_description=words(7_500))]
    with pytest.raises(budget.ContextOverflowError, match="transfer_to_expert"):
        run(agent, "Hello.")


def test_history_that_the_server_holds_is_not_summarised(agent, server):
    server.script = reader(pages=20, tokens=20_000)
    with pytest.raises(budget.ContextOverflowError, match="previous_response_id"):
        run(agent, "Read.", auto_previous_response_id=True)
    assert all("bytes omitted" in text for text in server.requests[-1].texts("result"))
    assert len(server.with_outcome("overflow")) == 1
    assert not summaries(server)


def test_only_a_model_can_be_wrapped(agent):
    with pytest.raises(budget.ConfigError, match="not Agent"):
        BudgetModel(agent)
