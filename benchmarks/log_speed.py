"""The time of a report on a large log of Claude Code, beside parsing its lines and beside ccusage.

The log is repeated, with new ids each time, until it has 100 MB. Each program is a process of its own, and
its time is the median of five runs.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from corpus import read_text

SIZE = 100_000_000
IDS = re.compile(r'"(uuid|parentUuid|requestId|id|tool_use_id)":"')
PARSING = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def write_repeated(log: str, path: Path) -> None:
    path.parent.mkdir(parents=True)
    with path.open("w", encoding="utf-8") as file:
        for copy in range(SIZE // len(log)):
            file.write(IDS.sub(rf"\g<0>{copy}x", log))


def seconds(command: list[str], folder: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"CLAUDE_CONFIG_DIR": folder})
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--ccusage", metavar="PROGRAM")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "projects", "large", "session.jsonl")
        write_repeated(read_text(options.log).strip() + "\n", path)
        commands = {
            "`json.loads` of each line": [sys.executable, "-c", PARSING, str(path)],
            "`budget report`": [sys.executable, "-m", "budget", "report", "--json", str(path)],
        }
        if options.ccusage:
            commands["ccusage"] = [options.ccusage, "claude", "session", "--offline", "--json"]
        rounds = [[seconds(command, folder) for command in commands.values()] for _ in range(5)]
    print("| Program | Seconds |\n|---|--:|")
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {median(times):.1f} |")


if __name__ == "__main__":
    main()
