import base64
import copy
import json
import lzma
import pickle
import random
import re
from collections import deque

import anthropic
import mcp.types
import openai
import pydantic
import pytest
from google.genai import types as genai
from histories import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, SCHEMA, WRITERS, Turn, prose, reads
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall
from PIL import Image

import budget
from budget.conversation.parts import Media
from budget.formats import FORMATS, format_named
from budget.formats.reading import empty_reading, read

each_format = pytest.mark.parametrize("writer", WRITERS, ids=repr)


class Answer(pydantic.BaseModel):
    city: str


def reading(request):
    return read(request, None, empty_reading(None))


@each_format
def test_every_format_gives_the_same_parts(writer):
    found = reading(writer.request(reads(1, 5), max_output=77))
    assert (found.format.api, found.setup.model, found.setup.max_output) == (writer.api, writer.model, 77)
    assert [(tool.name, tool.schema) for tool in found.setup.toolset.tools] == [("read", SCHEMA)]
    assert (found.setup.system or found.messages[0]).parts[0].text == "Be brief."
    assert [message.role for message in found.messages[-3:]] == ["user", "assistant", "tool"]
    assert found.messages[-2].calls[0].name == "read"


@each_format
def test_a_bare_list_is_recognised(writer):
    assert reading(writer.request(reads(1, 5))[writer.key]).format.api == writer.api


def test_messages_that_differ_only_in_their_json_hash_apart():
    messages = reading(GEMINI.request(reads(50, 9))).messages
    assert len(set(map(hash, messages))) == len(messages)  # or finding them after a rewrite is quadratic


def test_a_summary_does_not_change_the_format():
    before = reading(RESPONSES.request(reads(1, 5))["input"])
    assert read([{"role": "user", "content": "A summary."}], None, before).format == before.format


def test_claude_costs_the_same_through_either_of_its_own_formats():
    turns = reads(3, 50, text="Reading.")
    direct, hosted = (budget.Ledger(each.model).measure(each.request(turns)) for each in (ANTHROPIC, BEDROCK))
    assert direct.total == pytest.approx(hosted.total, rel=0.02)


def as_objects(writer, request):
    items = request[writer.key]
    if writer is GEMINI:
        config = genai.GenerateContentConfig.model_validate(request["config"])
        return request | {
            "config": config,
            "contents": [genai.Content.model_validate(item) for item in items],
        }
    convert = {
        CHAT: ChatCompletionMessage.model_validate,
        RESPONSES: ResponseFunctionToolCall.model_validate,
        ANTHROPIC: lambda item: item | {"content": [anthropic.types.ToolUseBlock(**item["content"][0])]},
    }[writer]
    return request | {writer.key: [*items[:-2], convert(items[-2]), items[-1]]}


@pytest.mark.parametrize("writer", [CHAT, RESPONSES, ANTHROPIC, GEMINI], ids=repr)
def test_sdk_objects_stand_where_dicts_do(writer):
    request = writer.request(reads(1, 5), max_output=77)
    plain, objects = reading(request), reading(as_objects(writer, request))
    assert objects.messages == plain.messages
    assert objects.setup.toolset.tools[0].schema == SCHEMA
    assert (objects.setup.system, objects.setup.max_output) == (plain.setup.system, 77)


def test_an_edit_inside_an_sdk_object_is_noticed():
    ledger, request = budget.Ledger("gpt-4o"), as_objects(CHAT, CHAT.request(reads(1, 5)))
    before = ledger.measure(request).total
    request["messages"][-2].tool_calls[0].function.arguments = prose(300)
    assert ledger.measure(request).total == budget.Ledger("gpt-4o").measure(request).total > before + 250


def test_not_given_means_absent_and_any_collection_is_a_list():
    request = CHAT.request(reads(1, 5))
    untidy = request | {
        "messages": deque(request["messages"]),
        "tools": dict(enumerate(request["tools"])).values(),
        "tool_choice": openai.NOT_GIVEN,
        "response_format": openai.omit,
        "max_tokens": None,
        "timeout": lambda: "cannot be pickled",
    }
    ledger = budget.Ledger("gpt-4o")
    assert ledger.measure(untidy) == budget.Ledger("gpt-4o").measure(request)
    assert pickle.loads(pickle.dumps(ledger)).measure(untidy) == ledger.measure(untidy)


@pytest.mark.parametrize(
    "request_",
    [
        {"messages": [], "response_format": Answer},
        {"input": "hi", "text_format": Answer},
        {"messages": [], "output_format": Answer},
        {"contents": "hi", "config": genai.GenerateContentConfig(response_schema=Answer)},
    ],
)
def test_a_class_stands_for_its_schema(request_):
    assert reading(request_).setup.toolset.response_schema.schema == Answer.model_json_schema()


def test_tools_in_every_shape():
    @anthropic.beta_tool
    def read(path: str) -> str:
        """Read."""

    shapes = [
        read,
        mcp.types.Tool(name="read", description="Read.", inputSchema=SCHEMA),
        {"name": "read", "description": "Read.", "inputSchema": SCHEMA},
        {"functionDeclarations": [{"name": "read", "description": "Read.", "parametersJsonSchema": SCHEMA}]},
        {"toolSpec": {"name": "read", "description": "Read.", "inputSchema": {"json": SCHEMA}}},
    ]
    for tool in reading({"messages": [], "tools": shapes}).setup.toolset.tools:
        assert (tool.name, tool.description, list(tool.schema["properties"])) == ("read", "Read.", ["path"])


