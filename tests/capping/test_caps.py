import errno
import io
import itertools
import os
import re
import stat
import tracemalloc

import pytest
from capping.cases import LOG, holds, limits, texts
from histories import CHAT, prose
from hypothesis import given, settings
from hypothesis import strategies as st

import budget


@settings(max_examples=500)
@given(texts, limits)
def test_every_limit_holds_and_what_fits_is_untouched(text, options):
    capped = budget.cap(text, **options)
    assert holds(capped.text, options)
    assert capped.truncated == (not holds(text, options))
    assert capped.truncated or capped.text == text
    assert (capped.tokens, capped.original_bytes) == (
        budget.counter(options["counter"]).count(capped.text),
        len(text.encode()),
    )
    assert budget.cap(capped.text, **options).text == capped.text


@given(texts, limits)
def test_the_marker_accounts_for_every_byte(text, options):
    found = re.fullmatch(
        r"(.*)\[\.\.\. ([\d,]+) bytes omitted \.\.\.\](.*)", budget.cap(text, **options).text, re.DOTALL
    )
    if found:
        start, end = found[1].removesuffix("\n"), found[3].removeprefix("\n")
        assert text.startswith(start)
        assert text.endswith(end)
        missing = len(text.encode()) - len((start + end).encode())
        assert missing - int(found[2].replace(",", "")) in (0, 1)  # the line end may be the text's own


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\u2028"])
def test_a_line_end_that_makes_way_for_the_marker_counts_as_omitted(line_end):
    capped = budget.cap(f"one{line_end}two", max_lines=1)
    lines = "lines 1-2" if "\n" in line_end else "line 1"
    assert capped.text == f"one[... {len(line_end.encode()) + 3} bytes omitted in {lines} ...]"


@given(st.binary(max_size=40), st.integers(1, 400), st.integers(1, 99), limits)
def test_a_stream_is_capped_like_its_bytes(unit, repeats, chunk, options):
    data = unit * repeats
    expected = budget.cap(data, **options)
    assert holds(expected.text, options)
    assert budget.cap(io.BytesIO(data), **options) == expected
    assert budget.cap((data[at : at + chunk] for at in range(0, len(data), chunk)), **options) == expected


@pytest.mark.parametrize("keep", ["both", "head", "tail"])
@pytest.mark.parametrize("text", [LOG, "a" * 90_000, "日本語のテキスト" * 900], ids=["log", "run", "cjk"])
def test_the_room_is_used(text, keep):
    assert budget.cap(text, max_tokens=1_000, counter="o200k_base", keep=keep).tokens > 970
    assert len(budget.cap(text, max_bytes=4_000, keep=keep).text.encode()) > 3_880


def test_cuts_fall_on_line_ends():
    kept = budget.cap(LOG, max_tokens=300).text.splitlines()
    assert len(set(kept) - set(LOG.splitlines())) == 1
    assert len(budget.cap(LOG, max_lines=21).text.splitlines()) == 21


