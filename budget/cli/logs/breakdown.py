"""Where a log's tokens and money went.

A message is paid for when it enters, and again by every later request that sends it. So it costs its tokens
at the price of new input once, and after that at whatever each request paid for its old input, cached or not.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from itertools import accumulate, chain
from typing import NamedTuple

from budget.cli.logs.counting import CountedContext, count_context, least_overhead, ledger_for
from budget.cli.logs.log import Log, all_requests
from budget.cli.logs.misses import Miss, cache_misses
from budget.cli.logs.pricing import Cost, Pricer
from budget.config import Config
from budget.conversation.parts import Call, Data, Json, Part, Reasoning, Result, Text
from budget.conversation.turns import answers
from budget.costs.spending import Spent

OVERHEAD, PROMPTS, REPLIES, OUTPUT = "overhead", "prompts", "replies", "output"
SIDE_CALLS = "side_calls"
_PARTS_BY_ROLE = {"assistant": REPLIES, "system": OVERHEAD}
_MEDIA_CHARACTERS = 4_000  # a picture takes about as many tokens as this much text


@dataclass
class Share:
    tokens: float = 0  # once each
    billed_tokens: float = 0  # over all the requests that sent them
    usd: float = 0

    def add(self, other: Share, fraction: float = 1) -> None:
        self.tokens += fraction * other.tokens
        self.billed_tokens += fraction * other.billed_tokens
        self.usd += fraction * other.usd


class ToolUse(NamedTuple):
    """A call with its result."""

    tool: str
    arguments: Json
    arguments_hash: int
    result_tokens: int
    share: Share
    repeats: bool  # the agent had made the same call before, and had the same result

    @property
    def written_arguments(self) -> str:
        if isinstance(self.arguments, str):
            return self.arguments
        return json.dumps(self.arguments, ensure_ascii=False)


@dataclass
class Breakdown:
    spent: Spent
    by_model: dict[str, Spent]
    by_sub_agents: Spent
    misses: list[tuple[int, Miss]] = field(default_factory=list)  # by agent; the main one is 0
    by_part: defaultdict[str, Share] = field(default_factory=lambda: defaultdict(Share))  # all but the tools
    tool_uses: list[ToolUse] = field(default_factory=list)


def break_down(log: Log, config: Config) -> Breakdown:
    requests, pricer = log.requests(), Pricer(config.prices)
    by_model = defaultdict(list)
    for request in requests:
        by_model[request.model].append(request)
    spent_by_model = {model: pricer.spent_on(own) for model, own in by_model.items()}
    found = Breakdown(
        _sum_of(spent_by_model.values()), spent_by_model, pricer.spent_on(all_requests(log.sub_agents))
    )
    for number, agent in enumerate([log.main, *log.sub_agents]):
        if agent.requests():
            ledger = ledger_for(log, agent, config)
            overhead = least_overhead(ledger, agent)
            contexts = [count_context(ledger, context) for context in agent.contexts]
            found.misses += ((number, miss) for miss in cache_misses(contexts, pricer))
            _add_messages(found, contexts, overhead, pricer)
    for request in log.side_calls:
        size, cost = request.usage.input_tokens, pricer.cost_of(request)
        found.by_part[SIDE_CALLS].add(Share(size, size, cost.input_usd if cost else 0))
    costs = [cost for request in requests if (cost := pricer.cost_of(request))]
    output, once = found.spent.output_tokens, found.by_part.pop(OVERHEAD).tokens
    shares = [*found.by_part.values(), *(use.share for use in found.tool_uses)]
    found.by_part[OVERHEAD] = Share(
        once,
        max(found.spent.input_tokens - sum(share.billed_tokens for share in shares), 0),
        max(sum(cost.input_usd for cost in costs) - sum(share.usd for share in shares), 0),
    )
    found.by_part[OUTPUT] = Share(output, output, sum(cost.output_usd for cost in costs))
    return found


def _sum_of(parts: Iterable[Spent]) -> Spent:
    usd, *counts = zip(*map(astuple, parts), strict=True)
    return Spent(None if None in usd else sum(usd), *map(sum, counts))


def _add_messages(found: Breakdown, contexts: list[CountedContext], overhead: int, pricer: Pricer) -> None:
    found.by_part[OVERHEAD].tokens += overhead
    uses: dict[str, ToolUse] = {}  # by the call's id, since a restart may carry a call over
    outcomes: set[tuple[str, int, int]] = set()
    for counted in contexts:
        fractions = [_fractions(message.parts) for message in counted.messages]
        owners: dict[int, Share] = {}  # by the identity of a call or a result
        for answer in answers(counted.messages):
            call = answer.call or Call(answer.result.call_id, answer.tool or "unknown tool", "")
            is_new = answer.at >= counted.context.kept
            if is_new or call.id not in uses:
                arguments_hash = hash(_strings_in(call))
                outcome = call.name, arguments_hash, hash(_strings_in(answer.result))
                tokens = round(fractions[answer.at][id(answer.result)] * counted.sizes[answer.at])
                repeats = is_new and outcome in outcomes
                uses[call.id] = ToolUse(call.name, call.arguments, arguments_hash, tokens, Share(), repeats)
                found.tool_uses.append(uses[call.id])
                outcomes.add(outcome)
            owners[id(answer.result)] = owners[id(answer.call)] = uses[call.id].share
        shares = _message_shares(counted, overhead, pricer)
        for message, share, parts in zip(counted.messages, shares, fractions, strict=True):
            rest = found.by_part[_PARTS_BY_ROLE.get(message.role, PROMPTS)]
            for part, fraction in parts.items():
                owners.get(part, rest).add(share, fraction)


def _message_shares(counted: CountedContext, overhead: int, pricer: Pricer) -> list[Share]:
    """For each message of a context. It goes backwards, adding up what a token will yet be billed."""
    context, sizes = counted.context, counted.sizes
    shares = [Share(size * (index >= context.kept)) for index, size in enumerate(sizes)]
    edges, later = list(accumulate(sizes, initial=0)), Share()
    starts = [0, *(request.length for request in context.requests)]
    for request, count, start in reversed(list(zip(context.requests, counted.counts, starts, strict=False))):
        billed, cost = request.usage.input_tokens, pricer.cost_of(request) or Cost(0, 0, 0, 0)
        # Reasoning lapses and results are cleared, so the old messages share what the new ones leave.
        room, entered = min(max(billed - overhead, 0), count), edges[request.length] - edges[start]
        new = min(entered, room)
        unread = min(new, billed - request.usage.cache_read_tokens)
        new_usd = unread * cost.unread_rate + (new - unread) * cost.read_rate
        billed_each = new / max(entered, 1) + later.billed_tokens  # for each token that entered here
        usd_each = new_usd / max(entered, 1) + later.usd
        for index in range(start, request.length):
            shares[index].billed_tokens += sizes[index] * billed_each
            shares[index].usd += sizes[index] * usd_each
        old_rate = (cost.input_usd - new_usd) / max(billed - new, 1)
        still_sent = (room - new) / max(edges[start], 1)
        later.billed_tokens += still_sent
        later.usd += still_sent * old_rate
    return shares


def _fractions(parts: tuple[Part, ...]) -> dict[int, float]:
    """How a message's tokens divide between its parts, by their identity. Length is a good enough guide."""
    if len(parts) == 1:
        return {id(parts[0]): 1}
    lengths = list(map(_length, parts))
    whole = sum(lengths)
    return {id(part): length / whole for part, length in zip(parts, lengths, strict=True)}


def _length(part: Part) -> int:
    if isinstance(part, Text | Reasoning):
        return 1 + len(part.text)
    if isinstance(part, Result):
        return 1 + sum(map(_length, part.content))
    if isinstance(part, Call):
        return 1 + len(part.name) + sum(map(len, _strings_in(part)))
    return 1 + len(str(part.value)) if isinstance(part, Data) else _MEDIA_CHARACTERS


def _strings_in(part: Call | Result) -> tuple[str, ...]:
    """All that it holds. Its texts are not written out again, which would take most of a report's time."""
    if isinstance(part, Result):
        return tuple([inner.text if type(inner) is Text else repr(inner) for inner in part.content])
    if isinstance(part.arguments, dict):
        return tuple(map(str, chain.from_iterable(part.arguments.items())))
    return (str(part.arguments),)
