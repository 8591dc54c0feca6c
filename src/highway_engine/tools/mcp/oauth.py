"""OAuth client credentials. The SDK finds the token endpoint, and fetches and renews the token."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import lru_cache
from typing import TYPE_CHECKING

import httpx2

from highway_engine.core.steps import current_tenant
from highway_engine.outbound import Blocked, ProxyRefused
from highway_engine.outbound.transport import GuardedTransport
from highway_engine.settings import AllowedHosts, current_settings
from highway_engine.tools.http import FilledTemplates, ServiceBusy
from highway_engine.tools.spec import OAuthClient, ToolError

if TYPE_CHECKING:
    from mcp.client.oauth import ClientCredentialsAuth


class _IssuerTransport(GuardedTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        from mcp.client.oauth import OAuthError

        try:
            return await super().handle_async_request(request)
        except (Blocked, ProxyRefused) as error:  # the SDK passes on only its own errors' messages
            raise OAuthError(str(error), reason="network_error") from None


async def send_authorized(
    request: httpx2.Request,
    client: OAuthClient,
    filled: FilledTemplates,
    send: Callable[[httpx2.Request], Awaitable[httpx2.Response]],
) -> httpx2.Response:
    """Send with a token, and again with a new one if the server rejects that."""
    from mcp.client.oauth import OAuthError, OAuthUnavailableError

    credentials = (filled.text(each) for each in (client.client_id, client.client_secret))
    owner = current_tenant(), asyncio.get_running_loop()
    hosts = current_settings().tools.allowed_hosts
    try:
        auth = _auth(owner, hosts, filled.url, client.issuer, tuple(client.scopes), *credentials)
        async with aclosing(auth.async_auth_flow(request)) as flow:
            request = await anext(flow)
            while True:
                filled.secrets.add(request.headers.get("authorization", "").removeprefix("Bearer "))
                response = await send(request)
                try:
                    request = await flow.asend(response)
                except StopAsyncIteration:
                    return response
    except OAuthUnavailableError as error:
        raise ServiceBusy(f"No OAuth token could be had for the MCP server. {error}") from None
    except (OAuthError, ValueError) as error:
        raise ToolError(f"OAuth with the MCP server failed. {error}") from None


@lru_cache(maxsize=1024)
def _auth(
    owner: object,
    hosts: AllowedHosts,
    url: str,
    issuer: str,
    scopes: tuple[str, ...],
    client_id: str,
    client_secret: str,
) -> "ClientCredentialsAuth":
    """It keeps the token, in this process's memory only, for one tenant and event loop."""
    from mcp.client.oauth import ClientCredentialsAuth

    listed = {name for name, _ in hosts.hosts}
    urls = map(httpx2.URL, (url, issuer))
    return ClientCredentialsAuth(
        url,
        issuer=issuer,
        client_id=client_id,
        client_secret=client_secret,
        scopes=scopes,
        allow_insecure_http=all(each.scheme == "https" or each.host in listed for each in urls),
        http_client_factory=lambda: httpx2.AsyncClient(
            transport=_IssuerTransport(hosts), trust_env=False
        ),
    )
