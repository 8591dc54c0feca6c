"""Finds out what a file is. A sender's word for it is often missing, generic or wrong."""

import codecs
import mimetypes
import re
from email.message import Message
from typing import IO, NamedTuple

from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import MAX_NAME_LENGTH

_SAMPLE_BYTES = 2**20
_UNKNOWN = "application/octet-stream"

# Providers refuse an image whose type is misstated, as that of a JPEG named photo.png is.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-\d",
}
# The defaults of curl and of browsers, and what Windows calls a CSV file.
_VAGUE = ("", _UNKNOWN, "application/x-www-form-urlencoded", "application/vnd.ms-excel")
_TEXT = re.compile(r"text/.*|.*[/+](x-)?(json|jsonl|ndjson|xml|yaml|toml|sql|javascript|sh|csv)")
_MEDIA_TYPE = re.compile(r"[a-z0-9][\w.+-]{0,126}/[a-z0-9][\w.+-]{0,126}", re.ASCII)


class Description(NamedTuple):
    media_type: str
    name: str
    charset: str | None


def describe_file(source: IO[bytes], content_type: str, name: str) -> Description:
    """This blocks for some milliseconds if the file may be text."""
    source.seek(0)
    sample = source.read(_SAMPLE_BYTES)
    name = "".join(filter(str.isprintable, re.split(r"[/\\]", name)[-1]))[-MAX_NAME_LENGTH:].strip()
    media_type, charset = _identify(sample, content_type, name)
    name = name or f"file{mimetypes.guess_extension(media_type) or ''}"
    return Description(media_type, name, charset)


def _identify(sample: bytes, content_type: str, name: str) -> tuple[str, str | None]:
    declared = content_type.partition(";")[0].strip().lower()
    if declared == "multipart/form-data":
        raise InvalidInput("Send the file's own bytes and Content-Type, and not a form.")
    if declared and not _MEDIA_TYPE.fullmatch(declared):
        raise InvalidInput(f"{content_type!r:.80} is not a media type such as image/png.")
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, sample, re.DOTALL):
            return media_type, None
    if declared in _VAGUE:
        by_name = mimetypes.guess_type(f"file.{name.rpartition('.')[2]}")[0] or _UNKNOWN
        if charset := _charset_of(sample, content_type):
            return by_name if _TEXT.fullmatch(by_name) else "text/plain", charset
        return _UNKNOWN if _TEXT.fullmatch(by_name) else by_name, None
    if not _TEXT.fullmatch(declared):
        return declared, None
    if charset := _charset_of(sample, content_type):
        return declared, charset
    raise InvalidInput(
        f"The file was sent as {declared}, but is not text in any known encoding. Save it as "
        f"UTF-8, or name its encoding, as in `Content-Type: {declared}; charset=windows-1252`."
    )


def _charset_of(sample: bytes, content_type: str) -> str | None:
    from charset_normalizer import from_bytes  # here, since it is slow to import

    if len(sample) == _SAMPLE_BYTES:  # it must not end within a character
        ends = (end for end in range(len(sample), 0, -4) if sample[end - 1] < 0x80)
        sample = sample[: next(ends, None)]
    header = Message()
    header["content-type"] = content_type
    if declared := header.get_content_charset():
        try:
            sample.decode(declared)
            return codecs.lookup(declared).name
        except (LookupError, ValueError):
            pass  # many clients say UTF-8 of anything
    match = from_bytes(sample).best()
    return codecs.lookup(match.encoding).name if match else None