def test_tokenizing_follows_the_cap():
    seen = []
    budget.cap(LOG * 100, max_tokens=100, counter=lambda text: seen.append(len(text)) or len(text) // 4)
    assert max(seen) < 5_000


def test_a_stream_takes_constant_memory():
    budget.counter("estimate")
    tracemalloc.start()
    capped = budget.cap(itertools.repeat(LOG.encode(), 1_000), max_tokens=1_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert capped.original_bytes == 1_000 * len(LOG)
    assert peak < 3_000_000


@pytest.mark.parametrize("wrap", [bytes, io.BytesIO])
def test_the_whole_output_is_spilled_for_its_owner_alone(tmp_path, wrap):
    data = b"\xff" + LOG.encode()
    capped = budget.cap(wrap(data), max_bytes=1_000, spill_dir=tmp_path / "new" / "{}")
    assert capped.path.read_bytes() == data
    assert f"full output: {capped.path} " in capped.text
    assert stat.S_IMODE(capped.path.stat().st_mode) == 0o600


def test_what_fits_is_not_spilled(tmp_path):
    assert budget.cap(io.BytesIO(b"short"), max_bytes=100, spill_dir=tmp_path).path is None
    assert not list(tmp_path.iterdir())


def test_an_unwritable_folder_promises_no_file(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.warns(budget.BudgetWarning, match="not saved"):
        assert budget.cap(LOG, max_bytes=500, spill_dir=tmp_path / "taken") == budget.cap(LOG, max_bytes=500)


def test_a_full_disk_promises_no_file_and_leaves_none(tmp_path, monkeypatch):
    class Filling(io.FileIO):
        def write(self, data):
            if self.tell():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data)

    monkeypatch.setattr(os, "fdopen", Filling)
    with pytest.warns(budget.BudgetWarning, match="No space left"):
        capped = budget.cap(iter([LOG, LOG, LOG]), max_bytes=500, spill_dir=tmp_path)
    assert capped == budget.cap(LOG * 3, max_bytes=500)
    assert not list(tmp_path.iterdir())


def test_a_limit_may_come_from_a_snapshot():
    size = budget.Ledger("gpt-4o").measure([CHAT.user(prose(96))]).per_message[0]
    assert budget.cap(LOG, max_tokens=size) == budget.cap(LOG, max_tokens=100)


def test_half_a_surrogate_pair_is_replaced():
    assert budget.cap("ok \ud83d").text == "ok \ufffd"


@pytest.mark.parametrize(
    ("output", "options", "named"),
    [
        ({"a": 1}, {}, "dict"),
        ([1], {}, "int"),
        ("", {"max_lines": -1}, "max_lines"),
        ("", {"keep": "all"}, "keep"),
    ],
)
def test_bad_arguments_are_named(output, options, named):
    with pytest.raises(budget.ConfigError, match=named):
        budget.cap(output, **options)


def test_parallel_results_share_half_the_room_and_spill_once(tmp_path):
    ledger = budget.Ledger("gpt-4o", context_window=32_000, config=budget.Config(spill_dir=tmp_path))
    half = (28_000 - ledger.measure(CHAT.request(system=prose(4_000))).overhead) // 2
    capped = ledger.cap_all(["short", *(io.BytesIO(LOG.encode()) for _ in range(6))])
    assert capped[0].text == "short"
    assert 0.97 * half < sum(each.tokens for each in capped) <= half
    assert [path.read_text() for path in tmp_path.iterdir()] == [LOG] * 6


def test_the_notice_names_exactly_the_lines_that_are_not_whole():
    lines = [f"unit {number} done" for number in range(1, 2_001)]
    for keep in ("both", "head", "tail"):
        text = budget.cap("\n".join(lines), max_tokens=200, keep=keep).text
        first, last = map(int, re.search(r"in lines (\d+)-(\d+)", text).groups())
        assert [line for line in text.splitlines() if "omitted" not in line] == lines[: first - 1] + lines[
            last:
        ]


@pytest.mark.parametrize(
    "error",
    ["kiln.c:41:9: error: 'glaze' undeclared", "FAILED tests/test_kiln.py::test_heat", "KeyError: 'glaze'"],
)
@pytest.mark.parametrize("chunk", [None, 7, 4_096])
def test_an_error_in_the_middle_of_a_log_is_kept_however_it_arrives(error, chunk):
    noise = "compiled with no errors\n" * 5_000
    log = f"{noise}{error}\n{noise}"
    output = (log[at : at + chunk] for at in range(0, len(log), chunk)) if chunk else log
    capped = budget.cap(output, max_tokens=300, max_lines=20)
    assert f"...]\n[line 5001] {error}\n" in capped.text
    assert capped.tokens <= 300
    assert len(capped.text.splitlines()) <= 20


def test_a_repeated_error_does_not_crowd_out_another():
    log = "".join(f"ERROR retry {number}\n" for number in range(5_000))
    assert "fatal: disk full" in budget.cap(f"{log}fatal: disk full\n{log}", max_tokens=400).text
