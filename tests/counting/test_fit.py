import pytest
from counting import differential
from hypothesis import given
from hypothesis import strategies as st

from budget.counting import fit_head, fit_tail, load

SPECS = ["o200k_base", "estimate", differential.SMOLLM, len]


@pytest.mark.parametrize("spec", SPECS, ids=str)
@given(st.text(differential.EVERY_CLASS, max_size=300), st.integers(0, 200))
def test_a_cut_fits_and_one_more_character_would_not(spec, text, limit):
    counter, data = load(spec), text.encode()
    head = data[: fit_head(counter, data, limit)].decode()
    tail = data[len(data) - fit_tail(counter, data, limit) :].decode()
    assert max(counter.count(head), counter.count(tail)) <= limit
    assert head == text or counter.count(text[: len(head) + 1]) > limit
    assert tail == text or counter.count(text[-len(tail) - 1 :]) > limit


@pytest.mark.parametrize("spec", SPECS, ids=str)
@pytest.mark.parametrize("unit", ["a", " ", "中文", "😀", "word "])
def test_a_cut_uses_its_room_inside_one_piece(spec, unit):
    counter, data = load(spec), (unit * 200_000).encode()
    assert 497 <= counter.count(data[: fit_head(counter, data, 500)]) <= 500
    assert 497 <= counter.count(data[-fit_tail(counter, data, 500) :]) <= 500


@pytest.mark.parametrize("fit", [fit_head, fit_tail])
def test_the_work_follows_the_limit(fit):
    sizes = []

    def count(text):
        sizes.append(len(text))
        return load("o200k_base").count(text)

    size = fit(load(count), " ".join(differential.PROSE).encode() * 20_000, 2000)
    assert sum(sizes) < 20 * size


def test_limits_at_the_extremes():
    assert [fit_head(load("estimate"), b"hello", limit) for limit in (-1, 0, 10**30)] == [0, 0, 5]
    assert fit_tail(load("estimate"), b"", 5) == 0


def test_a_counters_error_comes_through():
    with pytest.raises(ZeroDivisionError):
        fit_head(load(lambda text: 1 // 0), b"hello", 3)
