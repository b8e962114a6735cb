"""Text to measure on: Python's standard library, or a folder that you name."""

from __future__ import annotations

import json
import lzma
import random
import string
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MESSAGE_SIZE = 4000
SHORT_TEXT = "The build failed on line 12 of setup.py."  # 40 bytes
TEXT_KEYS = ("content", "text", "arguments", "thinking")


def read_text(path: Path) -> str:
    content = path.read_bytes()
    return (lzma.decompress(content) if path.suffix == ".xz" else content).decode("utf-8-sig", "replace")


def strings_in(value: Any, keys: tuple[str, ...] | None = None) -> Iterator[str]:
    """The strings at any depth of a JSON value, or only those under these keys."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        if not isinstance(item, str):
            yield from strings_in(item, keys)
        elif keys is None or key in keys:
            yield item.encode("utf-8", "replace").decode()


def messages_in(path: Path) -> list[str]:
    """The messages of a saved conversation, or any other file in parts the size of a message."""
    text = read_text(path)
    if ".json" in path.suffixes:
        return list(strings_in(json.loads(text), TEXT_KEYS))
    return [text[at : at + MESSAGE_SIZE] for at in range(0, len(text), MESSAGE_SIZE)]


def standard_library() -> list[Path]:
    return sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))


def messages(folder: Path | None = None) -> list[str]:
    """Each distinct message in a folder, or in the standard library's source."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file()) if folder else standard_library()
    found = list(dict.fromkeys(text for path in paths for text in messages_in(path)))
    if not found:
        raise SystemExit(f"{folder} holds no text")
    return found


def long_runs(size: int) -> dict[str, str]:
    """Texts that are a single piece, which is the worst case for merging."""
    letters = bytes(ord(string.ascii_lowercase[byte % 26]) for byte in range(256))
    return {
        "one letter": "a" * size,
        "spaces": " " * size,
        "one symbol": "=" * size,
        "random letters": random.Random(1).randbytes(size).translate(letters).decode(),
    }
