"""Finds out what a file is. A sender's word for it is often missing, generic or wrong."""

import codecs
import mimetypes
import re
from contextlib import suppress
from email.message import Message
from typing import IO, NamedTuple

from highway_engine.core.errors import InvalidInput
from highway_engine.core.files import IMAGE_TYPES, PDF
from highway_engine.core.limits import MAX_NAME_LENGTH

_SAMPLE_BYTES = 2**20
_UNKNOWN = "application/octet-stream"

# The defaults of curl and of browsers, and what Windows calls a CSV file.
_VAGUE = ("", _UNKNOWN, "application/x-www-form-urlencoded", "application/vnd.ms-excel")
_TEXT = re.compile(r"text/.*|.*[/+](x-)?(json|jsonl|ndjson|xml|yaml|toml|sql|javascript|sh|csv)")
# Python also has codecs that are no character sets, such as hex and unicode_escape.
_CHARSET = re.compile(
    r"(utf-?(8|16|32)|windows|cp|iso|latin|koi8|shift|euc|gb|big5|mac)[a-z0-9_-]*"
)
_MEDIA_TYPE = re.compile(r"[a-z0-9][\w.+-]{0,126}/[a-z0-9][\w.+-]{0,126}", re.ASCII)


class Description(NamedTuple):
    media_type: str
    name: str
    charset: str | None


def describe_file(source: IO[bytes], content_type: str, name: str) -> Description:
    """This blocks for some milliseconds."""
    source.seek(0)
    name = "".join(filter(str.isprintable, re.split(r"[/\\]", name)[-1]))[-MAX_NAME_LENGTH:].strip()
    media_type, charset = _identify(source.read(_SAMPLE_BYTES + 1), content_type, name)
    name = name or f"file{mimetypes.guess_extension(media_type) or ''}"
    return Description(media_type, name, charset)


def _identify(sample: bytes, content_type: str, name: str) -> tuple[str, str | None]:
    declared = content_type.partition(";")[0].strip().lower()
    if declared == "multipart/form-data":
        raise InvalidInput("Send the file's own bytes and Content-Type, and not a form.")
    if declared and not _MEDIA_TYPE.fullmatch(declared):
        raise InvalidInput(f"{content_type!r:.80} is not a media type such as image/png.")
    found, charset = _detect(sample)
    charset = _declared_charset(sample, content_type) or charset
    # Providers refuse an image whose type is misstated, as that of a JPEG named photo.png is.
    if found in (*IMAGE_TYPES, PDF):
        return found, None
    if declared in _VAGUE:
        by_name = mimetypes.guess_type(f"file.{name.rpartition('.')[2]}")[0] or ""
        if charset:
            return by_name if _TEXT.fullmatch(by_name) else "text/plain", charset
        return by_name if by_name and not _TEXT.fullmatch(by_name) else found, None
    if not _TEXT.fullmatch(declared):
        return declared, None
    if not charset:
        raise InvalidInput(
            f"The file was sent as {declared}, but is not text in any known encoding. Save it as "
            "UTF-8."
        )
    return declared, charset


def _detect(sample: bytes) -> tuple[str, str | None]:
    """The type, and the encoding if it is text."""
    import chardet  # here, since it is slow to import

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(
        sample, encoding_era=era, max_bytes=_SAMPLE_BYTES, no_match_encoding=None
    )
    charset = (found["encoding"] or "").lower() or None
    return found["mime_type"] or _UNKNOWN, "utf-8" if charset in ("ascii", "utf-8-sig") else charset


def _declared_charset(sample: bytes, content_type: str) -> str | None:
    """It holds only if it fits, since many clients say UTF-8 of anything."""
    header = Message()
    header["content-type"] = content_type
    if _CHARSET.fullmatch(charset := header.get_content_charset("")):
        with suppress(LookupError, ValueError):
            if "\0" not in codecs.getincrementaldecoder(charset)().decode(sample):
                return charset
    return None
