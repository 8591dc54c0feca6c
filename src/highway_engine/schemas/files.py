"""Files."""

import msgspec


class UploadOptions(msgspec.Struct, forbid_unknown_fields=True):
    name: str = ""
    user_id: str | None = None
