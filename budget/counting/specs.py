"""From what a user names to a counter."""

from __future__ import annotations

import os
import sys

from budget.counting.base import Counter
from budget.counting.estimates import estimate
from budget.counting.once import load_once
from budget.counting.tables import open_table
from budget.errors import ConfigError, VocabularyError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import tiktoken

    from budget.counting.vocabulary import Vocabulary

ENCODINGS = ("o200k_base", "o200k_harmony", "cl100k_base", "p50k_base", "p50k_edit", "r50k_base", "gpt2")
_TOKENIZER_FILE = "tokenizer.json"


def names_counter(spec: str) -> bool:
    """Whether `load` takes this string. It does not take a model's name."""
    return (
        spec == "estimate"
        or spec in ENCODINGS
        or spec.startswith(("hf:", "ctok:"))
        or spec.lower().endswith(".json")
        or os.path.isfile(os.path.join(os.path.expanduser(spec), _TOKENIZER_FILE))
    )


def load(spec: object) -> Counter:
    """The counter for any spec but a model's name. Raises VocabularyError if it cannot be fetched or read."""
    if isinstance(spec, Counter):
        return spec
    if isinstance(spec, str):
        return _load_named(spec)
    if isinstance(spec, os.PathLike):
        return _load_path(os.fsdecode(spec))
    if _is_a(spec, "tiktoken", "Encoding"):
        return _load_encoding(spec)  # type: ignore[arg-type]
    if _is_a(spec, "tokenizers", "Tokenizer"):
        return _load_tokenizer(spec)
    if _is_a(getattr(spec, "backend_tokenizer", None), "tokenizers", "Tokenizer"):
        return _load_tokenizer(spec.backend_tokenizer)  # type: ignore[attr-defined]  # from transformers
    if callable(spec):
        from budget.counting.functions import FunctionCounter

        return FunctionCounter(spec)
    raise ConfigError(
        "a counter is given as a name, a path, a tiktoken.Encoding, a tokenizers.Tokenizer or a function, "
        f"not as {type(spec).__name__}"
    )


def _is_a(value: object, module: str, class_name: str) -> bool:
    """An isinstance that imports nothing: whoever has an instance has imported its module."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def _load_named(name: str) -> Counter:
    if name == "estimate":
        return estimate("generic")
    if name in ENCODINGS:
        return load_once(name, lambda: open_table(name, lambda: _read_encoding(name)), (load, (name,)))
    if name.startswith("ctok:"):
        from budget.counting.functions import CtokCounter

        return load_once(name, lambda: CtokCounter(name.removeprefix("ctok:")), (load, (name,)))
    if name.startswith("hf:"):
        from budget.counting.tokenizer_files import open_from_hub

        return load_once(name, lambda: open_from_hub(name), (load, (name,)))
    return _load_path(name)


def _read_encoding(name: str) -> Vocabulary:
    from budget.counting.encodings import read_encoding

    return read_encoding(name)


def _load_path(given: str) -> Counter:
    from budget.counting.tokenizer_files import open_file

    path = os.path.abspath(os.path.expanduser(given))
    if os.path.isdir(path):
        path = os.path.join(path, _TOKENIZER_FILE)
    try:
        status = os.stat(path)
    except OSError as error:
        raise VocabularyError(f"cannot read {path}: {error.strerror}") from error
    return load_once((path, status.st_mtime_ns, status.st_size), lambda: open_file(path), (load, (path,)))


def _load_encoding(encoding: tiktoken.Encoding) -> Counter:
    from budget.counting.encodings import fingerprint, is_published, open_encoding

    if encoding.name in ENCODINGS and is_published(encoding):
        return load_once(
            encoding.name, lambda: open_encoding(encoding, encoding.name), (load, (encoding.name,))
        )
    name = fingerprint(encoding)
    return load_once(name, lambda: open_encoding(encoding, name), (load, (encoding,)))


def _load_tokenizer(tokenizer: Any) -> Counter:
    return _load_json(tokenizer.to_str().encode())  # a copy, since the tokenizer may be changed later


def _load_json(content: bytes) -> Counter:
    from budget.counting.tokenizer_files import open_json
    from budget.counting.vocabulary import digest

    return load_once(digest(content), lambda: open_json(content, "the tokenizer"), (_load_json, (content,)))
