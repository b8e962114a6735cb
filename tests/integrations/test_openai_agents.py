"""What only the OpenAI Agents SDK has."""

import asyncio

import agents
import openai
import pytest
from integrations.scripts import read, reader, summaries, turns, words

import budget
from budget.integrations.openai_agents import BudgetModel, BudgetProvider


@pytest.fixture
def agent(server):
    client = openai.AsyncOpenAI(base_url=server.url, api_key="test")
    model = BudgetModel(agents.OpenAIResponsesModel("gpt-4o", client), context_window=8_000)
    return agents.Agent("reader", model=model, tools=[agents.function_tool(read)])


def run(agent, prompt, **arguments):
    return asyncio.run(agents.Runner.run(agent, prompt, max_turns=50, **arguments))


def test_a_provider_guards_the_models_of_the_one_that_it_wraps(agent, server):
    own = agents.OpenAIProvider(base_url=server.url, api_key="test")
    config = agents.RunConfig(model_provider=BudgetProvider(own, context_window=8_000))
    server.script, agent.model = reader(pages=12), "gpt-4o"
    assert run(agent, "Read.", run_config=config).final_output == "Finished."
    assert len(summaries(server)) == 1


def test_a_provider_leaves_a_model_its_default_settings(agent, server):
    own, agent = agents.OpenAIProvider(base_url=server.url, api_key="test"), agents.Agent("a", model="gpt-5")
    for provider in (own, BudgetProvider(own)):
        run(agent, "Hello.", run_config=agents.RunConfig(model_provider=provider))
    bare, guarded = (request.body | {"prompt_cache_key": ""} for request in server.requests)
    assert guarded == bare


def test_a_bare_name_is_refused_with_the_cure():
    with pytest.raises(budget.ConfigError, match="BudgetProvider"):
        BudgetModel("gpt-4o")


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


def test_no_stop_sequence_cuts_a_summary_short(agent, server):
    server.script = reader(pages=9)
    model = agents.OpenAIChatCompletionsModel(
        "gpt-4o", openai.AsyncOpenAI(base_url=server.url, api_key="test")
    )
    settings = agents.ModelSettings(extra_args={"stop": ["\n"]})
    agents.Runner.run_sync(
        agent.clone(model=BudgetModel(model, context_window=8_000), model_settings=settings), "Read."
    )
    assert {request.stop_sequences for request in summaries(server)} == {()}
    assert {request.stop_sequences for request in turns(server)} == {("\n",)}
