"""Finds out what a file is. A sender's word for it is often missing, generic or wrong."""

import codecs
import mimetypes
import re
from contextlib import suppress
from email.message import Message
from typing import IO, NamedTuple

from highway_engine.core.errors import InvalidInput
from highway_engine.core.files import PDF
from highway_engine.core.limits import MAX_NAME_LENGTH

_SAMPLE_BYTES = 2**20
_UNKNOWN = "application/octet-stream"
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    PDF: rb"%PDF-",
}

# The defaults of curl and of browsers, and what Windows calls a CSV file.
_VAGUE = ("", _UNKNOWN, "application/x-www-form-urlencoded", "application/vnd.ms-excel")
_TEXT = re.compile(r"text/.*|.*[/+](x-)?(json|jsonl|ndjson|xml|yaml|toml|sql|javascript|sh|csv)")
# Python also has codecs that are no character sets, such as hex and unicode_escape.
_CHARSET = re.compile(
    r"(utf-?(8|16|32)|(us-)?ascii|windows|cp|iso|latin|koi8|shift|euc|gb|big5|mac|tis)[a-z0-9_-]*"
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
    # Providers refuse an image whose type is misstated, as that of a JPEG named photo.png is.
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, sample, re.DOTALL):
            return media_type, None
    by_name = mimetypes.guess_type(f"file.{name.rpartition('.')[2]}")[0] or ""
    media_type = by_name if declared in _VAGUE else declared
    header = Message()
    header["content-type"] = content_type
    charset = header.get_content_charset() or "utf-8"
    is_text = bool(_TEXT.fullmatch(media_type))
    if (is_text or declared in _VAGUE) and _is_text_in(charset, sample):
        return media_type if is_text else "text/plain", charset
    if is_text:
        raise InvalidInput(
            f"The file is {media_type}, but its bytes are not text in {charset!r:.40}. Save it as "
            f"UTF-8, or name its encoding, as in `Content-Type: {media_type}; charset=cp1252`."
        )
    return media_type or _UNKNOWN, None


def _is_text_in(charset: str, sample: bytes) -> bool:
    if _CHARSET.fullmatch(charset):
        with suppress(LookupError, ValueError):
            decoder = codecs.getincrementaldecoder(charset)()
            return "\0" not in decoder.decode(sample, final=len(sample) <= _SAMPLE_BYTES)
    return False
