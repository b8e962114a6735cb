"""The part of a log's report that says where the money went."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from budget.cli.logs.breakdown import (
    OUTPUT,
    OVERHEAD,
    PROMPTS,
    REPLIES,
    SIDE_CALLS,
    Breakdown,
    Share,
    ToolUse,
)
from budget.cli.logs.log import UNKNOWN_MODEL, Log
from budget.cli.screen import Screen, counted, dollars, percent, shortened
from budget.costs.spending import Spent

_LISTED, _MOST_TOOLS, _MOST_MISSES, _MOST_IN_JSON = 5, 10, 10, 20
_PART_NAMES = {
    OVERHEAD: "overhead: the system prompt and tools",
    PROMPTS: "prompts",
    REPLIES: "replies and reasoning, sent back",
    SIDE_CALLS: "the program's own calls, such as summaries",
    OUTPUT: "output",
}
_SAME_TALLY = 0.01  # the share by which two totals may differ unremarked

Row = dict[str, Any]


def describe(log: Log, found: Breakdown) -> dict[str, Any]:
    return {
        "program": log.program,
        "compactions": sum(context.restart == "compaction" for context in log.main.contexts),
        "spent": asdict(found.spent),
        "spent_by_model": {model: asdict(spent) for model, spent in found.by_model.items()},
        "spent_by_sub_agents": asdict(found.by_sub_agents),
        "spent_by_part": {name: _figures(found, [share]) for name, share in found.by_part.items()},
        "spent_by_tool": _by_tool(found),
        "heaviest_results": _heaviest_results(found, _MOST_IN_JSON),
        "repeated_calls": _repeated_calls(found),
        "cache_misses": _misses(found),
    }


def notes(log: Log, found: Breakdown) -> Iterator[str]:
    if log.own_usd and found.spent.usd and log.own_usd > (1 + _SAME_TALLY) * found.spent.usd:
        yield f"{log.program} itself counted {dollars(log.own_usd)}: it may not log all that it pays for"
    for model, spent in found.by_model.items():
        if model == UNKNOWN_MODEL:
            yield "the log names no model, so only tokens are shown: pass --model"
        elif spent.usd is None:
            yield f"no price is known for {model}, so only tokens are shown: give it `prices` in --config"


def show(screen: Screen, found: Breakdown) -> None:
    screen.say()
    _show_totals(screen, found)
    screen.say()
    _show_shares(screen, found)
    if results := _heaviest_results(found, _LISTED):
        screen.say()
        screen.table(
            ["cost", "tokens", f"heaviest of {counted(len(found.tool_uses), 'result')}"],
            [(dollars(row["usd"]), row["tokens"], _call(row)) for row in results],
        )
    if repeats := _repeated_calls(found):
        screen.say()
        total = counted(sum(row["repeats"] for row in repeats), "call")
        screen.table(
            ["cost", "tokens", "times", f"{total} made again, with the same result"],
            [(dollars(row["usd"]), row["tokens"], row["repeats"], _call(row)) for row in repeats[:_LISTED]],
        )
    screen.say()
    _show_misses(screen, found)


def _show_totals(screen: Screen, found: Breakdown) -> None:
    spent = found.spent
    price = "" if spent.usd is None else f" cost {dollars(spent.usd)} at list prices"
    screen.say(f"{counted(spent.requests, 'request')}{price}", "bold")
    rows = dict(found.by_model)
    if found.by_sub_agents.requests:
        rows["(of all that, by sub-agents)"] = found.by_sub_agents
    screen.table(
        ["cost", "requests", "input", "cached", "output", "model"],
        [(*_spent_cells(each), name) for name, each in rows.items()],
    )


def _spent_cells(spent: Spent) -> tuple[str | int, ...]:
    cached = percent(spent.cache_read_tokens, spent.input_tokens)
    return dollars(spent.usd), spent.requests, spent.input_tokens, cached, spent.output_tokens


def _show_shares(screen: Screen, found: Breakdown) -> None:
    rows = {f"{tool}, {counted(row['calls'], 'call')}": row for tool, row in _by_tool(found).items()}
    if len(rows) > _MOST_TOOLS:
        others = set(list(_by_tool(found))[_MOST_TOOLS - 1 :])
        rows = dict(list(rows.items())[: _MOST_TOOLS - 1])
        shares = (use.share for use in found.tool_uses if use.tool in others)
        rows[f"{len(others):,} other tools"] = _figures(found, shares)
    rows |= {_PART_NAMES[name]: _figures(found, [share]) for name, share in found.by_part.items()}
    whole = sum(map(_weight, rows.values()))
    screen.table(
        ["cost", "share", "tokens", "billed", "where it went"],
        [
            (dollars(row["usd"]), percent(_weight(row), whole), row["tokens"], row["billed_tokens"], name)
            for name, row in sorted(rows.items(), key=lambda item: -_weight(item[1]))
        ],
    )


def _show_misses(screen: Screen, found: Breakdown) -> None:
    if not (misses := _misses(found)):
        screen.say("No cache misses.")
        return
    heading = counted(len(misses), "cache miss", "cache misses")
    if found.spent.usd:
        usd = sum(row["usd"] for row in misses)
        heading += f" cost {dollars(usd)}, {percent(usd, found.spent.usd)} of the spend"
    dearest = heapq.nlargest(_MOST_MISSES, misses, key=lambda row: row["usd"] or row["tokens"] / 1e9)
    screen.table(
        ["cost", "tokens", "request", heading],
        [
            (dollars(row["usd"]), row["tokens"], row["request"], _whose(row) + row["cause"])
            for row in misses
            if row in dearest
        ],
    )
    if len(misses) > _MOST_MISSES:
        screen.say(f"These are the {_MOST_MISSES} dearest; --json has all.", "dim")


def _by_tool(found: Breakdown) -> dict[str, Row]:
    shares: defaultdict[str, list[Share]] = defaultdict(list)
    for use in found.tool_uses:
        shares[use.tool].append(use.share)
    rows = {tool: {"calls": len(each)} | _figures(found, each) for tool, each in shares.items()}
    return dict(sorted(rows.items(), key=lambda item: -_weight(item[1])))


def _heaviest_results(found: Breakdown, most: int) -> list[Row]:
    uses = heapq.nlargest(most, found.tool_uses, key=lambda use: use.result_tokens)
    return [_named(use) | _figures(found, [use.share]) | {"tokens": use.result_tokens} for use in uses]


def _repeated_calls(found: Breakdown) -> list[Row]:
    alike: defaultdict[tuple[str, int], list[ToolUse]] = defaultdict(list)
    for use in found.tool_uses:
        if use.repeats:
            alike[use.tool, use.arguments_hash].append(use)
    rows = (
        _named(uses[0]) | {"repeats": len(uses)} | _figures(found, (use.share for use in uses))
        for uses in alike.values()
    )
    return sorted(rows, key=_weight, reverse=True)


def _misses(found: Breakdown) -> list[Row]:
    return [
        {"agent": agent} | miss._asdict() | {"time": datetime.fromtimestamp(int(miss.time), UTC).isoformat()}
        for agent, miss in found.misses
    ]


def _figures(found: Breakdown, shares: Iterable[Share]) -> Row:
    total = Share()
    for share in shares:
        total.add(share)
    usd = None if found.spent.usd is None else total.usd
    return {"tokens": round(total.tokens), "billed_tokens": round(total.billed_tokens), "usd": usd}


def _weight(row: Row) -> float:
    return float(row["billed_tokens"] if row["usd"] is None else row["usd"])


def _named(use: ToolUse) -> Row:
    return {"tool": use.tool, "arguments": shortened(use.written_arguments)}


def _call(row: Row) -> str:
    return f"{row['tool']} {row['arguments']}"


def _whose(row: Row) -> str:
    return f"sub-agent {row['agent']}: " if row["agent"] else ""
