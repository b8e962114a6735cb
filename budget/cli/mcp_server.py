"""Asking a real MCP server for its tools."""

from __future__ import annotations

import os
import shlex
import tempfile
from importlib.util import find_spec
from typing import Any, TextIO

from budget.cli.inputs import InputError

_TIMEOUT_SECONDS = 60  # long enough for `npx` or `uvx` to install the server first


def list_tools(command: str) -> list[Any]:
    if find_spec("mcp") is None:
        raise InputError("--mcp needs the MCP SDK: install token-budget with its `mcp` extra")
    import asyncio
    import logging

    logging.getLogger("mcp").addHandler(logging.NullHandler())  # it logs a traceback for each stray line
    # What the server writes is not ours to print, but its last line is the best account of a failure.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            return asyncio.run(asyncio.wait_for(_ask(command, log), _TIMEOUT_SECONDS))
        except Exception as error:  # the SDK raises its own errors, the system's, and groups of both
            log.seek(0)
            last_words = log.read().strip().rpartition("\n")[2]
            raise InputError(f"--mcp {command}: {last_words or _cause(error)}") from error


async def _ask(command: str, log: TextIO) -> list[Any]:
    import mcp

    program, *arguments = shlex.split(command, posix=os.name != "nt") or [""]
    server = mcp.StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
    async with mcp.Client(mcp.stdio_client(server, log)) as client:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
    return tools


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return f"no answer in {_TIMEOUT_SECONDS} s" if isinstance(error, TimeoutError) else str(error)
