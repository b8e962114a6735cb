"""Prices images, documents, sound and video by a model's rules."""

from __future__ import annotations

from collections.abc import Callable

from budget.billing import media
from budget.billing.family import Cost
from budget.billing.images import image_tokens
from budget.billing.rulebook import Rules
from budget.formats.parts import Media

_TYPICAL_IMAGE, _SMALL_IMAGE, _LARGE_IMAGE = (1024, 768), (256, 256), (2048, 1536)
_LARGEST_RECORDED = 768  # px; past this, the rules rest on the providers' guides alone
_PDF_NOTE = "a PDF is priced by its pages"
_BYTES_A_SECOND = {"audio": 16_000, "video": 250_000}  # typical, for a file that states no length
_BYTES_A_TOKEN = 20  # likewise, for a compressed document


def attachment(part: Media, rules: Rules, text: Callable[[str], Cost]) -> Cost:
    if part.kind == "image":
        return _image(part, rules)
    if not part.data:
        return rules.remote_file.guessed(0, f"the size of a remote {part.kind} is a guess")
    if part.kind == "document":
        return _document(media.decode(part.data), part.mime, rules, text) + rules.document_frame
    return _recording(media.decode(part.data), part.kind, rules)


def _image(part: Media, rules: Rules) -> Cost:
    rule = rules.image.get(part.detail) or rules.image["auto"]
    if size := part.data and media.image_size(part.data):
        doubt = rules.large_image_doubt if max(size) > _LARGEST_RECORDED else rules.image_doubt
        return Cost(image_tokens(size, **rule)).guessed(doubt) + rules.image_frame
    typical, small, large = (
        image_tokens(size, **rule) for size in (_TYPICAL_IMAGE, _SMALL_IMAGE, _LARGE_IMAGE)
    )
    note = f"{'an unreadable' if part.data else 'a remote'} image is priced as one of typical size"
    guess = Cost(typical, max(abs(typical - small), abs(large - typical)))
    return guess.guessed(rules.large_image_doubt, note) + rules.image_frame


def _document(file: bytes, mime: str, rules: Rules, text: Callable[[str], Cost]) -> Cost:
    if b"%PDF-" in file[:1024] or mime == "application/pdf":
        if pdf := media.read_pdf(file, with_text=rules.page_text):
            sampled = sum(text(page).tokens for page in pdf.sample) / max(1, len(pdf.sample))
            page = Cost(round(sampled)).guessed(rules.page_text_doubt) + rules.page
            return Cost(page.tokens * pdf.pages, page.margin * pdf.pages, notes=(_PDF_NOTE,))
    elif (plain := media.read_text(file)) is not None:
        return text(plain)
    guess = Cost(len(file) // _BYTES_A_TOKEN) + rules.page
    return guess.guessed(1, "a document that is neither text nor a readable PDF is priced by its size")


def _recording(file: bytes, kind: str, rules: Rules) -> Cost:
    rule = rules.audio if kind == "audio" else rules.video
    rate, doubt = rule["tokens_a_second"], rule["doubt"]
    if seconds := media.seconds(file):
        return Cost(round(rate * seconds), rate).guessed(doubt)
    guess = Cost(round(rate * len(file) / _BYTES_A_SECOND[kind]), rate)
    return guess.guessed(1 + doubt, f"{kind} of unknown length is priced by its size")
