import pytest
from histories import WRITERS, reads

from budget.conversation.digests import digest_of
from budget.conversation.parts import Call, Data, Media, Message, Reasoning, Result, Text
from budget.formats.reading import empty_reading, read

MESSAGES = [
    Message("user", (Text("Grüße \ud800"), Media("image", b"\x89PNG", "image/png")), "ann"),
    Message("assistant", (Reasoning("Hm.", "c2ln"), Call("c1", "read", {"path": "é", "line": 1.0}))),
    Message("tool", (Result("c1", "read", (Data([None, True]),), is_error=True),)),
]


def test_digests_are_those_that_stored_states_hold():
    assert [message.digest for message in MESSAGES] == [
        "aZvWkE9b919WVbxS",
        "JJHBWecRvgiEJLxQ",
        "neR2qqDbmzao0t6r",
    ]


def test_messages_that_are_written_differently_have_different_digests():
    contents = [
        *((Text("a"), Text("b")), (Text("ab"),), (Text("a><Text text=1:b"),), (Reasoning("ab"),)),
        *((Data(value),) for value in ("ab", 1, 1.0, True, {"a": 1, "b": 2}, {"b": 2, "a": 1})),
    ]
    assert len({Message(role, parts).digest for parts in contents for role in ("user", "tool")}) == 2 * len(
        contents
    )


@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: type(writer).__name__)
def test_the_quick_way_to_a_messages_digest_gives_the_same(writer):
    items = [writer.user("é"), *writer.items(reads(2, 5, text="Hi.", thinking="Hm.", user="Go."))]
    for message in read({writer.key: items}, None, empty_reading(None)).messages:
        assert message.digest == digest_of(message)
