"""Memory over long work: a 2 GB stream through a cap, and 100,000 turns with compactions.

Usage: python benchmarks/endurance.py
"""

import gc
import itertools
import resource
import sys
import time

import corpus

import budget

STREAM_BYTES, TURNS, CHECKPOINTS = 2_000_000_000, 100_000, 5


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def cap_a_stream(texts: list[str]) -> None:
    chunk, counter = "".join(texts).encode()[:1_000_000], budget.counter("o200k_base")
    for size in STREAM_BYTES // 100, STREAM_BYTES:
        start = time.perf_counter()
        capped = budget.cap(itertools.repeat(chunk, size // len(chunk)), max_tokens=10_000, counter=counter)
        seconds = time.perf_counter() - start
        megabytes = capped.original_bytes / 1e6
        print(f"a stream of {megabytes:5,.0f} MB: {seconds:5.2f} s, peak {peak_megabytes():.0f} MB")


def run_many_turns(texts: list[str]) -> None:
    guard = budget.Guard(budget.Ledger("gpt-4o", config=budget.Config(microcompact_enabled=True)))
    request, compactions = {"messages": [{"role": "user", "content": "Read everything."}]}, 0
    for turn, text in zip(range(1, TURNS + 1), itertools.cycle(texts)):
        while (step := guard.before_request(request)).action == "compact":
            request, compactions = step.with_summary(f"{turn}: {text}"), compactions + 1
        guard.after_response({"prompt_tokens": step.snapshot.total})
        call = {"id": f"c{turn}", "type": "function", "function": {"name": "read", "arguments": str(turn)}}
        request["messages"].append({"role": "assistant", "content": text[:1_000], "tool_calls": [call]})
        request["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": f"{turn}: {text}"})
        if turn % (TURNS // CHECKPOINTS) == 0:
            gc.collect()
            memory = f"{len(gc.get_objects()):,} objects, peak {peak_megabytes():.0f} MB"
            print(f"turn {turn:7,}: {compactions:4} compactions, {memory}")


if __name__ == "__main__":
    messages = corpus.messages()
    cap_a_stream(messages)
    run_many_turns(messages)
