"""Types that several requests and responses share."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec

from highway_engine.core.limits import MAX_WAIT_SECONDS

Seconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_WAIT_SECONDS)]
Seq = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
PageNumber = Annotated[int, msgspec.Meta(ge=1, le=10**6)]
PageSize = Annotated[int, msgspec.Meta(ge=1, le=1000)]
Version = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]


class Paged(msgspec.Struct, kw_only=True):
    page: PageNumber = 1
    page_size: PageSize = 100

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.page_size


class Deleted(msgspec.Struct):
    deleted: str


class ErrorBody(msgspec.Struct, omit_defaults=True):
    status: str
    code: str
    message: str
    details: Any = None
    existing_run_id: str | None = None
    data: Any = None


class Health(msgspec.Struct):
    status: Literal["healthy", "degraded", "unhealthy"]
    checks: dict[str, str | int]


class ServerVersion(msgspec.Struct):
    name: str
    version: str


def check_time(name: str, time: datetime | None) -> None:
    """An offset can carry a time out of the years that can be stored."""
    try:
        if time:
            time.astimezone(UTC)
    except OverflowError:
        raise ValueError(f"`{name}` must lie within the years 1 to 9999, in UTC") from None
