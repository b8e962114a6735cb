"""Measure tool sets tool by tool, and fail if they take too much."""

from __future__ import annotations

import argparse
from typing import Any

from budget.accounting.ledger import Ledger, opening_request
from budget.accounting.snapshot import Snapshot, basis_of, limit_of
from budget.cli import inputs, report
from budget.cli.mcp_client import list_tools
from budget.cli.mcp_config import Server, server_named, servers_in
from budget.cli.screen import Screen, counted, dollars, percent, print_json, progress
from budget.formats.mirror import mirror
from budget.formats.node import Node
from budget.formats.tools import read_tools

_WRAPPERS = ("request", "result", "toolConfig", "config", "tools")  # outermost first
_MESSAGE_KEYS = ("role", "parts", "call_id", "message", "payload")  # no tool has these
_REQUESTS = 1_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a list of tools, JSON that has one in `tools`, or an .mcp.json",
    )
    parser.add_argument("--model", required=True, metavar="M", help="the model to measure them for")
    parser.add_argument("--system", metavar="FILE", help="a system prompt, as text")
    parser.add_argument(
        "--max-tokens", type=inputs.whole_number, metavar="N", help="exit 1 above this overhead"
    )
    parser.add_argument(
        "--mcp", action="append", default=[], metavar="SERVER", help="ask this MCP server: a command or a URL"
    )
    parser.add_argument(
        "--start", action="store_true", help="run the commands in an .mcp.json, and contact its URLs"
    )
    inputs.add_config_argument(parser)
    inputs.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> bool:
    if not (arguments.files or arguments.mcp or arguments.system):
        raise inputs.InputError("nothing to measure: name a FILE, --mcp or --system")
    tools, servers = _read_files(arguments.files)
    if servers and not arguments.start:
        _list_servers(servers, as_json=arguments.json)
        raise inputs.InputError(
            "no server was started or contacted: read the file, and if you trust them all, pass --start"
        )
    system = inputs.read_text(arguments.system).replace("\r\n", "\n") if arguments.system else None
    ledger = Ledger(arguments.model, config=inputs.config_for(arguments))
    served, failures = _ask([*servers, *map(server_named, arguments.mcp)])
    if failures and not served:
        raise inputs.InputError("; ".join(failures))

    snapshot = ledger.measure(opening_request(tools + served, system))
    is_within = arguments.max_tokens is None or snapshot.overhead <= arguments.max_tokens
    if arguments.json:
        more = {"max_tokens": arguments.max_tokens, "exceeded": not is_within}
        print_json(report.describe(ledger, snapshot) | more | {"usd_per_thousand_requests": _cost(snapshot)})
    else:
        _show(Screen(), ledger, snapshot, None if failures else arguments.max_tokens)
    if failures:
        raise inputs.InputError(f"the figures leave out {'; '.join(failures)}")
    return is_within


def _read_files(paths: list[str]) -> tuple[list[Any], list[Server]]:
    tools, servers = [], []
    for path in paths:
        saved, name = inputs.read_json_with_comments(path), inputs.display_name(path)
        if (named := servers_in(saved, name)) is not None:
            if not named:
                raise inputs.InputError(f"{name}: names no server that is enabled")
            servers += named
        else:
            with inputs.blaming(path):
                tools += _tools_in(saved, name)
    return tools, servers


def _tools_in(found: Any, name: str) -> list[Any]:
    for key in _WRAPPERS:
        if isinstance(found, dict) and key in found:
            found = found[key]
    if not isinstance(found, list):
        raise inputs.InputError(f"{name}: holds no list of tools")
    if any(isinstance(entry, dict) and not entry.keys().isdisjoint(_MESSAGE_KEYS) for entry in found):
        raise inputs.InputError(f"{name}: holds messages, not tools; `budget report` reads those")
    read_tools(Node(mirror({"tools": found}, ""), ""))  # now, while it is known which file is to blame
    return found


def _list_servers(servers: list[Server], *, as_json: bool) -> None:
    if as_json:
        print_json({"servers": {server.name: server.shown() for server in servers}})
        return
    screen = Screen()
    for server in servers:
        screen.say(f"{server.name}: {server.shown()}")


def _ask(servers: list[Server]) -> tuple[list[Any], list[str]]:
    """The tools of those that answer, and what went wrong with the others."""
    tools, failures = [], []
    for server in progress(servers, "Asking MCP servers"):
        prefix = f"mcp__{server.name}__" if server.name else ""  # as Claude Code and Codex send them
        try:
            tools += [tool | {"name": prefix + tool["name"]} for tool in list_tools(server)]
        except inputs.InputError as error:
            failures.append(str(error))
    return tools, list(dict.fromkeys(failures))


def _cost(snapshot: Snapshot) -> dict[str, float] | None:
    rates, tokens = basis_of(snapshot).rates(), _REQUESTS * snapshot.overhead
    return {"uncached": tokens * rates.input, "cached": tokens * rates.cache_read} if rates else None


def _show(screen: Screen, ledger: Ledger, snapshot: Snapshot, max_tokens: int | None) -> None:
    report.show_heading(screen, ledger, snapshot)
    screen.say()
    sizes = sorted(snapshot.per_tool.items(), key=lambda tool: -tool[1])
    shared = snapshot.tools - sum(snapshot.per_tool.values())
    others = {"(shared by the tools)": shared, "(system prompt and framing)": snapshot.system}
    sizes += [(name, tokens) for name, tokens in others.items() if tokens]
    cost, whole = _cost(snapshot), snapshot.overhead
    rows = [
        (
            tokens,
            percent(tokens, whole),
            dollars(cost["uncached"] * tokens / (whole or 1) if cost else None),
            name,
        )
        for name, tokens in sizes
    ]
    screen.table(["tokens", "share", "per 1,000", counted(len(snapshot.per_tool), "tool")], rows)
    screen.say()
    if limit_of(snapshot):
        screen.say(
            f"Every request starts at {percent(whole, snapshot.limit)} of the limit of {snapshot.limit:,}."
        )
    if cost:
        cached = f", or {dollars(cost['cached'])} from a warm cache" * (cost["cached"] < cost["uncached"])
        screen.say(f"Each 1,000 requests pay {dollars(cost['uncached'])} for this{cached}.")
    else:
        screen.say(f"No price is known for {ledger.model}: give it `prices` in --config.")
    for remark in [*report.tool_advice(snapshot), *(f"Note: {note}" for note in snapshot.notes)]:
        screen.say(remark)
    if max_tokens is not None and whole > max_tokens:
        screen.say(f"Over the budget of {max_tokens:,} by {whole - max_tokens:,}.", "bold red")
    elif max_tokens is not None:
        screen.say(f"Within the budget of {max_tokens:,}.", "green")
