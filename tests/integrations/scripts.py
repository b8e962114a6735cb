"""A tool, and models that use it, for the loopback provider."""

import json

from loopback import Reply


def words(tokens):
    return " word" * tokens


def read(page: int, tokens: int) -> str:
    """Read a page."""
    return f"page {page}:{words(tokens)} end of {page}"


def is_for_summary(request):
    return "Write the summary that will replace it" in "".join(item.text for item in request.items[-2:])


def turns(server):
    return [request for request in server.with_outcome("answered") if not is_for_summary(request)]


def summaries(server):
    return list(filter(is_for_summary, server.requests))


def reader(pages, tokens=800, summary="SUMMARY"):
    """A model that reads one page a turn. It keeps no state, so that it can serve many conversations."""

    def script(request):
        if is_for_summary(request):
            return summary
        calls = request.texts("call")
        page = json.loads(calls[-1])["page"] + 1 if calls else 0
        return Reply(calls=[("read", {"page": page, "tokens": tokens})]) if page < pages else "Finished."

    return script


def calls_once(*calls):
    return lambda request: "Finished." if request.texts("result") else Reply(calls=list(calls))
