import copy
import dataclasses
import json
import pickle
import subprocess
import sys

import pytest
from histories import ANTHROPIC, CHAT, GEMINI, SCHEMA, WRITERS, Turn, prose, reads
from hypothesis import given
from hypothesis import strategies as st

import budget

each_format = pytest.mark.parametrize("writer", WRITERS, ids=repr)
texts = st.builds(prose, st.integers(0, 30), st.integers(0, 3))
calls = st.lists(st.tuples(st.sampled_from("ab"), texts, st.none() | texts), max_size=3)
turns = st.builds(Turn, calls, texts, texts, texts)


def figures(snapshot):
    return snapshot, snapshot.per_message.tolist(), dict(snapshot.per_tool)


def strings_in(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if key in ("text", "content", "output", "path", "description", "thinking") and isinstance(inner, str):
            yield value, key
        elif isinstance(inner, dict | list):
            yield from strings_in(inner)


class Counting:
    """A counter that tells how much text it was given."""

    def __init__(self):
        self.characters = 0

    def __call__(self, text):
        self.characters += len(text)
        return len(text) // 4

    def since(self):
        characters, self.characters = self.characters, 0
        return characters


@each_format
@given(data=st.data())
def test_any_sequence_of_edits_equals_a_fresh_ledger(writer, data):
    ledger, taken = budget.Ledger(writer.model, api=writer.api), []
    request = copy.deepcopy(writer.request(data.draw(st.lists(turns, max_size=3))))
    ledger.measure(request)
    for edit in data.draw(
        st.lists(st.sampled_from(["append", "insert", "remove", "text", "tools", "back", "pickle"]))
    ):
        items, snapshot = request[writer.key], None
        at = data.draw(st.integers(0, len(items)))
        if edit == "append":
            for item in writer.items([data.draw(turns)]):
                items.append(item)
                snapshot = ledger.append(item)
        elif edit == "insert":
            items[at:at] = writer.items([data.draw(turns)])
        elif edit == "remove":
            del items[at : at + data.draw(st.integers(1, 12))]
        elif edit == "text":
            parent, key = data.draw(st.sampled_from(list(strings_in(request)) or [({}, "")]))
            parent[key] = data.draw(texts)
        elif edit == "tools":
            request = writer.request(tools=data.draw(st.lists(st.sampled_from("xyz")))) | {writer.key: items}
        elif edit == "back" and taken:
            request = copy.deepcopy(data.draw(st.sampled_from(taken))[0])
        else:
            ledger = pickle.loads(pickle.dumps(ledger))
        snapshot = snapshot or ledger.measure(request)
        assert snapshot.total == snapshot.overhead + snapshot.per_message.sum()
        taken.append((copy.deepcopy(request), snapshot))
    for request, snapshot in taken:
        assert figures(snapshot) == figures(budget.Ledger(writer.model, api=writer.api).measure(request))


@each_format
def test_only_what_is_new_is_counted(writer):
    counting = Counting()
    ledger, request = budget.Ledger(writer.model, counter=counting), writer.request(reads(40, 100))
    first = ledger.measure(request)
    counting.since()
    ledger.measure(json.loads(json.dumps(request)))
    for keep in range(2, 40, 2):
        ledger.measure(request | {writer.key: request[writer.key][-keep:]})
    assert ledger.measure(request) == first
    assert counting.since() == 0
    ledger.measure(writer.request(reads(40, 100), system="Be very brief."))
    assert 0 < counting.since() < 100


@pytest.mark.parametrize("edited", [{"a": 1.0, "b": []}, {"a": True, "b": []}, {"b": [], "a": 1}])
def test_an_edit_that_python_calls_equal_is_noticed(edited):
    ledger, request = budget.Ledger(ANTHROPIC.model), ANTHROPIC.request(reads(1, 5))
    request["messages"][1]["content"][0]["input"] = {"a": 1, "b": []}
    before = ledger.measure(request)
    request["messages"][1]["content"][0]["input"] = edited
    assert budget.shrink_delta(before, ledger.measure(request)).first_changed == 1


def test_append_decides_the_format():
    ledger, messages = budget.Ledger(ANTHROPIC.model), ANTHROPIC.request(reads(2, 20))["messages"]
    snapshots = [ledger.append(message) for message in messages]
    assert figures(snapshots[-1]) == figures(budget.Ledger(ANTHROPIC.model).measure(messages))


def test_a_failing_counter_harms_nothing():
    def count(text):
        return 1 // ("boom" not in text) * len(text)

    ledger, messages = budget.Ledger("gpt-4o", counter=count), CHAT.request(reads(2, 20))["messages"]
    ledger.measure(messages)
    for attempt in lambda bad: ledger.measure([*messages, CHAT.user("fine"), bad]), ledger.append:
        with pytest.raises(ZeroDivisionError):
            attempt(CHAT.user("boom"))
    expected = budget.Ledger("gpt-4o", counter=count).measure([*messages, CHAT.user("next")])
    assert figures(ledger.append(CHAT.user("next"))) == figures(expected)


def test_memory_follows_the_live_conversation():
    ledger, messages, sizes = budget.Ledger("gpt-4o"), [], []
    for turn in reads(1_500, 100):
        messages = (messages if len(messages) < 60 else []) + CHAT.items([turn])
        ledger.observe({"prompt_tokens": ledger.measure(messages).total})
        if not len(messages) % 60:
            sizes.append(len(pickle.dumps(ledger)))
    assert sizes[-1] < 1.1 * max(sizes[:10])


def test_a_large_request_is_let_go():
    ledger = budget.Ledger("gpt-4o")
    for n in range(50):
        ledger.measure([CHAT.user(prose(40_000, n))])
    assert len(pickle.dumps(ledger)) < 6 * len(prose(40_000))


def test_snapshots_are_immutable_even_after_a_pickle():
    original = budget.Ledger("gpt-4o").measure(CHAT.request(reads(1, 5)))
    figures(original)
    for snapshot in original, pickle.loads(pickle.dumps(original)):
        with pytest.raises(dataclasses.FrozenInstanceError):
            snapshot.total = 0
        with pytest.raises(ValueError, match="read-only"):
            snapshot.per_message[0] = 1
        with pytest.raises(TypeError):
            snapshot.per_tool["read"] = 1


def test_system_and_leading_developer_messages_are_overhead():
    roles = ["developer", "system", "user", "developer", "system"]
    snapshot = budget.Ledger("gpt-4o").measure([{"role": role, "content": prose(100)} for role in roles])
    assert [bool(tokens) for tokens in snapshot.per_message] == [False, False, True, True, False]
    assert 300 < snapshot.system < 330


@pytest.mark.parametrize(
    ("model", "options", "max_output", "limit"),
    [
        ("gpt-4o", {}, None, 112_000),
        ("gpt-4o", {}, 1_000, 127_000),
        ("gpt-5", {}, 1_000, 272_000),
        ("gpt-5", {"context_window": 1_000_000}, None, 980_000),
        ("local", {"config": budget.Config(context_window=8_000, output_reserve=7_000)}, None, 4_000),
    ],
)
def test_limits(model, options, max_output, limit):
    snapshot = budget.Ledger(model, **options).measure(CHAT.request(max_output=max_output))
    assert (snapshot.limit, snapshot.remaining) == (limit, limit - snapshot.total)
    assert snapshot.pressure == snapshot.total / limit


def test_an_unknown_window_is_never_made_up():
    ledger = budget.Ledger("my-model")
    snapshot = ledger.measure([CHAT.user("hello")])
    for needs_a_window in lambda: snapshot.fits, lambda: snapshot.pressure, lambda: budget.Guard(ledger):
        with pytest.raises(budget.ConfigError, match="context_window"):
            needs_a_window()


def test_the_requests_model_may_be_an_alias_but_may_not_change():
    ledger = budget.Ledger("gpt-4o")
    ledger.measure({"model": "my-deployment", "messages": []})
    with pytest.raises(budget.ConfigError, match="make a new one"):
        ledger.measure({"model": "gpt-5", "messages": []})


@pytest.mark.parametrize("options", [{"api": "openai"}, {"context_window": 0}, {"config": {}}])
def test_bad_arguments_are_named(options):
    with pytest.raises(budget.ConfigError, match=next(iter(options))):
        budget.Ledger("gpt-4o", **options)


@pytest.mark.parametrize("writer", [CHAT, ANTHROPIC, GEMINI], ids=repr)
def test_overhead_is_that_of_the_real_request(writer):
    real = budget.Ledger(writer.model).measure(writer.request())
    tools = [{"name": "read", "description": "The read tool.", "inputSchema": SCHEMA}]
    ahead = budget.overhead(writer.model, tools=tools, system="Be brief.")
    assert (ahead.total, ahead.system, ahead.per_tool) == (real.overhead, real.system, real.per_tool)


def test_a_deferred_tool_costs_nothing_until_it_is_referenced():
    request = ANTHROPIC.request([Turn([("a", "search", "found")])])
    request["tools"].append(
        {"name": "big", "description": prose(500), "input_schema": {}, "defer_loading": True}
    )
    ledger = budget.Ledger(ANTHROPIC.model)
    before = ledger.measure(request)
    request["messages"][-1]["content"][0]["content"] = [{"type": "tool_reference", "tool_name": "big"}]
    assert before.per_tool["big"] == 0
    assert ledger.measure(request).total > before.total + 450


def test_every_public_name_exists_and_counting_imports_little():
    assert all(getattr(budget, name).__name__.removeprefix("budget.") == name for name in budget.__all__)
    script = "import budget, sys; budget.counter('estimate'); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
