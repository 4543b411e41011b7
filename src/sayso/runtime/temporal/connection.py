"""Connects to Temporal with the engine's URL and Temporal's usual settings, and checks that it answers."""

import asyncio
import logging
from datetime import timedelta
from functools import cache

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode

from sayso.errors import ConfigError
from sayso.runtime.engine import PORT, Engine

ANSWER_TIME = timedelta(seconds=3)
"""How long a request may take. It is well under the time after which Temporal takes a runner for dead."""

_REFUSALS = {
    RPCStatusCode.NOT_FOUND: "Create the namespace, or name another in the engine's URL.",
    RPCStatusCode.UNAUTHENTICATED: "Check TEMPORAL_API_KEY, or the client's certificate.",
    RPCStatusCode.PERMISSION_DENIED: "Check the namespace, and TEMPORAL_API_KEY or the client's certificate.",
}


class Unreachable(Exception):
    """Temporal does not answer, which may pass."""


class Connection:
    def __init__(self, engine: Engine) -> None:
        try:
            self._settings = ClientConfig.load_client_connect_config()
        except (RuntimeError, OSError) as error:
            raise ConfigError(
                f"Cannot read Temporal's settings: {error}. Check the TEMPORAL_ variables and temporal.toml."
            ) from None
        address = engine.address or self._settings.get("target_host", f"localhost:{PORT}")
        namespace = engine.namespace or self._settings.get("namespace", "default")
        self._settings.update({"target_host": address, "namespace": namespace})
        self.name = f"temporal://{address}/{namespace}"
        self._client: Client | None = None

    async def checked(self) -> Client:
        """The client, once the namespace has answered. Raises `ConfigError` if Temporal refuses us."""
        try:
            async with asyncio.timeout(2 * ANSWER_TIME.total_seconds()):
                self._client = self._client or await Client.connect(**self._settings, runtime=_sdk_runtime())
            request = DescribeNamespaceRequest(namespace=self._client.namespace)
            await self._client.workflow_service.describe_namespace(request, timeout=ANSWER_TIME)
        except RPCError as error:
            if advice := _REFUSALS.get(error.status):
                raise ConfigError(f"{self.name} refused: {error.message.rstrip('.')}. {advice}") from None
            raise self.unreachable(error) from None
        except ValueError as error:
            raise ConfigError(f"Cannot use {self.name}: {error}. Check Temporal's settings.") from None
        except (RuntimeError, TimeoutError) as error:
            raise self.unreachable(error) from None
        return self._client

    def unreachable(self, error: Exception) -> Unreachable:
        return Unreachable(
            f"Cannot reach {self.name}: {str(error) or 'no answer'}. Check the address and the TLS settings. "
            "Queued runs wait in the ledger."
        )


@cache
def _sdk_runtime() -> Runtime:
    """The SDK's default would print past `logging`, and repeat its warnings throughout an outage."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio"))
    errors = LoggingConfig(TelemetryFilter(core_level="ERROR", other_level="ERROR"), forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=errors))
