"""Score the ledger against what providers billed.

The file holds one JSON object to a line, and may be compressed with xz. Each has the `model`, the `request`
as it was sent, and the `input_tokens` that were billed. These are optional: `group` and `source` to sort by;
`id`, `prev` and `usage`, to score a request after observing the one before; and `litellm`, a peer's count.

A count is close when it is within 5% or 4 tokens. The margin is the median, as a share of the billed tokens
or of 100, whichever is more.
"""

import argparse
import json
import lzma
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import budget

Record = dict[str, Any]

# Requests of these groups hold something that no rule can price, so their growth says nothing of the rules.
UNPRICEABLE = ("opaque", "other hosts", "other media")


class Score(NamedTuple):
    requests: int
    exact: float
    close: float
    in_margin: float
    margin: float
    peer_close: float


def read(path: Path) -> list[Record]:
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def measure(records: list[Record], by: str) -> Iterator[tuple[str, budget.Snapshot, Record]]:
    priceable = {record.get("id"): record for record in records if record.get("group") not in UNPRICEABLE}
    for record in records:
        yield str(record.get(by, "all")), budget.Ledger(record["model"]).measure(record["request"]), record
        earlier = record.get("prev") and priceable.get(record["prev"])
        if by == "group" and earlier and record.get("group") not in UNPRICEABLE:
            ledger = budget.Ledger(record["model"])
            ledger.measure(earlier["request"])
            ledger.observe(earlier["usage"])
            yield "next turn", ledger.measure(record["request"]), record


def is_close(count: int | None, billed: int) -> bool:
    return count is not None and abs(count - billed) <= max(4, 0.05 * billed)


def percent(outcomes: Iterable[bool]) -> float:
    return 100 * mean(outcomes)


def score(records: list[Record], by: str = "group") -> dict[str, Score]:
    groups = defaultdict(list)
    for group, snapshot, record in measure(records, by):
        groups[group].append((snapshot.total, snapshot.margin, record["input_tokens"], record.get("litellm")))
    return {
        group: Score(
            len(rows),
            percent(total == billed for total, _, billed, _ in rows),
            percent(is_close(total, billed) for total, _, billed, _ in rows),
            percent(abs(total - billed) <= margin for total, margin, billed, _ in rows),
            median(100 * margin / max(100, billed) for _, margin, billed, _ in rows),
            percent(is_close(peer, billed) for _, _, billed, peer in rows),
        )
        for group, rows in sorted(groups.items())
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--by", default="group", help="the field to sort by, such as source, host or model")
    parser.add_argument(
        "--sources", nargs="+", default=[""], help="only sources with one of these in their name"
    )
    options = parser.parse_args()
    records = [
        each for each in read(options.file) if any(s in each.get("source", "") for s in options.sources)
    ]
    print(f"| {options.by} | requests | exact | close | in margin | margin | litellm close |")
    print("|---" + "|--:" * 6 + "|")
    for group, (requests, *shares) in score(records, options.by).items():
        print(f"| {group} | {requests:,} | " + " | ".join(f"{share:.1f}%" for share in shares) + " |")


if __name__ == "__main__":
    main()
