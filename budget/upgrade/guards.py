"""A guard of the first release, as version 1 data."""

from __future__ import annotations

import time
from typing import Any

from budget.accounting.ledger import Ledger
from budget.accounting.snapshot import Snapshot, basis_of
from budget.accounting.states import StoredRequest
from budget.accounting.totals import RunningTotals
from budget.conversation.digests import digest_of_text
from budget.formats import format_named
from budget.formats.mirror import picklable
from budget.formats.reading import read_item
from budget.formats.stored import restored_reading
from budget.models.identify import identify
from budget.upgrade.records import PLACEHOLDER, part_from
from budget.upgrade.version_one import recount, version_one_state

_OWN_ATTRIBUTES = {
    *("_attempts", "_awaits_bill", "_awaits_summary", "_clearing", "_fell_short"),
    *("_ledger", "_output", "_rejection", "_sent"),
}


def upgraded_guard(old: dict[str, Any]) -> dict[str, Any]:
    """What `Guard.__setstate__` takes, from the old guard's attributes. Its ledger is open already."""
    ledger: Ledger = old["_ledger"]
    pickled_ledger = Ledger.__getstate__(ledger)
    latest_request = pickled_ledger["request"]
    identity = identify(ledger.model).identity
    output = old["_output"]

    send = None
    refusal = None
    if old["_sent"]:
        sent = _sent_request(old["_sent"], ledger, latest_request)
        if old["_rejection"]:
            refusal = _refusal(sent)
        if not old["_awaits_summary"]:
            send = _send(sent, identity, ledger.counter.vocabulary, output.sent)

    cleared_calls = vars(old["_clearing"])["_cleared_calls"]  # each as the JSON of its name and arguments
    unanswered_attempts = 0
    data = [
        pickled_ledger["state"]["data"],
        _state_name(old),
        [old["_attempts"], unanswered_attempts, old["_fell_short"], old["_awaits_bill"]],
        None,  # the compaction that was asked for, which was not recorded
        send,
        {identity: [refusal, output.was_blamed, _least_output(output)]},
        [_edit(at, edit, latest_request["api"]) for at, edit in old["_clearing"].edits.items()],
        sorted(map(digest_of_text, cleared_calls)),
    ]
    return {
        "ledger": ledger,
        "pin": None,
        "state": version_one_state("guard", data),
        "attributes": {name: value for name, value in old.items() if name not in _OWN_ATTRIBUTES},
    }


def _state_name(old: dict[str, Any]) -> str:
    if old["_awaits_summary"]:
        return "idle"
    if not old["_sent"]:
        return "new"
    if old["_rejection"] or old["_output"].was_blamed:
        return "refused"
    return "sent"  # it was not recorded whether a response had come, so one is still taken


def _sent_request(sent: Snapshot, ledger: Ledger, latest_request: dict[str, Any]) -> RunningTotals:
    """The ledger's own request where that is the one, since a snapshot lacks the format and cache markers."""
    totals = basis_of(sent).totals
    latest = recount(restored_reading(latest_request, None), identify(ledger.model), ledger.counter)
    return latest if latest.length == totals.length else totals


def _send(sent: RunningTotals, identity: str, vocabulary: str, max_output: int | None) -> list[Any]:
    return [
        identity,
        vocabulary,
        StoredRequest.of(sent),
        max_output or sent.setup.max_output,
        time.time(),
        None,  # its size as billed
        False,  # whether that was a surprise
        False,  # whether an error about it has been weighed
        None,  # its answer
    ]


def _refusal(sent: RunningTotals) -> list[Any]:
    of_unknown_size = {row.message.digest for row in sent.rows() if row.message.content.notes}
    return [sent.count, sent.setup.continues, sorted(of_unknown_size)]


def _least_output(output: Any) -> str:
    if output.is_least_for_good:
        return "always"
    return "once" if output.is_least_for_now else "no"


def _edit(at: int, old: Any, api: str) -> list[Any]:
    """Where a message is, the digests of the forms that it has had, and what is taken out of it."""
    digests = [part_from(form).digest for form in old.forms]
    for item in (old.seen, old.replacement):
        digests.append(read_item(format_named(api), picklable(item), at).digest)
    results = []
    for nth, text in old.texts.items():
        if found := PLACEHOLDER.fullmatch(text):
            tokens = int(found["tokens"].replace(",", ""))
            results.append([nth, tokens, found["tool"]])
    drops_media = False
    drops_thinking = not results
    return [at, list(dict.fromkeys(digests)), [results, drops_media, drops_thinking]]
