"""Write what the installed release stores, and how it went on from there. Usage: write_fixtures.py NAME

Run it once for each release, with that release installed. tests/test_upgrade.py opens every such file.
"""

import base64
import dataclasses
import json
import lzma
import pickle
import sys
import warnings
from pathlib import Path

import budget

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from histories import ANTHROPIC, CHAT, RESPONSES, WRITERS, Turn, prose, reads

CLEARING = {"microcompact_enabled": True, "micro_keep_recent": 2}


def figures(snapshot):
    names = (
        "total",
        "overhead",
        "system",
        "tools",
        "unexplained",
        "conversation",
        "margin",
        "limit",
        "notes",
    )
    lists = {"per_message": snapshot.per_message.tolist(), "per_tool": dict(snapshot.per_tool)}
    return json.loads(json.dumps({name: getattr(snapshot, name) for name in names} | lists))


def next_step(guard, request):
    try:
        step = guard.before_request(request)
    except budget.ContextOverflowError as error:
        return {"action": "stop", "attempts": error.attempts}
    sizes = {"total": step.snapshot.total, "limit": step.snapshot.limit}
    return sizes | {"action": step.action, "request": step.request, "again": "fetched again" in step.reason}


def seasoned(writer, model=None, thinking="", window=6_000):
    """A guard that has learned a window, a rate and a hidden prompt, and has cleared results."""
    model = model or writer.model
    guard = budget.Guard(budget.Ledger(model, context_window=16_000, config=budget.Config(**CLEARING)))
    for turns in range(1, 18):
        history = reads(min(turns, 3), 300, thinking=thinking) + reads(turns - 3, 300, 3)
        request = writer.request(history, max_output=500)
        size = 400 + round(1.1 * budget.Ledger(model).measure(guard.before_request(request).request).total)
        if size > window:
            guard.after_error(RuntimeError(f"prompt is too long: {size} tokens > {window} maximum"))
        else:
            guard.after_response(size)
    request[writer.key] += writer.items(reads(1, 300))
    return guard, request


def guards():
    """Each with the usage that it awaits, if any, and its next request."""
    for writer in WRITERS:
        yield f"seasoned {writer}", *seasoned(writer), None
    yield "bound thinking", *seasoned(ANTHROPIC, "claude-fable-5-1", "Hm.", window=9_800), None

    def fresh(**options):
        return budget.Guard(budget.Ledger("gpt-4o", context_window=8_000, **options))

    small, large = CHAT.request(reads(4, 300)), CHAT.request(reads(16, 500))
    yield "unused", fresh(counter=len), small, None
    guard = fresh()
    yield "awaiting a response", guard, small, guard.before_request(small).snapshot.total + 900
    guard = fresh()
    guard.before_request(small)
    guard.after_error(RuntimeError("prompt is too long"))
    yield "refused", guard, small, None
    guard = fresh(config=budget.Config(max_failures=1))
    guard.before_request(large)
    yield "out of attempts", guard, large, None
    guard = budget.Guard(budget.Ledger("gpt-5"))
    guard.before_request(RESPONSES.request())
    guard.after_response({"input_tokens": 90, "output_tokens": 2_000})
    yield "history on the server", guard, RESPONSES.request() | {"previous_response_id": "r1"}, None


def steps():
    """Send steps with cleared results, and compact steps that need bridges or move a cache marker."""
    for writer in WRITERS:
        config = budget.Config(**CLEARING)
        guard = budget.Guard(budget.Ledger(writer.model, context_window=4_000, config=config))
        yield f"send {writer}", guard.before_request(writer.request(reads(12, 300)))

        talk = [Turn(text=prose(400, n), user=prose(200, n)) for n in range(7)]
        request = writer.request(talk)
        first = request[writer.key][0]
        if writer is ANTHROPIC:
            first["content"] = [{"type": "text", "text": "Fix it.", "cache_control": {"type": "ephemeral"}}]
        guard = budget.Guard(budget.Ledger(writer.model, context_window=4_000))
        yield f"compact {writer}", guard.before_request(request)

        if hasattr(guard, "compact"):
            pinned = request[writer.key][-13:-11]  # a user's message and its answer
            guard = budget.Guard(budget.Ledger(writer.model, context_window=8_000), pin=pinned.__contains__)
            yield f"pinned {writer}", guard.compact(request)


def step_contents(step):
    names = ("action", "request", "reason", "old_messages", "cleared")
    contents = {name: getattr(step, name) for name in names}
    contents["sizes"] = [step.snapshot.total, step.snapshot.limit]
    if step.action == "compact":
        contents["summarised"] = step.with_summary("Done.")
    return json.loads(json.dumps(contents))


def stored(value):
    return base64.b64encode(pickle.dumps(value)).decode()


def fixtures():
    found = {"guards": {}}
    for name, guard, request, usage in guards():
        state = guard.state() if hasattr(guard, "state") else None
        found["guards"][name] = {"pickle": stored(guard), "state": state, "request": request, "usage": usage}
        if usage:
            guard.after_response(usage)
        found["guards"][name]["then"] = next_step(guard, request)

    guard, request = seasoned(ANTHROPIC)
    ledger, shorter = guard.ledger, ANTHROPIC.request(reads(3, 300))
    before, after = ledger.measure(request), ledger.measure(shorter)
    delta = budget.shrink_delta(before, after)
    found["snapshots"] = {
        "pickle": stored((ledger, before, after, delta)),
        "then": [figures(before), figures(after)],
    }
    found["snapshots"]["appended"] = ledger.append(ANTHROPIC.user("Go on.")).total

    step = budget.Guard(budget.Ledger("gpt-4o", context_window=8_000)).before_request(
        CHAT.request(reads(13, 500))
    )
    try:
        budget.Guard(budget.Ledger("gpt-4o", context_window=80)).before_request(
            CHAT.request(task="word " * 99)
        )
    except budget.ContextOverflowError as error:
        found["others"] = {"pickle": stored((step, error)), "summarised": step.with_summary("Done.")}
    found["steps"] = {name: {"pickle": stored(step), "then": step_contents(step)} for name, step in steps()}
    counters = [budget.counter(spec) for spec in ("o200k_base", "estimate", "gemini-2.5-flash", len)]
    found["counters"] = {
        "pickle": stored(counters),
        "then": [each.count("Grüße, 世界! 123") for each in counters],
    }
    values = [
        budget.Config(context_window=9_000, compactable_tools=["read"], spill_dir="spill"),
        budget.cap("line\n" * 99, max_lines=3),
        budget.parse_overflow("prompt is too long: 210000 tokens > 200000 maximum"),
    ]
    found["values"] = {"pickle": stored(values), "then": list(map(dataclasses.asdict, values))}
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Path(__file__).with_name(f"{sys.argv[1]}.json.xz").write_bytes(
        lzma.compress(json.dumps(fixtures()).encode())
    )
