"""Telling a context overflow from other errors, and reading its figures.

Providers reword these often, so nothing here matches a sentence. An error is an overflow when its code says
so, or when it speaks of the input or the context being too large and not of a rate or of the output. Each
number then takes its meaning from the words beside it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from budget.errors import BudgetError

_MAX_CHARACTERS = 4_000  # read from each end of an error, whose middle can only be an echo of the request
_NEAR = 60  # how many characters beside a number can say what it is

_CODE = re.compile(
    r"context[_-]?(length|window|size|limit)[_-]?(exceeded|error|overflow)|exceeds?[_-]context|context_?overflow"
    r"|(prompt|input)_too_l(ong|arge)|model_max_prompt_tokens_exceeded|tokens_limit_reached"
)
_RATE = re.compile(
    r"rate.?limit|\bper.(min|sec|hour|day|month)|\b[tr]p[md]\b|quota|throttl|credits|too many requests"
    r"|tokens?/(min|s\b)|please wait|retry after|overloaded"
)
_CONTEXT = re.compile(
    r"context.?(length|window|size|limit|len\b)|(max(imum)?|model'?s?|available|the) context|max_(model|seq)_len"
    r"|(prompt|input|sequence|model) length|n_ctx"
)
_INPUT = re.compile(
    r"\b(prompt|inputs?|messages|conversation|history)\b|_tokens|\brequest\b|token limit|many tokens"
)
_STRONG_INPUT = re.compile(r"\b(prompt|inputs?|messages|conversation|history)\b[^.]{0,40}(too long|token)")
_EXCESS = re.compile(
    r"exceed|overflow|too (long|large|big|many|much)|(longer|larger|greater|more) than|not? fit|n't fit"
    r"|\bover the\b|\bbeyond\b|surpass|however|\bbut\b|reduce|must (be|have) (<|less|at most)|\d ?>|out of room|is full"
)
_OUTPUT = re.compile(
    r"max(imum)?.?(completion|output|new)?.?tokens\b(?! allowed)|output.?token|response exceeded"
)
_OTHER_SIZE = re.compile(
    r"\b(image|file|audio|video|pdf|array|string|tool name|description)s?\b[^.]{0,40}(too|exceed)"
    r"|deadline|timed? ?out|\d ?(bytes|[kmg]i?b)\b"
)

_NUMBER = re.compile(r"(?<![\w.#/-])(\d{1,3}(?:,\d{3})+|\d{1,9})(k\b)?(?![\w/-]|\.\d)")
# The first cue that matches gives a number its role; `before` ends at the number and `after` starts there.
_CUES = [
    (role, re.compile(f"(?:{before})\\W*$" if before else ""), re.compile(f"\\W*(?:{after})" if after else ""))
    for role, before, after in (
        ("", r"code|status|http|error|value|index|\bby", ""),
        ("", "", r"draft|characters|chars"),
        ("output", "", r"(tokens? )?((in|for|of) (the |your )?)?(completion|output|max_tokens|max_new|reserved)"),
        ("part", "", r"((in|of|from) (the |your )?(text |tool |image )?(messages|prompt|input|functions|tools))"),
        ("limit", "", r"(tokens? )?(maximum|max|limit|context)\b(?! (is|of|context length is))"),
        ("input", r"resulted in|(prompt|input|messages?)[^.,]{0,24}(contains?|has|have|too long|count|length|tokens)( of| is| was)?|total length|first|given", ""),
        ("requested", r"requested( tokens| about| a total of)?|total of", ""),
        ("output", r"max_?(completion_|output_|new_)?tokens\W*(is|of|is too large)?", ""),
        ("limit", r"(limit|maximum|max|allowed|context|window|n_ctx|model.len|supports?|<=?|>|less than|at most|up to)[^.,\d]{0,30}", ""),
        ("input", r"(request|prompt|input|length|got|sent|received|contains?|has|have|used)[^.,\d]{0,16}", ""),
        ("input", "", r"(input|prompt) tokens|tokens (exceed|>|is )"),
    )
]  # fmt: skip
_COMPARISON = re.compile(r"(?<![\w.])(\d{1,9})(?: tokens)?(?: \+ (\d{1,9}))? ?> ?(\d{1,9})")


@dataclass(frozen=True)
class Overflow:
    """What an overflow error says. A figure that it does not give is None."""

    limit: int | None
    requested: int | None  # what the provider compared with the limit, which may include the output
    input_tokens: int | None


def parse_overflow(error: object) -> Overflow | None:
    """Read an SDK's exception, a response body or a message. None unless the context window was exceeded."""
    if isinstance(error, BudgetError) or getattr(error, "status_code", None) == 429:
        return None
    text = _text_of(error)
    return _read_figures(text) if _is_overflow(text) else None


