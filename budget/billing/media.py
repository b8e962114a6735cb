"""What can be read from an attached file: an image's size, a PDF's pages, a recording's length.

Each reader returns None for a file that is missing or damaged. The libraries raise errors of many kinds on
such files, and none of them is the caller's fault, so all are caught.
"""

from __future__ import annotations

import binascii
import io
import logging
from contextlib import suppress
from typing import NamedTuple

Size = tuple[int, int]

_HEADER_CHARACTERS = 4096  # of base64; enough for any image but a JPEG with metadata, or a WebP
_SAMPLED_PAGES = 8  # extracting text takes some 20 ms a page
_URL_SAFE = bytes.maketrans(b"-_", b"+/")

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # else its complaints go to standard error


class Pdf(NamedTuple):
    pages: int
    sample: list[str]  # the text of some pages, evenly spread


def decode(data: bytes | str) -> bytes:
    """The bytes of a file that may be in base64, of either alphabet and with or without padding."""
    if isinstance(data, bytes):
        return data
    try:
        return binascii.a2b_base64(data.encode("ascii", "ignore").translate(_URL_SAFE) + b"==")
    except binascii.Error:
        return data.encode(errors="replace")


def image_size(data: bytes | str) -> Size | None:
    """Width and height. No more of the base64 is decoded than it takes to reach them."""
    from PIL import Image

    length = _HEADER_CHARACTERS
    while True:
        with suppress(Exception), Image.open(io.BytesIO(decode(data[:length]))) as image:
            return image.size
        if length >= len(data):
            return None
        length *= 16


def read_pdf(file: bytes, with_text: bool) -> Pdf | None:
    if b"%PDF-" not in file[:1024]:
        return None
    from pypdf import PdfReader

    with suppress(Exception):
        pages = PdfReader(io.BytesIO(file)).pages
        step = -(-len(pages) // _SAMPLED_PAGES)
        sample = [page.extract_text() for page in pages[::step]] if with_text else []
        return Pdf(len(pages), sample)
    return None


def read_text(file: bytes) -> str | None:
    from charset_normalizer import from_bytes

    match = from_bytes(file).best()
    return None if match is None else str(match)


def seconds(file: bytes) -> float | None:
    """The length of a sound or a video."""
    from tinytag import TinyTag

    with suppress(Exception):
        return TinyTag.get(file_obj=io.BytesIO(file), tags=False).duration or None
    return None
