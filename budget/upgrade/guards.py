"""A guard of the first release, as version 1 data."""

from __future__ import annotations

import time
from typing import Any

from budget.conversation.digests import digest_of_text
from budget.formats.mirror import picklable
from budget.upgrade.records import PLACEHOLDER, part_from, tally_of
from budget.upgrade.snapshots import as_it_was_counted
from budget.upgrade.today import Measured, measured, measured_last, pickled_ledger_of, version_one_state

_OWN_ATTRIBUTES = {
    *("_attempts", "_awaits_bill", "_awaits_summary", "_clearing", "_fell_short"),
    *("_ledger", "_output", "_rejection", "_sent"),
}


def upgraded_guard(old: dict[str, Any]) -> dict[str, Any]:
    """What `Guard.__setstate__` takes, from the old guard's attributes. Its ledger is open already."""
    ledger = old["_ledger"]
    pickled_ledger = pickled_ledger_of(ledger)
    latest_request = pickled_ledger["request"]
    identity = measured(ledger.model, [], counter=ledger.counter).identity
    output = old["_output"]

    send = None
    refusal = None
    if old["_sent"]:
        sent = _sent_request(old["_sent"], pickled_ledger)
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
        _edits(old["_clearing"].edits, latest_request and latest_request["api"]),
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


def _sent_request(snapshot: object, pickled_ledger: dict[str, Any]) -> Measured:
    """The ledger's own request where that is the one, since a snapshot lacks the format and cache markers."""
    tally = tally_of(snapshot)
    latest = measured_last(pickled_ledger)
    if len(latest.messages) == tally.length:
        return latest
    return as_it_was_counted(tally, latest.origin)


def _send(sent: Measured, identity: str, vocabulary: str, max_output: int | None) -> list[Any]:
    return [
        identity,
        vocabulary,
        sent.request,
        max_output or sent.setup.max_output,
        time.time(),
        None,  # its size as billed
        False,  # whether that was a surprise
        False,  # whether an error about it has been weighed
        None,  # its answer
    ]


def _refusal(sent: Measured) -> list[Any]:
    of_unknown_size = {message.digest for message in sent.messages if message.is_of_unknown_size}
    return [sent.tokens, sent.setup.continues, sorted(of_unknown_size)]


def _least_output(output: Any) -> str:
    if output.is_least_for_good:
        return "always"
    return "once" if output.is_least_for_now else "no"


def _edits(old: dict[int, Any], api: str | None) -> list[Any]:
    """Today's reader may give a message another digest, so each is read again, before and after its edit."""
    items = [item for edit in old.values() for item in (edit.seen, edit.replacement)]
    read_today = measured("any", picklable(items), api=api, counter=len).messages
    digests = [message.digest for message in read_today]
    pairs = zip(digests[::2], digests[1::2], strict=True)
    return [_edit(at, edit, pair) for (at, edit), pair in zip(old.items(), pairs, strict=True)]


def _edit(at: int, old: Any, todays_digests: tuple[str, str]) -> list[Any]:
    """Where a message is, the digests of the forms that it has had, and what is taken out of it."""
    digests = [part_from(form).digest for form in old.forms]
    digests += todays_digests
    results = []
    for nth, text in old.texts.items():
        if found := PLACEHOLDER.fullmatch(text):
            tokens = int(found["tokens"].replace(",", ""))
            results.append([nth, tokens, found["tool"]])
    drops_media = False
    drops_thinking = not results
    return [at, list(dict.fromkeys(digests)), [results, drops_media, drops_thinking]]
