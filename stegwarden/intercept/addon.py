# mitmproxy needs Python 3.12, so it may be absent, and not all of it is typed.
# mypy: disable-error-code="import-not-found, no-untyped-call"
"""mitmproxy, set up to end the agents' TLS and to connect to nothing but the gateway.

mitmproxy logs an addon's exception and lets the traffic go on. So each hook here refuses first, and takes
the refusal back as its last step. Were a request to get past them even so, it could not be connected.
"""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from mitmproxy import connection, http, master, options, tls
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig
from mitmproxy.proxy import server_hooks
from yarl import URL

from stegwarden.errors import StegwardenError
from stegwarden.intercept.gateway import ORIGIN, InterceptGateway
from stegwarden.intercept.identity import CREDENTIALS
from stegwarden.proxy.server import Address
from stegwarden.upstream.client import MAX_REPLY
from stegwarden.wire.codec import encode
from stegwarden.wire.errors import ApiError

CERTIFICATE = "mitmproxy-ca-cert.pem"
_FAILED = ApiError(500, "internal_error", "stegwarden failed, so nothing is delivered.")


class RedirectAddon:
    """Sends every request that mitmproxy decrypts to the `InterceptGateway`."""

    def __init__(self, gateway: InterceptGateway, address: Address) -> None:
        self._gateway = gateway
        self._address = address
        self._tunnels: dict[str, str] = {}
        """The credentials with which each client's tunnel was opened."""

    def http_connect(self, flow: http.HTTPFlow) -> None:
        flow.response = _response(_FAILED)
        credentials = flow.request.headers.get(CREDENTIALS, "")
        try:
            self._gateway.identify({CREDENTIALS: credentials})
        except ApiError as refusal:
            flow.response = _response(refusal)
            services = self._gateway.active.services
            services.metrics.requests("other", refusal.status).inc()
            services.log.info("request", route="other", status=refusal.status, error=refusal.code)
        else:
            self._tunnels[flow.client_conn.id] = credentials
            flow.response = None

    def request(self, flow: http.HTTPFlow) -> None:
        flow.response = _response(_FAILED)
        request = flow.request
        request.headers[ORIGIN] = str(URL.build(scheme=request.scheme, host=request.host, port=request.port))
        if credentials := self._tunnels.get(flow.client_conn.id):
            request.headers[CREDENTIALS] = credentials
        request.scheme = "http"
        request.host = self._address.host
        request.port = self._address.port
        request.authority = ""
        flow.response = None

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow.response:  # All that the gateway writes has been decided.
            flow.response.stream = True

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        data.server.error = "stegwarden carries only HTTP that it has inspected"
        if data.server.address == (self._address.host, self._address.port):
            data.server.error = None

    def tls_failed_client(self, data: tls.TlsData) -> None:
        self._gateway.active.services.log.warning(
            "tls_failed", cause=f"the agent may not trust {CERTIFICATE}"
        )

    def client_disconnected(self, client: connection.Client) -> None:
        self._tunnels.pop(client.id, None)


def _response(refusal: ApiError) -> http.Response:
    headers = refusal.headers | {"Content-Type": "application/json"}
    return http.Response.make(refusal.status, encode(refusal.body()), headers)


@contextlib.asynccontextmanager
async def listening(addon: RedirectAddon, address: Address, authority: Path) -> AsyncIterator[int]:
    """Gives the port. No configuration file is read, and no addon that could open another way is loaded."""
    server = proxyserver.Proxyserver()
    mitmproxy = master.Master(options.Options())
    mitmproxy.addons.add(core.Core(), disable_h2c.DisableH2C(), server, next_layer.NextLayer())
    mitmproxy.addons.add(certificates := tlsconfig.TlsConfig(), addon)
    authority.mkdir(parents=True, exist_ok=True)
    mitmproxy.options.update(
        listen_host=address.host,
        listen_port=address.port,
        confdir=str(authority),
        connection_strategy="lazy",
        body_size_limit=str(MAX_REPLY),
        rawtcp=False,
        websocket=False,
        http2=False,  # One client's streams would share five connections to the gateway, and some never end.
        http3=False,
    )
    try:
        certificates.running()  # Called by mitmproxy, its failure would only be logged.
    except ValueError:
        raise StegwardenError(f"{authority} holds a certificate authority that cannot be read") from None
    try:
        if not await server.setup_servers():
            raise StegwardenError(f"cannot listen on {address.host}:{address.port}. Is the port in use?")
        await mitmproxy.running()
        yield server.listen_addrs()[0][1]
    finally:
        await server.servers.update([])
        await mitmproxy.done()
