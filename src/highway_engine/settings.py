"""The engine's own settings. Models and tools read theirs; `docs/settings.md` lists them all."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
import platformdirs

from highway_engine.core.errors import InvalidInput
from highway_engine.store.database.urls import usable_url
from highway_engine.store.embedded import embedded_database

Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(gt=0)]


class Settings(msgspec.Struct, frozen=True, rename=lambda name: f"HWE_{name.upper()}"):
    database_url: str | None = None
    data_dir: str = platformdirs.user_data_dir("highway-engine")
    secret_key: str | None = None
    temporal_address: str | None = None
    temporal_namespace: str = "default"
    temporal_api_key: str | None = None
    temporal_tls: bool | None = None
    temporal_tls_ca: str | None = None
    temporal_tls_cert: str | None = None
    temporal_tls_key: str | None = None
    retention_days: Annotated[float, msgspec.Meta(gt=0, le=36500)] | None = None
    cors_origins: str = ""
    requests_per_second: Positive = 10_000
    streams_per_tenant: Positive = 10_000
    busy_runs: Positive = 1000
    idle_runs: Count = 2000
    idle_bytes: Count = 256 * 2**20
    drain_seconds: Count = 25
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def from_environment(cls) -> Self:
        given = {name: value.strip() for name, value in os.environ.items() if value.strip()}
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"A setting is wrong: {error}.".replace("$.", "")) from None

    @property
    def data_path(self) -> Path:
        return Path(self.data_dir).expanduser()

    @contextmanager
    def database(self) -> Iterator[str]:
        """The database's URL. The embedded server runs for as long as any process is in here."""
        if self.database_url:
            yield usable_url(self.database_url)
        else:
            with embedded_database(self.data_path) as url:
                yield url

    def encryption_key(self) -> str:
        """HWE_SECRET_KEY, or else a key that is made on first use and kept in the data folder."""
        if self.secret_key:
            return self.secret_key
        path = self.data_path / "secret.key"
        if not path.exists():
            self.data_path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self.data_path) as draft:
                draft.write(secrets.token_urlsafe(32))
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):  # another process was first
                    path.hardlink_to(draft.name)
        return path.read_text().strip()
