"""Claude Code's sessions: ~/.claude/projects/PROJECT/SESSION.jsonl.

Each block of a response is a record of its own, and repeats the usage so far. A record names the one before
it in `parentUuid`. Sub-agents are in the same file, marked `isSidechain` or wrapped in `progress` records, or
in files named agent-ID.jsonl, beside the session or under SESSION/subagents. That folder may also have a
record of the program's own calls, such as for summaries.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from budget.cli.logs.lines import first_record_at, records_at
from budget.cli.logs.log import UNKNOWN_MODEL, Agent, Context, Log, Record, Request, time_of
from budget.conversation.usage import Usage
from budget.formats.responses import read_outcome
from budget.formats.responses.fields import amount, at, tokens_at

PROGRAM = "Claude Code"
_MAIN = ""
_NO_USAGE = Usage()
_NO_MODEL = "<synthetic>"  # marks a reply that the program wrote itself, such as an error
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_USUAL_KEYS = frozenset((*_COUNTS, "cache_creation"))
# The values of a usage's other fields that leave its price as it is.
_NOTHING_SPECIAL = ("standard", "not_available", {"web_search_requests": 0, "web_fetch_requests": 0})
_FROM_USER = ("file", "queued_command")  # other attachments are the program's reminders, and so overhead


def owns(record: Record) -> bool:
    return record.get("type") in ("user", "assistant") and isinstance(record.get("message"), dict)


def read(records: Iterable[Record], path: Path | None, notes: list[str]) -> Log:
    reader = _Reader()
    for record in records:
        reader.add(record)
    for file in _sub_agent_files(path, reader.sessions) if path and _MAIN in reader.agents else ():
        for record in records_at(file, notes):
            reader.add(record, file.stem.removeprefix("agent-"))
    whole = set(reader.agents)
    for name, record in reader.relayed:  # an abridged copy of what a sub-agent's own file holds
        if name not in whole:
            reader.add(record, name)
    if missing := reader.launched - reader.agents.keys():
        notes.append(f"the spend leaves out sub-agents whose logs were not found: {len(missing):,}")
    for response in reader.responses.values():
        response.request.usage = _usage(response.figures)
        if len(response.figures.get("iterations") or ()) > 1:
            response.request.own_tokens = read_outcome(response.figures).request_tokens
    main = reader.agents.pop(_MAIN, Agent())
    log = Log(PROGRAM, "anthropic-messages", main, [*reader.agents.values()], notes=notes)
    log.side_calls = list(_side_calls(path, notes)) if path else []
    log.copied_requests = len(reader.copied)
    log.own_usd = None if reader.copied else reader.own_usd  # a fork's tally goes on from its parent's
    return log


def _sub_agent_files(path: Path, sessions: set[str]) -> list[Path]:
    beside = path.parent.glob("agent-*.jsonl")
    own = [file for file in beside if str(first_record_at(file).get("sessionId")) in sessions]
    return sorted([*own, *(path.parent / path.stem / "subagents").rglob("agent-*.jsonl")])


def _side_calls(path: Path, notes: list[str]) -> Iterator[Request]:
    """A call has one record of what was sent, and a later one of what came back."""
    file = path.parent / path.stem / "subagents" / "model-calls" / "calls.jsonl.record"
    models: dict[object, str] = {}  # by the record that went on from the call's first
    for record in records_at(file, notes) if file.is_file() else ():
        model = at(record, "attachment.sent.model") or models.get(record.get("parentUuid"), UNKNOWN_MODEL)
        models[record.get("uuid")] = model
        if figures := at(record, "attachment.came.usage"):
            yield Request(model, time_of(record, time.time()), _usage(figures), 0)


def _usage(figures: Record) -> Usage:
    return _usual_usage(figures) or read_outcome(figures).usage or _NO_USAGE


def _usual_usage(figures: Record) -> Usage | None:
    """What `read_outcome` gives for nearly every response in a log, in a tenth of the time; else None."""
    for key in figures.keys() - _USUAL_KEYS:
        if figures[key] and figures[key] not in _NOTHING_SPECIAL:
            return None
    by_lifetime = figures.get("cache_creation") or {}
    writes = {
        name: tokens for name in ("5m", "1h") if (tokens := by_lifetime.get(f"ephemeral_{name}_input_tokens"))
    }
    counts = [figures.get(key, 0) for key in _COUNTS]
    for count in (*counts, *writes.values()):
        if type(count) is not int or count < 0:
            return None
    fresh, output, reads, written = counts
    return Usage(fresh, reads, writes, output) if sum(writes.values()) == written else None


@dataclass
class _Response:
    blocks: list[Record]
    request: Request
    figures: Record  # the fullest usage that its records have given


class _Place(NamedTuple):
    """Where a history stood after a record."""

    agent: str
    context: Context
    length: int


class _Reader:
    def __init__(self) -> None:
        self.agents: defaultdict[str, Agent] = defaultdict(Agent)
        self.sessions: set[str] = set()
        self.launched: set[str] = set()  # the sub-agents that results name
        self.relayed: list[tuple[str, Record]] = []
        self.responses: dict[str, _Response] = {}  # by id
        self.copied: set[str] = set()  # those of them that a fork began with
        self.own_usd: float | None = None
        self._places: dict[str, _Place] = {}  # by uuid
        self._now = time.time()
        self._last_timed: Record = {}  # the latest record that has a time
        self._thinking: dict[str, str] = {}  # by agent, as its latest prompt set it

    def add(self, record: Record, name: str | None = None) -> None:
        uuid, parent = record.get("uuid"), self._places.get(record.get("parentUuid") or "")
        if uuid in self._places:  # a resumed session writes records again
            return
        self._note_session(record)
        is_boundary = record.get("subtype") == "compact_boundary"
        is_attached = "attachment" in record and at(record, "attachment.type") in _FROM_USER
        if not (owns(record) or is_boundary or is_attached):
            if uuid and parent:
                self._places[uuid] = parent
            return
        name = name or _agent_of(record, parent)
        agent = self.agents[name]
        if is_boundary or (record.get("isCompactSummary") and agent.context.requests):
            agent.restart("compaction", self._preserved(record))
        if record["type"] == "assistant":
            effort = str(record.get("effort") or self._thinking.get(name, ""))
            self._add_response(agent.context, record, effort)
        elif record["type"] == "user":
            _add_input(agent, record, parent)
            if thinking := record.get("thinkingMetadata"):
                self._thinking[name] = str(thinking.get("maxThinkingTokens") or thinking.get("level"))
        elif blocks := [block for each in record.get("rendered") or () for block in _blocks_of(each)]:
            agent.context.messages.append({"role": "user", "content": blocks})
        if uuid:
            self._places[uuid] = _Place(name, agent.context, len(agent.context.messages))

    def _preserved(self, boundary: Record) -> list[Any]:
        """The messages that a compaction sends on as they were."""
        segment = at(boundary, "compactMetadata.preservedSegment") or {}
        head, tail = (self._places.get(segment.get(key, "")) for key in ("headUuid", "tailUuid"))
        return tail.context.messages[head.length - 1 : tail.length] if head and tail else []

    def _note_session(self, record: Record) -> None:
        if "timestamp" in record:
            self._last_timed = record
        if session := record.get("sessionId"):
            self.sessions.add(session)
        if tally := record.get("totalCostUSD") or record.get("total_cost_usd"):
            self.own_usd = amount(tally) or self.own_usd
        result, progress = record.get("toolUseResult"), record.get("data")
        if isinstance(result, dict) and result.get("agentId"):
            self.launched.add(result["agentId"])
        if isinstance(progress, dict) and progress.get("type") == "agent_progress":
            self.relayed.append((progress.get("agentId") or "sub-agent", progress.get("message") or {}))

    def _add_response(self, context: Context, record: Record, effort: str) -> None:
        message = record["message"]
        if (model := message.get("model") or UNKNOWN_MODEL) == _NO_MODEL:
            return
        key = message.get("id") or record.get("requestId") or str(len(self.responses))
        if not (response := self.responses.get(key)):
            self._now = time_of(self._last_timed, self._now)
            request = Request(model, self._now, _NO_USAGE, len(context.messages), effort)
            response = self.responses[key] = _Response([], request, {})
            context.messages.append({"role": "assistant", "content": response.blocks})
        response.blocks += [block for block in _blocks_of(message) if block not in response.blocks]
        figures = message.get("usage") or {}
        if figures == response.figures:  # each block repeats it
            return
        if not tokens_at(figures, *_COUNTS):  # zeroed when it was carried over a compaction
            return
        if _is_copied(record):
            self.copied.add(key)
        elif not response.figures:
            context.requests.append(response.request)
            response.figures = figures
        elif tokens_at(figures, "output_tokens") >= tokens_at(response.figures, "output_tokens"):
            response.figures = response.figures | {name: value for name, value in figures.items() if value}


def _is_copied(record: Record) -> bool:
    session = record.get("sessionId")
    return "forkedFrom" in record or record.get("requestSessionId", session) != session


def _agent_of(record: Record, parent: _Place | None) -> str:
    if not record.get("isSidechain"):
        return record.get("parent_tool_use_id") or _MAIN  # as `claude -p` prints it
    inherited = parent.agent if parent else _MAIN
    return record.get("agentId") or inherited or record.get("uuid") or "sub-agent"


def _add_input(agent: Agent, record: Record, parent: _Place | None) -> None:
    """A prompt that follows on from before the latest response has taken the conversation back."""
    blocks, context = _blocks_of(record["message"]), agent.context
    is_prompt = not record.get("isMeta") and "tool_result" not in [block.get("type") for block in blocks]
    if is_prompt and context.requests:
        if record.get("parentUuid", "") is None:
            agent.restart("rewind", [])
        elif parent and parent.context is context and parent.length <= context.requests[-1].length:
            agent.restart("rewind", context.messages[: parent.length])
    agent.context.messages.append({"role": "user", "content": blocks})


def _blocks_of(message: Record) -> list[Record]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
