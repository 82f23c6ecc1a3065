"""Putting mitmproxy and the gateway in front of a running proxy."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from yarl import URL

from stegwarden.errors import StegwardenError
from stegwarden.intercept.addon import CERTIFICATE, RedirectAddon, listening
from stegwarden.intercept.destinations import Destinations
from stegwarden.intercept.gateway import InterceptGateway
from stegwarden.proxy.server import Address, RunningProxy, listen

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


@contextlib.asynccontextmanager
async def intercept(
    proxy: RunningProxy,
    destinations: Destinations,
    address: Address,
    authority: Path,
    headers: Sequence[str] = (),
) -> AsyncIterator[URL]:
    """Gives the URL that agents use as their proxy. `authority` is mitmproxy's folder of certificates."""
    public = address.host not in _LOOPBACK
    async with contextlib.AsyncExitStack() as stack:
        gateway = InterceptGateway(proxy.active, destinations, headers, needs_keys=public)
        if public and not gateway.identities.keyed:
            raise StegwardenError(
                f"anyone who can reach {address.host} could use this proxy: give each agent a `key_env`"
            )
        inner = URL(await listen(stack, gateway.handle, Address()))
        addon = RedirectAddon(gateway, Address(port=inner.port or 0))
        port = await stack.enter_async_context(listening(addon, address, authority))
        gateway.own_ports = {port, inner.port, URL(proxy.url).port, URL(proxy.admin_url).port}
        url = URL.build(scheme="http", host=address.host, port=port)
        proxy.services.log.info("intercepting", url=str(url), certificate=str(authority / CERTIFICATE))
        yield url
