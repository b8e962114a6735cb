import sys

import pytest
from counting import differential, samples

from budget.counting import load
from budget.counting.backends.libraries import SentencePieceCounter
from budget.errors import VocabularyError

RUNS = tuple(char * size for char in "▁\n" for size in range(2, 32))  # as Gemma has


def saved(folder, content):
    (folder / "tokenizer.model").write_bytes(content)
    return folder / "tokenizer.model"


@pytest.mark.parametrize("name", ["tokenizer.model.v1", "mistral_instruct_tokenizer_241114.model.v7"])
def test_mistrals_count_as_in_the_library(materials, name):
    path = materials / "mistral" / name
    texts = differential.texts() + differential.marked_up_texts()
    texts += differential.every_code_point(codes=differential.distinct_code_points())
    differential.assert_native_and_equal(path, SentencePieceCounter(path.read_bytes()).count, texts)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_dummy_prefix": False, "user_defined_symbols": (*RUNS, "\n", "<table>")},
        {"user_defined_symbols": ("▁▁", "▁▁▁▁", "<think>", "中"), "split_by_whitespace": False},
    ],
    ids=["plain", "like Gemma", "across spaces"],
)
def test_a_trained_model_counts_as_in_the_library(tmp_path, options):
    model = samples.sentencepiece_model(**options)
    texts = differential.texts()[::3] + differential.marked_up_texts()
    differential.assert_native_and_equal(saved(tmp_path, model), SentencePieceCounter(model).count, texts)


@pytest.mark.parametrize("options", [{"normalization_rule_name": "nfkc"}, {"byte_fallback": False}])
def test_another_sort_of_model_needs_the_library(cache_dir, tmp_path, monkeypatch, options):
    path = saved(tmp_path, samples.sentencepiece_model(**options))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "sentencepiece", None)
        with pytest.raises(VocabularyError, match="pip install sentencepiece"):
            load(path)
    assert load(path).backend == "sentencepiece"


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"[AB]", b"[CD]"), (b"[AB]", b"[A\0]"), (b"<0x41>", b"<0x4g>"), (b"<0x41>", b"<0x42>")],
    ids=["repeated", "zero", "broken byte", "repeated byte"],
)
def test_a_model_that_the_library_refuses_is_not_loaded(cache_dir, tmp_path, old, new):
    model = samples.sentencepiece_model(user_defined_symbols="[AB],[CD]")
    assert old in model
    broken = model.replace(old, new, 1)
    with pytest.raises(RuntimeError):
        SentencePieceCounter(broken)
    with pytest.raises(VocabularyError, match="is not a SentencePiece model"):
        load(saved(tmp_path, broken))
