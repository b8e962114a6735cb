"""Images, documents, sound and video, in any format's shape or MCP's, wherever they sit."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote_to_bytes

from budget.conversation.parts import CITATIONS, Json, Media, MediaKind, Object, Opaque, Part
from budget.errors import RequestError
from budget.formats.blocks import DATA_KEYS, replace_blocks
from budget.formats.mirror import mirror, plain
from budget.formats.node import MARKER_KEYS, EitherCase, Node, text_parts

_KINDS: dict[str, MediaKind] = {"image": "image", "document": "document", "video": "video", "audio": "audio"}
_URL_KEYS: dict[str, MediaKind] = {f"{kind}_url": kind for kind in _KINDS.values()}
_VIEWED: dict[str, MediaKind] = {"image": "image", "pdf": "document"}
_SECONDS = r"(\d{1,9}(?:\.\d*)?)s?"


def media_of(block: Node) -> Media | None:
    """The file that this very block holds or points to."""
    match kind := block.text("type"):
        case "image" | "document" | "audio" | "video":
            return _from_source(_KINDS[kind], block.child("source") if "source" in block else block)
        case "input_image" | "computer_screenshot":
            return media_at("image", block.text("image_url"), block.text("detail"))
        case "image_generation_call":
            return Media("image", block.binary("result")) if block.get("result") else None
        case "text_editor_code_execution_view_result" if (viewed := block.text("file_type")) in _VIEWED:
            return Media(_VIEWED[viewed], block.binary("content"))
        case "file" | "input_file":
            return _from_file(block.child("file") if "file" in block else block)
        case "input_audio":
            return _from_sound(block)
        case "resource" if "blob" in block.child("resource"):
            return _from_blob(EitherCase(block.get("resource"), block.at("resource")), "blob")
        case _ if kind in _URL_KEYS:
            detail = block.child_if_object(kind).text("detail")
            return media_at(_URL_KEYS[kind], _unwrap(block, kind, "url"), detail)
    return None if kind else _from_untyped(block)


def media_in(block: Object) -> Media | None:
    """Likewise, for a block as the caller wrote it."""
    return _media_if_any(mirror(block, ""))


def _media_if_any(block: Json) -> Media | None:
    """A block of an unknown kind may use the same keys for other things."""
    with suppress(RequestError):
        return media_of(Node(block, ""))
    return None


def read_other(
    block: Node, kind: str, id: str = "", refers_to: str = "", *, lasts: bool = False
) -> list[Part]:
    """A block that has no rule of its own. Its files are taken out, or their bytes would pass for text."""
    files: list[Part] = []

    def without_file(inner: Object) -> Object | None:
        media = _media_if_any(inner)
        if not (media and media.data) or media.mime == "text/plain":
            return None
        files.append(media)
        return {key: value for key, value in inner.items() if key in ("title", "context", "revised_prompt")}

    rest = _without_markers(plain(replace_blocks(block.fields, without_file)))
    other = Opaque(kind or "untyped", rest, id, (refers_to,) if refers_to else (), lasts)
    return [other, *files, CITATIONS] if _is_search_result_to_cite(block, kind) else [other, *files]


def _is_search_result_to_cite(block: Node, kind: str) -> bool:
    if kind not in ("search_result", "searchResult"):
        return False
    found = block.child_if_object(kind) if kind in block else block
    return bool(found.child_if_object("citations").get("enabled"))


def read_media_or_other(block: Node, kind: str) -> list[Part]:
    return [media] if (media := media_of(block)) else read_other(block, kind)


def _without_markers(value: Json) -> Json:
    if isinstance(value, list):
        return [_without_markers(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = ((key, item) for key, item in value.items() if key not in MARKER_KEYS)
    return {key: item if key in DATA_KEYS else _without_markers(item) for key, item in kept}


def about_document(document: Node, title_key: str) -> list[Part]:
    """What Claude is told of a document beside its content."""
    parts = text_parts(document.text(title_key)) + text_parts(document.text("context"))
    return [*parts, CITATIONS] if document.child("citations").get("enabled") else parts


def media_at(kind: MediaKind, url: str, detail: str = "") -> Media:
    """Media behind a URL. Only a `data:` URL has content, since nothing is ever fetched."""
    comma = url.find(",", 0, 256) if url.startswith("data:") else -1
    if comma < 0:
        return Media(kind, None, detail=detail)
    mime, data = url[len("data:") : comma], url[comma + 1 :]
    if mime.endswith(";base64"):
        return Media(kind, data, mime.removesuffix(";base64"), detail)
    return Media(kind, unquote_to_bytes(data.encode(errors="replace")), mime, detail)


def resolution(level: str) -> str:
    return level.lower().removeprefix("media_resolution_").removeprefix("unspecified")


def _unwrap(block: Node, key: str, inner: str) -> str:
    """Hosts differ on whether a block's value is a string or an object around one."""
    return block.child(key).text(inner) if isinstance(block.get(key), dict) else block.text(key)


