"""`Settings`: the engine's own, as `docs/reference/settings.md` lists them, and its groups."""

# ruff: noqa: RUF009
import os
import re
import secrets
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
import platformdirs

from highway_engine.core.errors import InvalidInput
from highway_engine.core.flow import DEFAULT_QUEUE, served_queues
from highway_engine.core.grants import Grants
from highway_engine.core.steps import current_step
from highway_engine.core.suggestions import did_you_mean
from highway_engine.settings import parsing
from highway_engine.settings.database import database_url
from highway_engine.settings.files import FileSettings
from highway_engine.settings.models import ModelSettings
from highway_engine.settings.parsing import Reader, WrongValue, count, one_of, positive, setting
from highway_engine.settings.prices import Price, model_prices
from highway_engine.settings.tools import ToolSettings

_ORIGIN = re.compile(r"\*|null|[a-zA-Z][\w+.-]*://[^/?#@]+")
_COLLECTOR_VARIABLES = {"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"}

_days = parsing.converted(
    Annotated[float, msgspec.Meta(gt=0, le=36500)] | None, "a number above 0, and at most 36500"
)
_boolean = parsing.converted(bool | None, "true or false")


def _word(*words: str) -> parsing.Parser[str]:
    return one_of({word: word for word in words})


def _temporal_address(text: str) -> str:
    if not parsing.url_with_scheme(text if "://" in text else f"http://{text}", "http", "https"):
        raise WrongValue("be HOST:PORT, such as 127.0.0.1:7233")
    return text


def _origins(text: str) -> tuple[str, ...]:
    origins = tuple(text.replace(",", " ").split())
    if not all(map(_ORIGIN.fullmatch, origins)):
        raise WrongValue("list origins such as https://app.example.com, with no path or last slash")
    return origins


def _queues(text: str) -> tuple[str, ...]:
    try:
        return served_queues(parsing.items(text))
    except InvalidInput:
        raise WrongValue("list names of queues, such as default,gpu") from None


def _grants(text: str) -> Grants:
    parts = ((item if ":" in item else f"{item}:*").partition(":") for item in parsing.items(text))
    patterns = tuple((tenant.strip(), name.strip()) for tenant, _, name in parts)
    if not all(map(all, patterns)):
        raise WrongValue("list TENANT or TENANT:NAME, such as acme,globex:refund_*")
    return Grants(patterns)


@dataclass(frozen=True, kw_only=True)
class Settings:
    database_url: str | None = setting("HWE_DATABASE_URL", database_url, secret=True)
    data_dir: str = setting("HWE_DATA_DIR", str, platformdirs.user_data_dir("highway-engine"))
    secret_key: str | None = setting("HWE_SECRET_KEY", str, secret=True)
    retention_days: float | None = setting("HWE_RETENTION_DAYS", _days)
    grants: Grants = setting("HWE_PYTHON_TENANTS", _grants, Grants())
    model_prices: Mapping[str, Price] = setting("HWE_MODEL_PRICES", model_prices, {})

    temporal_address: str | None = setting("HWE_TEMPORAL_ADDRESS", _temporal_address)
    temporal_namespace: str = setting("HWE_TEMPORAL_NAMESPACE", str, "default")
    temporal_api_key: str | None = setting("HWE_TEMPORAL_API_KEY", str, secret=True)
    temporal_tls: bool | None = setting("HWE_TEMPORAL_TLS", _boolean)
    temporal_heartbeat_timeout: int = setting("HWE_TEMPORAL_HEARTBEAT_TIMEOUT", positive, 10)
    temporal_tls_ca: str | None = setting("HWE_TEMPORAL_TLS_CA", str)
    temporal_tls_cert: str | None = setting("HWE_TEMPORAL_TLS_CERT", str)
    temporal_tls_key: str | None = setting("HWE_TEMPORAL_TLS_KEY", str, secret=True)

    cors_origins: tuple[str, ...] = setting("HWE_CORS_ORIGINS", _origins, ())
    requests_per_second: int = setting("HWE_REQUESTS_PER_SECOND", positive, 10_000)
    streams_per_tenant: int = setting("HWE_STREAMS_PER_TENANT", positive, 10_000)

    queues: tuple[str, ...] = setting("HWE_QUEUES", _queues, (DEFAULT_QUEUE,))
    busy_runs: int = setting("HWE_BUSY_RUNS", positive, 2000)
    idle_runs: int = setting("HWE_IDLE_RUNS", count, 2000)
    idle_bytes: int = setting("HWE_IDLE_BYTES", count, 256 * 2**20)
    drain_seconds: int = setting("HWE_DRAIN_SECONDS", count, 25)

    log_format: Literal["text", "json"] = setting("HWE_LOG_FORMAT", _word("text", "json"), "text")
    log_level: Literal["debug", "info", "warning", "error"] = setting(
        "HWE_LOG_LEVEL", _word("debug", "info", "warning", "error"), "info"
    )
    traces: bool = False
    """Whether to export traces. OpenTelemetry's SDK reads the rest of its variables itself."""

    models: ModelSettings = field(default_factory=ModelSettings)
    tools: ToolSettings = field(default_factory=ToolSettings)
    files: FileSettings = field(default_factory=FileSettings)

    warnings: tuple[str, ...] = ()
    """About variables that look like settings and are not. `Engine.open` logs them."""

    @classmethod
    def from_environment(
        cls, environment: Mapping[str, str] | None = None, *, ignore: Collection[str] = ()
    ) -> Self:
        """Raises InvalidInput, which names every wrong variable. An empty one counts as unset."""
        environment = os.environ if environment is None else environment
        reader = Reader({name: text for name, text in environment.items() if name not in ignore})
        given = reader.given
        settings = cls(
            **reader.fields_of(cls),
            traces=given.get("OTEL_TRACES_EXPORTER") != "none"
            and bool(_COLLECTOR_VARIABLES & given.keys()),
            models=ModelSettings.read(reader),
            tools=ToolSettings(**reader.fields_of(ToolSettings)),
            files=FileSettings(**reader.fields_of(FileSettings)),
            warnings=tuple(
                f"{name} is not a setting, so it is ignored.{did_you_mean(name, VARIABLES)}"
                for name in sorted(given.keys() - VARIABLES)
                if name.startswith("HWE_")
            ),
        )
        problems = reader.problems
        if settings.temporal_address and (
            bool(settings.temporal_tls_cert) != bool(settings.temporal_tls_key)
        ):
            problems.append("Set both HWE_TEMPORAL_TLS_CERT and HWE_TEMPORAL_TLS_KEY, or neither.")
        if bool(settings.files.s3_access_key_id) != bool(settings.files.s3_secret_access_key):
            problems.append(
                "Set both HWE_S3_ACCESS_KEY_ID and HWE_S3_SECRET_ACCESS_KEY, or neither."
            )
        if settings.files.s3_endpoint and not settings.files.s3_url:
            problems.append("HWE_S3_ENDPOINT needs HWE_S3_URL, which names the bucket.")
        if len(problems) == 1:
            raise InvalidInput(f"A setting is wrong: {problems[0]}")
        if problems:
            raise InvalidInput("\n  ".join([f"{len(problems)} settings are wrong:", *problems]))
        return settings

    @property
    def data_path(self) -> Path:
        return Path(self.data_dir).expanduser()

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


def current_settings() -> Settings:
    """The settings of the engine that runs the current step."""
    settings: Settings = current_step().engine.settings
    return settings


VARIABLES = parsing.variable_names(Settings, ModelSettings, ToolSettings, FileSettings)
"""The names of the engine's own variables, which all begin with HWE_."""
