import random
import struct
import zlib

from tests.rig.api import data

PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"


def png(seed=0, padding=0):
    """A picture of one pixel, with some random bytes after its end."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    rng = random.Random(seed)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    pixel = chunk(b"IDAT", zlib.compress(b"\0" + rng.randbytes(3)))
    return b"\x89PNG\r\n\x1a\n" + header + pixel + chunk(b"IEND", b"") + rng.randbytes(padding)


def post(api, content, content_type="image/png", **query):
    headers = {"content-type": content_type} if content_type else {}
    return api.post("/files", content=content, headers=headers, params=query)


def upload(api, content, content_type="image/png", **query):
    return data(post(api, content, content_type, **query))["file_id"]
