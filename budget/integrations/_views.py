"""A *view* is a framework's message as the guard is shown it: a dict in one of OpenAI's two formats."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

View: TypeAlias = dict[str, Any]

_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation")


def is_system(view: View) -> bool:
    return view.get("role") in ("system", "developer")


def is_result(view: View) -> bool:
    return view.get("role") == "tool" or str(view.get("type")).endswith(("_output", "_response"))


def is_response(view: View) -> bool:
    """In Responses, the model's calls and reasoning are items with no role."""
    return view.get("role", "assistant") == "assistant" and not is_result(view)


def blocks_of(view: View) -> list[View]:
    content = view.get("content") or view.get("output") or []
    if isinstance(content, str):
        return [text_block(content)]
    return [content] if isinstance(content, dict) else [dict(block) for block in content]


def text_of(view: View) -> str:
    return "\n".join(block["text"] for block in blocks_of(view) if "text" in block)


def text_block(text: str) -> View:
    return {"type": "text", "text": text}


def media_block(media_type: str, base64: str | None, source: str | None = None) -> View:
    """`media_type` may be only its first half, such as "image". A file held elsewhere has only a `source`."""
    kind = media_type.partition("/")[0]
    if kind == "audio" and base64:
        return {"type": "input_audio", "input_audio": {"data": base64}}
    key = f"{kind if kind in ('image', 'video') else 'document'}_url"
    return {"type": key, key: {"url": f"data:{media_type};base64,{base64}" if base64 else source}}


def response_view(
    content: list[View],
    calls: Iterable[tuple[str | None, str, str]],
    thoughts: Iterable[tuple[str, str | None]],
) -> View:
    """A call is its id, name and arguments. A thought is its text and its signature."""
    return {
        "role": "assistant",
        "content": content,
        "tool_calls": [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in calls
        ],
        "thinking_blocks": [{"thinking": text, "signature": signature} for text, signature in thoughts],
    }


def transcript(views: Sequence[View]) -> str:
    """Plain text, which any model can read with no tools declared. Media is named, and thinking left out."""
    return "\n\n".join(entry for view in views for entry in _entries(view))


def _entries(view: View) -> Iterable[str]:
    if view.get("type") != "reasoning" and (text := "\n".join(map(_block_text, blocks_of(view)))):
        yield f"{'Tool result' if is_result(view) else view.get('role', 'tool').title()}: {text}"
    for call in [each["function"] for each in view.get("tool_calls") or ()] or [view]:
        if arguments := next(filter(None, map(call.get, _ARGUMENT_KEYS)), None):
            yield f"Tool call: {call.get('name') or call.get('type')} {arguments}"


def _block_text(block: View) -> str:
    texts = [block[key] for key in ("text", "refusal", "stdout", "stderr") if block.get(key)]
    return "\n".join(texts) or f"[{block.get('type', 'empty')}]"
