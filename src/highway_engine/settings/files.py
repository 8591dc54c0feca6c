"""Where files are stored, and how large one may be."""

import re
from dataclasses import dataclass

from highway_engine.settings.parsing import WrongValue, positive, setting, url_with_scheme


def _bucket_url(text: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/[\w./-]*)?", text):
        raise WrongValue("look like s3://BUCKET or s3://BUCKET/PREFIX")
    return text


def _endpoint(text: str) -> str:
    if not url_with_scheme(text, "http", "https"):
        raise WrongValue("be a URL that begins with http:// or https://")
    return text


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    max_bytes: int = setting("HWE_MAX_FILE_BYTES", positive, 25 * 2**20)
    s3_url: str | None = setting("HWE_S3_URL", _bucket_url)
    s3_endpoint: str | None = setting("HWE_S3_ENDPOINT", _endpoint)
    s3_region: str | None = setting("HWE_S3_REGION", str)
    s3_access_key_id: str | None = setting("HWE_S3_ACCESS_KEY_ID", str, secret=True)
    s3_secret_access_key: str | None = setting("HWE_S3_SECRET_ACCESS_KEY", str, secret=True)