def _from_source(kind: MediaKind, source: Node) -> Media | None:
    if "content" in source:  # a document that is made of blocks
        return None
    if source.text("type") == "text":
        return _plain_text(source.text("data"))
    if "url" in source:
        return media_at(kind, source.text("url"))
    mime = source.text(source.first_of("mimeType", "mime_type", "media_type"))
    return Media(kind, source.binary(source.first_of("base64", "data")), mime)


def _plain_text(text: str) -> Media:
    return Media("document", text.encode(errors="replace"), "text/plain")


def _from_file(file: Node) -> Media:
    data, detail = file.text(file.first_of("base64", "file_url", "file_data")), file.text("detail")
    is_base64 = data and not re.match("data:|[a-z0-9]{2,5}://", data)
    media = Media("document", data, detail=detail) if is_base64 else media_at("document", data, detail)
    return replace(media, kind=_kind_of(media.mime))  # gateways take any file this way


def _from_sound(block: Node) -> Media:
    if "input_audio" in block:
        data = _unwrap(block, "input_audio", "data")
        return media_at("audio", data) if re.match("data:|https?://", data) else Media("audio", data)
    media, rate = (
        media_at("audio", block.text("audio_url")),
        block.child_if_object("format").number("sample_rate"),
    )
    return replace(media, mime=f"audio/pcm;rate={rate}") if rate else media


def _from_untyped(block: Node) -> Media | None:
    """Bedrock's and Gemini's blocks, whose keys say what they hold."""
    guarded = block.child_if_object("guardContent")
    for name, kind in _KINDS.items():
        for holder in block, guarded:
            if "source" in holder.child_if_object(name):
                return _from_bedrock(kind, holder.child(name))
    return _from_gemini(EitherCase(block.fields, block.place))


def _from_bedrock(kind: MediaKind, media: Node) -> Media | None:
    source = media.child("source")
    if "content" in source:
        return None
    if "text" in source:
        return _plain_text(source.text("text"))
    extension = media.text("format")
    import mimetypes

    mime = "text/markdown" if extension == "md" else mimetypes.types_map.get(f".{extension}", "")
    return Media(kind, source.binary("bytes"), mime)


def _from_gemini(part: Node) -> Media | None:
    if "uri" in part and "mime_type" in part:  # an uploaded file, as the SDK returns it
        return replace(_from_blob(part), end=_seconds(part.child("video_metadata"), "video_duration"))
    if (key := part.first_of("inline_data", "file_data")) not in part:
        return None
    media, asked = _from_blob(part.child(key)), part.child("media_resolution")
    clip = part.child(part.first_of("video_metadata", "audio_metadata", "document_metadata"))
    start: float
    end: float | None
    if media.kind == "document":
        start, end = max((clip.number("start_page") or 1) - 1, 0), clip.number("end_page")
    else:
        start, end = _seconds(clip, "start_offset") or 0, _seconds(clip, "end_offset")
    return replace(
        media,
        detail=resolution(asked.text("level")),
        start=start,
        end=end or None,
        frames_a_second=_seconds(clip, "fps") or 0,
        layers=tuple(str(layer).lower() for layer, _ in clip.items("content_layers")),
        tokens_a_picture=max(asked.number("num_tokens") or 0, 0),
    )


def _from_blob(blob: Node, key: str = "data") -> Media:
    mime = blob.text("mime_type")
    return Media(_kind_of(mime), blob.binary(key), mime)


def _kind_of(mime: str) -> MediaKind:
    return _KINDS.get(mime.partition("/")[0], "document")


def _seconds(parent: Node, key: str) -> float | None:
    """A number, or protobuf's duration: "1.5s" in JSON, and an object in Vertex's samples."""
    value = parent.get(key)
    found = re.fullmatch(_SECONDS, str(value.get("seconds") if isinstance(value, dict) else value))
    return float(found[1]) if found else None
