"""Where a Temporal cluster is, and whether it answers."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, TLSConfig

from highway_engine.core.errors import InvalidInput, Unavailable

ANSWER_SECONDS = 5


@dataclass(frozen=True)
class Cluster:
    address: str
    namespace: str
    api_key: str | None = None
    tls: TLSConfig | bool | None = None
    """None turns it on if there is an API key."""
    heartbeat_timeout: float = 10

    @property
    def task_timeout(self) -> timedelta:
        """How long a run waits for a worker that dies in its own code, or in a short step.

        A worker must also replay a whole history within this.
        """
        return timedelta(seconds=2 * self.heartbeat_timeout)

    async def connect(self, converter: DataConverter) -> Client:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await Client.connect(
                    self.address,
                    namespace=self.namespace,
                    api_key=self.api_key,
                    tls=self.tls,
                    data_converter=converter,
                    runtime=_sdk_runtime(),
                )
        except (RuntimeError, ValueError, TimeoutError) as error:
            raise self._unavailable(error) from None

    async def probe(self, client: Client) -> None:
        request = DescribeNamespaceRequest(namespace=self.namespace)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                # A healthy server renews its connections every few minutes, which may cost a call.
                with suppress(RPCError):
                    await client.workflow_service.describe_namespace(request)
                    return
                await client.workflow_service.describe_namespace(request)
        except (RPCError, TimeoutError) as error:
            raise self._unavailable(error) from None

    def _unavailable(self, error: Exception) -> Unavailable:
        return Unavailable(
            f"Temporal at {self.address} is not serving namespace '{self.namespace}' "
            f"({str(error)[:300] or 'no answer in time'}). Check the cluster and the HWE_TEMPORAL_ "
            "settings, then try again with the same idempotency key."
        )


@cache
def _sdk_runtime() -> Runtime:
    """Make the SDK's Rust core log through `logging`, and not straight to the terminal."""
    logger = logging.getLogger("temporalio")
    logger.addFilter(_add_fields)
    forwarding = LogForwardingConfig(logger, append_log_fields_to_message=False)
    logs = LoggingConfig(LoggingConfig.default.filter, forwarding=forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=logs))


def _add_fields(record: logging.LogRecord) -> bool:
    """Add the record's fields to its message, except `failure`, which may quote a step's input."""
    if log := getattr(record, "temporal_log", None):
        fields = {name: value for name, value in log.fields.items() if name != "failure"}
        record.msg = f"{record.msg} {fields}"
    return True


def tls_from_files(ca: str | None, certificate: str | None, key: str | None) -> TLSConfig | None:
    if bool(certificate) != bool(key):
        raise InvalidInput("Set both HWE_TEMPORAL_TLS_CERT and HWE_TEMPORAL_TLS_KEY, or neither.")
    if not (ca or certificate):
        return None
    return TLSConfig(
        server_root_ca_cert=_read(ca), client_cert=_read(certificate), client_private_key=_read(key)
    )


def _read(path: str | None) -> bytes | None:
    try:
        return Path(path).expanduser().read_bytes() if path else None
    except OSError as error:
        raise InvalidInput(
            f"Cannot read {path}, which a HWE_TEMPORAL_TLS_ setting names: {error.strerror}."
        ) from None
