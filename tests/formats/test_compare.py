"""The comparison reads CPython's containers in place, so it is tried on every way of storing one."""

import json
import random

import pytest

from budget.formats._compare import common_prefix
from budget.formats.mirror import mirror

VALUES = ["a", "b", 1, 1.0, True, None, 0]


class Holder:
    pass


def with_gaps(fields):
    """Deleted entries lie before, between and after those that are kept."""
    gapped = {"gone": 0, "gone too": 0}
    for key, value in fields.items():
        gapped |= {key: value, f"gone after {key}": 0}
    for key in gapped.keys() - fields.keys():
        del gapped[key]
    return gapped


def once_keyed_by_a_number(fields):
    widened = fields | {7: 0}
    del widened[7]
    return widened


def as_attributes(fields):
    holder = Holder()
    for key, value in fields.items():
        setattr(holder, key, value)
    return vars(holder)


STORAGES = [dict, with_gaps, once_keyed_by_a_number, as_attributes]


def any_value(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(VALUES)
    values = [any_value(rng, depth - 1) for _ in range(rng.randrange(7))]
    return values if rng.random() < 0.4 else rng.choice(STORAGES)(dict(zip("abcdef", values, strict=False)))


def containers_in(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers_in(inner)


def edit(rng, container):
    if isinstance(container, list):
        at = rng.randrange(len(container) + 1)
        container[at : at + rng.randrange(2)] = rng.sample(VALUES, rng.randrange(2))
    elif not container or rng.random() < 0.4:
        container[rng.choice("abcdefg")] = any_value(rng, 1)
    elif rng.random() < 0.2:
        container.popitem()
    else:  # under the same name, this moves it to the end
        container[rng.choice("abcdefg")] = container.pop(rng.choice(list(container)))


@pytest.mark.parametrize("seed", range(20))
def test_an_edit_is_seen_exactly_when_the_json_changes(seed):
    rng = random.Random(seed)
    for _ in range(100):
        items = [[any_value(rng, 3)] for _ in range(4)]
        mirrors, traces, written = mirror(items, ""), [], list(map(json.dumps, items))
        assert common_prefix(mirrors, traces, items) == 4
        edit(rng, rng.choice(list(containers_in(rng.choice(items)))))
        changed = (index for index, item in enumerate(items) if json.dumps(item) != written[index])
        assert common_prefix(mirrors, traces, items) == next(changed, 4)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("size", [1, 5, 6, 85, 86, 22_000])  # a dict's index widens as it grows
def test_the_last_entry_is_read_at_any_size(storage, size):
    fields = storage({f"key{number}": "same" for number in range(size)})
    mirrors, traces = [mirror(fields, "")], []
    assert common_prefix(mirrors, traces, [fields]) == 1
    fields["renamed"] = fields.popitem()[1]
    assert common_prefix(mirrors, traces, [fields]) == 0


def test_an_attribute_that_is_set_shows_in_the_objects_dict():
    holder = Holder()
    holder.content = "before"
    items = [vars(holder)]
    mirrors, traces = mirror(items, ""), []
    assert common_prefix(mirrors, traces, items) == 1
    holder.content = "after"
    assert common_prefix(mirrors, traces, items) == 0
