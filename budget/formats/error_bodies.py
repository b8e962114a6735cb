"""An error of our own, in the shape that a format's clients read."""

from __future__ import annotations

from budget.conversation.parts import Object

_CODE = "budget_proxy"


def error_body(api: str, status: int, message: str) -> Object:
    if api == "gemini-generate":
        name = "FAILED_PRECONDITION" if status < 500 else "UNAVAILABLE"
        return {"error": {"code": status, "message": message, "status": name}}
    kind = "invalid_request_error" if status < 500 else "api_error"
    if api == "anthropic-messages":
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"message": message, "type": kind, "param": None, "code": _CODE}}


def error_event(api: str, body: Object) -> Object:
    """An error's body as the last event of a stream that has begun."""
    if api == "openai-responses":
        return {"type": "response.failed", "response": {"status": "failed", "error": body.get("error", body)}}
    return body