def _text_of(error: object) -> str:
    sources = [error]
    if isinstance(error, BaseException):
        details = [getattr(error, name, None) for name in ("body", "response", "details")]
        bodies = [getattr(each, "text", each) if _is_read(each) else each for each in details]
        sources += [body for body in bodies if isinstance(body, Mapping | str)][:1]
        sources += [type(error).__name__, error.__cause__ or ""]
    text = " \n ".join(_ends(_as_string(source)) for source in sources).lower()
    # Bodies are often JSON inside JSON, so escapes are undone at whatever depth.
    text = re.sub(r"\\+", r"\\", text).replace("\\u003e", ">").replace("\\u003c", "<").replace("\\n", " ")
    return " ".join(text.replace("\\", "").replace("`", "").split())


def _is_read(response: object) -> bool:
    """An HTTP response that has been read, so that its text is there without touching the network."""
    return (
        getattr(response, "is_stream_consumed", False) is True
        and getattr(response, "is_closed", False) is True
    )


def _as_string(source: object) -> str:
    if isinstance(source, bytes):
        return source.decode(errors="replace")
    return json.dumps(source, default=str, skipkeys=True) if isinstance(source, dict) else str(source)


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]} {text[-_MAX_CHARACTERS:]}"


def _is_overflow(text: str) -> bool:
    if _CODE.search(text):
        return True
    if _RATE.search(text) or not _EXCESS.search(text):
        return False
    if _CONTEXT.search(text):
        return True
    if _OTHER_SIZE.search(text):
        return False
    if _STRONG_INPUT.search(text):
        return True
    return "token" in text and not _OUTPUT.search(text) and bool(_INPUT.search(text))


def _read_figures(text: str) -> Overflow:
    is_lower_bound = "at least" in text
    if found := _COMPARISON.search(text):
        size, output, limit = (int(figure or 0) for figure in found.groups())
        if size + output > limit:
            return Overflow(limit, size + output, None if is_lower_bound else size)
    figures = _figures_by_role(text)
    limit, output = figures.get("limit"), figures.get("output")
    input_tokens = figures.get("input") or figures.get("part")
    requested = figures.get("requested") or (input_tokens and input_tokens + (output or 0))
    if requested and output is not None:
        input_tokens = requested - output
    return Overflow(limit, requested, None if is_lower_bound or not input_tokens else input_tokens)


def _figures_by_role(text: str) -> dict[str, int]:
    """The first figure in each role; but the parts of the input (messages, functions) add up."""
    figures: dict[str, int] = {}
    parts: dict[str, int] = {}
    for number in _NUMBER.finditer(text):
        value = int(number[1].replace(",", "")) * (1_000 if number[2] else 1)
        before, after = (
            text[max(number.start() - _NEAR, 0) : number.start()],
            text[number.end() : number.end() + _NEAR],
        )
        before = before.replace("at least ", "")
        for role, cue_before, cue_after in _CUES:
            if cue_before.search(before) and (named := cue_after.match(after)):
                if role == "part":
                    parts.setdefault(named[0], value)
                else:
                    figures.setdefault(role, value)
                break
    return figures | ({"part": sum(parts.values())} if parts else {})