def test_gemini_functions_are_priced_with_a_warning():
    def weather(city: str, days: int = 1):
        """The forecast."""

    with pytest.warns(budget.BudgetWarning, match="automatic_function_calling"):
        (tool,) = reading({"contents": "hi", "config": {"tools": [weather]}}).setup.toolset.tools
    assert (tool.name, tool.description, tool.schema["required"]) == ("weather", "The forecast.", ["city"])


def test_gemini_takes_loose_parts():
    contents = ["Describe.", genai.Part.from_bytes(data=b"x", mime_type="audio/wav"), Image.new("L", (9, 7))]
    text, audio, image = (message.parts[0] for message in reading({"contents": contents}).messages)
    assert (text.text, audio, image.kind) == ("Describe.", Media("audio", b"x", "audio/wav"), "image")


def test_a_url_is_never_content():
    data = base64.b64encode(b"pixels").decode()
    blocks = [
        {"type": "image_url", "image_url": {"url": url}}
        for url in ("http://127.0.0.1/a", f"data:image/png;base64,{data}")
    ]
    assert [part.data for part in reading([{"role": "user", "content": blocks}]).messages[0].parts] == [
        None,
        data,
    ]


def test_extra_body_is_part_of_the_request():
    request = {"messages": [], "extra_body": {"thinking": {"type": "enabled", "budget_tokens": 2_000}}}
    assert reading(request).setup.thinking_budget == 2_000


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        ({"messages": [{"role": "user", "content": 7}]}, "messages[0].content must be a string or a list"),
        ({"messages": [{"role": "robot"}]}, "messages[0].role must be one of"),
        ({"messages": [None]}, "messages[0] must be an object, not None"),
        ({"messages": "hello"}, "messages must be a list, not str"),
        ({"messages": iter([])}, "messages is an iterator"),
        ({"messages": [], "tools": [{"function": {}}]}, "tools[0].function has no name"),
        ({"messages": [], "max_tokens": "9"}, "max_tokens must be a whole number"),
        ({"input": [{"type": "function_call", "name": 1}]}, "input[0].name must be a string"),
        ({"contents": [{"parts": [7]}]}, "contents[0].parts[0] must be an object"),
        ({"model": "gpt-4o"}, "no message list"),
        ("hello", "the request must be a dict or a list"),
    ],
)
def test_errors_name_the_place(request_, complaint):
    with pytest.raises(budget.RequestError, match=re.escape(complaint)):
        reading(request_)


def test_an_iterator_is_refused_unread():
    blocks = iter([{"type": "text", "text": "hi"}])
    with pytest.raises(budget.RequestError, match=r"messages\[0\].content is an iterator"):
        reading([{"role": "user", "content": blocks}])
    assert len(list(blocks)) == 1


@each_format
def test_nesting_is_read_up_to_the_limit_and_refused_past_it(writer):
    def nested(depth):
        value = "deep"
        for _ in range(depth):
            value = {"properties": {"inner": value}}
        request = copy.deepcopy(writer.request())
        return request | {"tools": [{"name": "deep", "parameters": value}]}

    assert budget.Ledger(writer.model).measure(nested(95)).total > 0
    with pytest.raises(budget.RequestError, match="deeper than 200"):
        reading(nested(101))


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@each_format
@given(data=st.data())
def test_any_value_in_any_place_is_measured_or_refused(writer, data):
    request = copy.deepcopy(writer.request([Turn([("a", "b", "c")], "d", "e", "f")], max_output=9))
    parent, key = data.draw(st.sampled_from(list(places(request))))
    parent[key] = data.draw(
        st.sampled_from([None, 7, 1.5, True, "", "\ud83d", b"x", [], [[]], [7], {}, {"a": {}}, object()])
    )
    try:
        total = budget.Ledger(writer.model).measure(request).total
    except budget.RequestError:
        return
    assert total > 0


def test_the_quick_readers_agree_with_the_formats_own(shared_data):
    quick = 0
    for line in lzma.decompress((shared_data / "billed-requests.jsonl.xz").read_bytes()).splitlines():
        row = json.loads(line)
        wire = next((each for each in FORMATS if each.api == row["api"]), None)
        items = wire and row["request"].get(wire.key)
        for item in items if isinstance(items, list) else ():
            if message := wire.read_usual(item):
                assert message == wire.read_message(item, "")
                quick += 1
    assert quick > 5_000


@pytest.mark.parametrize("writer", WRITERS[:3], ids=lambda writer: type(writer).__name__)
def test_they_agree_whatever_a_field_holds(writer):
    wire = format_named(writer.api)
    chance = random.Random(0)
    for _ in range(3_000):
        item = json.loads(json.dumps(chance.choice(writer.items(reads(1, 3, text="Hi.", user="Go.")))))
        holder = item
        while (
            inner := [each for each in _values(holder) if isinstance(each, dict | list) and each]
        ) and chance.random() < 0.6:
            holder = chance.choice(inner)
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = chance.choice([None, "", "user", "tool", "text", 0, True, [], {}, ["a"], [{}]])
        if message := wire.read_usual(item):
            assert message == wire.read_message(item, ""), item


def _values(holder):
    return holder.values() if isinstance(holder, dict) else holder
