"""What a conversion must ask of today's library, answered in version 1 data.

A state ties each bill to a message's digest and count. The first release had no digests, and counted by other
rules. So its request is measured again, and both are read from the state of that snapshot.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from budget.accounting.ledger import Ledger, account_of
from budget.accounting.snapshot import Snapshot, _unpickled
from budget.accounting.states import write_state


class Measured(NamedTuple):
    """One request, with nothing learned from bills."""

    origin: list[Any]
    request: list[Any]
    tokens: int

    @property
    def identity(self) -> Any:
        return self.origin[1]

    @property
    def has_window(self) -> bool:
        return self.origin[5] is not None

    @property
    def setup(self) -> MeasuredSetup:
        digest, system, tools, _, max_output, _, continues, *_ = self.request[0]
        return MeasuredSetup(digest, _tokens(system), _tokens(tools.get("total")), max_output, continues)

    @property
    def messages(self) -> list[MeasuredMessage]:
        return [_message(*stored[:4]) for stored in self.request[1]]


class MeasuredSetup(NamedTuple):
    digest: str
    system_tokens: int
    tools_tokens: int
    max_output: int | None
    continues: str


class MeasuredMessage(NamedTuple):
    digest: str
    tokens: int
    is_of_unknown_size: bool


def measured(model: str, items: list[Any], **options: Any) -> Measured:
    """`options` are those of `Ledger`."""
    return _read(Ledger(model, **options).measure(items))


def measured_last(pickled_ledger: dict[str, Any]) -> Measured:
    """The request that a ledger's pickle holds."""
    ledger = Ledger.__new__(Ledger)
    ledger.__setstate__(pickled_ledger | {"state": version_one_state("ledger", []), "attributes": {}})
    return _read(Snapshot(account_of(ledger).basis_of(None)))


def pickled_ledger_of(ledger: Ledger) -> dict[str, Any]:
    """Whatever a user's subclass does when it is pickled."""
    return Ledger.__getstate__(ledger)


def version_one_state(kind: str, data: list[Any]) -> dict[str, Any]:
    return write_state(kind, data) | {"version": 1}


def snapshot_from(data: list[Any]) -> Snapshot:
    return _unpickled(version_one_state("snapshot", data))


def _read(snapshot: Snapshot) -> Measured:
    _, (state,) = snapshot.__reduce__()
    origin, request, *_ = state["data"]
    return Measured(origin, request, snapshot.total)


def _message(digest: str, _role: str, count: list[Any], boundary_tokens: int = 0) -> MeasuredMessage:
    has_notes = any(count[3:])
    return MeasuredMessage(digest, _tokens(count) + boundary_tokens, has_notes)


def _tokens(count: list[Any] | None) -> int:
    """A state leaves out what holds its default."""
    return int(count[0]) if count else 0
