"""The `budget` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from budget.cli import bench, cap, count, overhead, replay, report
from budget.cli.screen import complain
from budget.errors import BudgetError

_COMMANDS = {
    "report": report,
    "overhead": overhead,
    "count": count,
    "cap": cap,
    "bench": bench,
    "replay": replay,
}
_OVER_BUDGET, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see {self.prog} --help)")
        raise SystemExit(_BAD_INPUT)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="budget",
        description="Token accounting for LLM agent loops.",
        epilog="FILE may be - for standard input. Exits 0, 1 when a budget is exceeded, or 2 for bad input.",
        allow_abbrev=False,  # an abbreviation would break when a later release adds a flag
    )
    parser.add_argument("--version", action="version", version=f"budget {version('token-budget')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            is_within_budget = _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except BudgetError as error:
        complain(str(error))
        return _BAD_INPUT
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0 if is_within_budget else _OVER_BUDGET
