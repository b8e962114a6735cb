"""The logs of coding agents. Each program has a module with `PROGRAM`, `owns` and `read`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

from budget.cli import inputs
from budget.cli.logs import claude_code, codex, gemini_cli, proxy
from budget.cli.logs.lines import lines_in, read_bytes, record_in, records_in
from budget.cli.logs.log import Log, Record
from budget.cli.screen import counted

_READERS = (proxy, claude_code, codex, gemini_cli)
_LINES_TRIED = 1_000  # a log may open with many records that any program could have written
_KEYS_OF_A_SESSION = {"type", "info", "session", "sessionId", "session_id", "timestamp", "cwd"}
_KEYS_OF_A_REQUEST = {"model", "modelId", "tools", "input", "contents"}
_USE_THE_PROXY = "Any agent gets a log that can be read when it runs behind `budget proxy --log DIR`"


def read_log_or_request(path: str, model: str | None = None) -> Any:
    """A `Log`; or a request body or a message list, bare or under the key "request" as recorders save it.

    `model` replaces those that a log names.
    """
    data, notes = read_bytes(path), list[str]()
    if reader := _reader_of(_first_records(data)):
        return _read(reader, records_in(data, inputs.display_name(path), notes), path, model, notes)
    if _has_lines_of_json(data, path):
        raise _not_a_log(path)
    saved = inputs.parse_json(data, path)
    records = saved if isinstance(saved, list) else [saved]
    if reader := _reader_of(records[:_LINES_TRIED]):
        return _read(reader, records, path, model, notes)
    if not isinstance(saved, dict):
        return saved
    if isinstance(saved.get("request"), dict):
        return saved["request"]
    if saved.keys() & _KEYS_OF_A_SESSION and not saved.keys() & _KEYS_OF_A_REQUEST:
        raise _not_a_log(path)
    return saved


def _first_records(data: bytes) -> Iterator[Record | None]:
    return (record_in(line) for line in islice(lines_in(data), _LINES_TRIED) if line.rstrip().endswith(b"}"))


def _has_lines_of_json(data: bytes, path: str) -> bool:
    """Or is a file for them that has none yet."""
    lines = list(islice((line for line in lines_in(data) if not line.isspace()), 2))
    if not lines:
        return path.endswith(".jsonl")
    return len(lines) == 2 and record_in(lines[0]) is not None


def _not_a_log(path: str) -> inputs.InputError:
    return inputs.InputError(
        f"{inputs.display_name(path)}: this is the log of an agent other than Claude Code, Codex and "
        f"Gemini CLI, or one with no request yet. {_USE_THE_PROXY}"
    )


def _reader_of(records: Iterable[object]) -> ModuleType | None:
    objects = (record for record in records if isinstance(record, dict))
    return next((reader for record in objects for reader in _READERS if reader.owns(record)), None)


def _read(
    reader: ModuleType, records: Iterable[Record], path: str, model: str | None, notes: list[str]
) -> Log:
    name = inputs.display_name(path)
    try:
        log: Log = reader.read(records, None if path == "-" else Path(path), notes)
    except (AttributeError, KeyError, TypeError) as error:  # a field of the wrong type, wherever it is
        raise inputs.InputError(f"{name}: a record is not as {reader.PROGRAM} writes it: {error}") from error
    agents = [agent for agent in (log.main, *log.sub_agents) if agent.requests() or agent.unmetered]
    if not (first := next((agent for agent in agents if agent.requests()), None)):
        besides = " besides those that it was forked with" if log.copied_requests else ""
        raise inputs.InputError(
            f"{name}: this log of {reader.PROGRAM} has no request with a usage{besides}. {_USE_THE_PROXY}"
        )
    # A session may hand all its work to a sub-agent, as a review does.
    log.main, log.sub_agents = first, [agent for agent in agents if agent is not first]
    if log.copied_requests:
        notes.append(f"the spend leaves out requests copied from a forked session: {log.copied_requests:,}")
    log.own_usd = None if model else log.own_usd
    for request in log.requests():
        request.model = model or request.model
        if not isinstance(request.model, str) or not request.model.strip():
            raise inputs.InputError(f"{name}: {request.model!r:.40} is not a model's name")
    if unmetered := sum(len(agent.unmetered) for agent in agents):
        notes.append(
            f"the log gives a usage of zero for {counted(unmetered, 'request')}, so the spend is too low"
        )
    return log
