"""The `budget` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from budget.cli import bench, cap, count, overhead, proxy, replay, report
from budget.cli.screen import complain
from budget.errors import BudgetError

_COMMANDS = {
    "report": report,
    "overhead": overhead,
    "count": count,
    "cap": cap,
    "bench": bench,
    "replay": replay,
    "proxy": proxy,
}
_OVER_BUDGET, _BAD_INPUT, _INTERRUPTED = 1, 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # a large log is millions of them, and none is garbage


class _Parser(argparse.ArgumentParser):
    def print_help(self, file: object = None) -> None:
        print(self.format_help(), end="")  # argparse's own ignores a failed write

    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see {self.prog} --help)")
        raise SystemExit(_BAD_INPUT)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="budget",
        description="Token accounting for LLM agent loops.",
        epilog="FILE may be - for standard input. Exits 0, 1 when a budget is exceeded, or 2 on an error.",
        allow_abbrev=False,  # an abbreviation would break when a later release adds a flag
    )
    parser.add_argument("--version", action="version", version=f"budget {version('token-budget')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if sys.stdout is None:
        complain("standard output is closed")
        return _BAD_INPUT
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return 0 if _run(argv) else _OVER_BUDGET
    except BudgetError as error:
        complain(str(error))
        return _BAD_INPUT
    except OSError as error:
        if not error.filename:  # Python would fail again when it flushes on exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as after `| head`
            return 0
        complain(f"{error.filename or 'cannot write the output'}: {error.strerror or error}")
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED


def _run(argv: Sequence[str] | None) -> bool:
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        arguments = _parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            return bool(_COMMANDS[arguments.command].run(arguments))
    finally:
        gc.set_threshold(*thresholds)
        sys.stdout.flush()
