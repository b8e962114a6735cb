"""What `economize` takes off the bill of recorded conversations, and how often the agent misses something.

    python benchmarks/savings.py FOLDER

Each file in the folder is xz-compressed JSON: `messages` in OpenAI's chat shape (or a `request` that holds
them), and if they are known, the `seconds` at which each reply came. No model runs. docs/spending-less.md has
the method.
"""

import argparse
import json
import lzma
import re
import warnings
from dataclasses import replace
from functools import cache
from itertools import count
from multiprocessing import Pool
from pathlib import Path

import budget
from budget.accounting.snapshot import basis_of
from budget.capping.arguments import texts_in, value_of

MODELS = {"claude-sonnet-4-6": {"cache_control": {"type": "ephemeral"}}, "gpt-5.4": {}}
POLICIES = ("unmanaged", "masking", "defaults", "economize")
SYSTEM = {"role": "system", "content": " word" * 15_000}
START = 1_790_000_000
SECONDS_A_TURN = 20  # where a recording has no times
MASKED_AT_ONCE = 40
NEVER_MASKED = 20
LOOK_UP_TOKENS = 1_000


@cache
def quotable_in(text):
    """What a reply could copy from it: names from code, and lines of 40 characters or more."""
    names = re.findall(r"\b(?=[\w-]*(?:[_\d]|[a-z][A-Z]))[A-Za-z_][\w-]{7,}", text)
    lines = (line.lstrip("0123456789 \t→:").rstrip() for line in text.splitlines())
    return frozenset(names).union(line for line in lines if len(line) >= 40)


@cache
def texts_in_arguments(arguments):
    return texts_in(value_of(arguments))


def texts_of(message):
    yield from texts_in(message.get("content"))
    for call in message.get("tool_calls") or ():
        yield from texts_in_arguments(call["function"]["arguments"])


def quotable(message):
    return frozenset().union(*map(quotable_in, texts_of(message)))


class Agent:
    """Sends a history under one policy, to a provider that bills as the cache model expects."""

    def __init__(self, model, policy):
        self.policy = policy
        self.settings = MODELS[model]
        self.now = START
        self.history = [SYSTEM]
        self.unmasked = []
        self.provider = budget.Ledger(model, clock=lambda: self.now)
        config = budget.Config(economize=policy == "economize")
        self.guard = budget.Guard(budget.Ledger(model, config=config, clock=lambda: self.now))
        self.is_guarded = policy in ("defaults", "economize")

    def add(self, message):
        message = dict(message)
        self.history.append(message)
        if message["role"] != "tool":
            return
        if self.is_guarded:
            capped = self.guard.ledger.cap(message["content"] or "")
            message["content"] = capped.blocks or capped.text
        self.unmasked.append(message)
        if self.policy == "masking" and len(self.unmasked) == MASKED_AT_ONCE + NEVER_MASKED:
            for result in self.unmasked[:MASKED_AT_ONCE]:
                result["content"] = "[masked]"
            del self.unmasked[:MASKED_AT_ONCE]

    def send(self, output_tokens):
        """The messages that the provider saw."""
        request = self.settings | {"messages": self.history}
        if self.is_guarded:
            while (step := self.guard.before_request(request)).action == "compact":
                self.bill(step.summary_request or step.request, 1_500)
                request = step.with_summary(" word" * 1_500)
                self.history = request["messages"]
            request = step.request
        usage = self.bill(request, output_tokens)
        if self.is_guarded:
            self.guard.after_response(usage)
        return request["messages"]

    def bill(self, request, output_tokens):
        usage = basis_of(self.provider.measure(request)).expected_usage()
        usage = replace(usage, output_tokens=output_tokens)
        self.provider.observe(usage)
        return usage

    def look_up(self, missing):
        call_id = f"look_up_{len(self.history)}"
        call = {
            "id": call_id,
            "type": "function",
            "function": {"name": "look_up", "arguments": f'"{call_id}"'},
        }
        self.add({"role": "assistant", "tool_calls": [call]})
        content = "\n".join([*sorted(missing), " word" * LOOK_UP_TOKENS])
        self.add({"role": "tool", "tool_call_id": call_id, "content": content})
        self.send(100)


def replay(path, model, policy):
    """Dollars, turns, and those of them that missed something."""
    warnings.simplefilter("ignore", budget.BudgetWarning)
    recording = json.loads(lzma.decompress(path.read_bytes()))
    times = iter(recording.get("seconds") or count(0, SECONDS_A_TURN))
    agent = Agent(model, policy)
    known = set()
    turns = 0
    misses = 0
    for message in recording.get("request", recording)["messages"]:
        if message["role"] == "assistant":
            agent.now = START + next(times)
            seen = agent.send(sum(map(agent.provider.counter.count, texts_of(message))))
            missing = known & quotable(message)
            for text in (text for earlier in reversed(seen) for text in texts_of(earlier) if missing):
                missing -= quotable_in(text)
            if missing:
                agent.look_up(missing)
            turns += 1
            misses += bool(missing)
        known |= quotable(message)
        agent.add(message)
    return agent.provider.spent.usd, turns, misses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.json.xz"))
    print("| Model | Policy | Dollars | Share of the bill | The dearest conversation | Informed turns |")
    print("|---|---|--:|--:|--:|--:|")
    with Pool() as pool:
        for model in MODELS:
            for policy in POLICIES:
                rows = pool.starmap(replay, [(path, model, policy) for path in paths], chunksize=1)
                bills, turns, misses = zip(*rows, strict=True)
                if policy == "unmanaged":
                    whole = bills
                dearest = max(bill / unmanaged for bill, unmanaged in zip(bills, whole, strict=True))
                share = sum(bills) / sum(whole)
                informed = 1 - sum(misses) / sum(turns)
                figures = f"{sum(bills):.2f} | {share:.2f} | {dearest:.2f} | {informed:.1%}"
                print(f"| {model} | {policy} | {figures} |")


if __name__ == "__main__":
    main()
