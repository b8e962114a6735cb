"""Showing an MCP server's command or URL. A secret can stand anywhere, so all is hidden that may be one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

HIDDEN = "***"

_URL = re.compile(
    r"(?P<scheme>[a-z][\w+.-]*://)(?P<user>.*@)?(?P<host>[\w.-]+|\[[\da-f:]+\])(?P<port>:\d+)?(?P<rest>[/?#].*)?"
)
_USUAL_SEGMENT = re.compile(r"|mcp|sse|api|v\d")
_FLAG = re.compile(r"-[A-Za-z]|--[a-z][a-z-]{0,30}")
_NAME = re.compile(r"[A-Z_]+|--[a-z][a-z-]{0,30}")  # before an equals sign
_WHAT_IS_RUN = re.compile(r"[\w@./\\~:+-]+")  # a package, an image, a module or a script
_REFERENCE = re.compile(r"\$\{[\w:-]+\}|\{(env|file):[^}]+\}")
# What launchers such as npx, uvx, docker and python take before the thing that they run.
_FLAGS_WITHOUT_SECRET = {"-y", "--yes", "-i", "--rm", "--init", "-q", "-u", "-m"}
_LAUNCHER = re.compile(
    r"(npx|npm|pnpm|bunx?|deno|node|uvx?|pipx|python[\d.]*|docker|podman|go|env|cmd)(\.exe)?|run|exec|dlx|tool|/c"
)


def shown_url(url: str) -> str:
    parts = _URL.fullmatch(url)
    if parts is None:
        return HIDDEN
    path, *query = re.split(r"[?#]", parts["rest"] or "", maxsplit=1)
    segments = (each if _USUAL_SEGMENT.fullmatch(each) else HIDDEN for each in path.split("/"))
    shown = parts["scheme"]
    if parts["user"]:
        shown += f"{HIDDEN}@"
    shown += parts["host"] + (parts["port"] or "") + "/".join(segments)
    return f"{shown}?{HIDDEN}" if query else shown


def shown_command(command: Sequence[str]) -> Iterator[str]:
    """Word by word: the program, what it runs, names of flags and variables, hosts, and real paths."""
    is_launching = bool(_LAUNCHER.fullmatch(os.path.basename(command[0])))
    yield command[0] if _WHAT_IS_RUN.fullmatch(command[0]) or os.path.exists(command[0]) else HIDDEN
    for before, word in pairwise(command):
        is_value = bool(_FLAG.fullmatch(before)) and before not in _FLAGS_WITHOUT_SECRET
        name, equals, _ = word.partition("=")
        if _URL.fullmatch(word):
            yield shown_url(word)
        elif equals and _NAME.fullmatch(name):
            yield f"{name}={HIDDEN}"
        elif _FLAG.fullmatch(word) or _is_reference(before, word) or _is_a_path(word):
            yield word
        elif is_launching and not is_value and _WHAT_IS_RUN.fullmatch(word):
            is_launching = bool(_LAUNCHER.fullmatch(word))
            yield word
        else:
            is_launching = False  # it may have been the code to run
            yield HIDDEN


def _is_reference(before: str, word: str) -> bool:
    """To a variable, with no default."""
    if before in ("-e", "--env") and _NAME.fullmatch(word):
        return True
    return bool(_REFERENCE.fullmatch(word)) and ":-" not in word


def _is_a_path(word: str) -> bool:
    return word in (".", "..") or (os.sep in word and os.path.exists(os.path.expanduser(word)))
