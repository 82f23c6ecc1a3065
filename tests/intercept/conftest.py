"""Real mitmproxy, between official clients and servers that listen on loopback over TLS."""

import asyncio
import contextlib
import io
import ipaddress
import os
import socket
import ssl
from dataclasses import dataclass

import aiohttp
import pytest
import yaml
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from stegwarden.intercept.destinations import Destination, Destinations
from stegwarden.models.local import WorkerModel
from stegwarden.paraphrasers.result import Rewrite
from stegwarden.paraphrasers.rewrite import Paraphraser
from stegwarden.policies.load import load_policy
from stegwarden.proxy.server import Address, start
from stegwarden.state.log import read_log
from stegwarden.state.store import Store

HOST = "127.0.0.1"
os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"


@dataclass
class Pki:
    folder: object
    trusted: str  # The authority that signed the servers' certificate.
    server: str


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization
    from mitmproxy import certs

    folder = tmp_path_factory.mktemp("pki")
    store = certs.CertStore.from_store(folder, "servers", 2048)
    entry = store.get_cert(HOST, [x509.IPAddress(ipaddress.ip_address(HOST))])
    key = entry.privatekey.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "server.pem").write_bytes(key + entry.cert.to_pem())
    return Pki(folder, str(folder / "servers-ca-cert.pem"), str(folder / "server.pem"))


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def host_handler(pki, stack):
    """Serves an aiohttp handler, and gives its origin."""

    async def host(handle, tls=True):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(pki.server)
        runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, HOST, 0, ssl_context=context if tls else None).start()
        return f"http{'s' * tls}://{HOST}:{runner.addresses[0][1]}"

    return host


@pytest.fixture
def host_app(pki, stack):
    """Serves the ASGI app that `build` makes for an origin, and gives that origin."""
    import uvicorn

    async def host(build):
        listener = stack.enter_context(socket.create_server((HOST, 0)))
        origin = f"https://{HOST}:{listener.getsockname()[1]}"
        config = uvicorn.Config(build(origin), ssl_certfile=pki.server, log_config=None)
        config.timeout_graceful_shutdown = 0.1
        server = uvicorn.Server(config)
        server.capture_signals = contextlib.nullcontext
        task = asyncio.create_task(server.serve([listener]))

        async def stop():
            server.should_exit = True
            await task

        stack.push_async_callback(stop)
        while not server.started and not task.done():
            await asyncio.sleep(0.005)
        return origin

    return host


@dataclass
class Intercept:
    running: object
    url: object
    certificate: str
    stack: contextlib.AsyncExitStack
    log: io.BytesIO

    def client(self, agent="planner", key="", **options):
        """It trusts mitmproxy's authority alone, so whatever it reaches, it reached through mitmproxy."""
        import httpx2

        proxy = str(self.url.with_user(agent).with_password(key) if agent else self.url)
        trust = ssl.create_default_context(cafile=self.certificate)
        client = httpx2.AsyncClient(proxy=proxy, verify=trust, trust_env=False, timeout=20, **options)
        self.stack.push_async_callback(client.aclose)
        return client

    async def settle(self):
        while self.running.services.background:
            await asyncio.wait(self.running.services.background)

    async def metric(self, name, **labels):
        await self.settle()
        async with aiohttp.request("GET", f"{self.running.admin_url}/metrics") as reply:
            families = text_string_to_metric_families(await reply.text())
        samples = (one for family in families for one in family.samples if one.name == f"stegwarden_{name}")
        return sum(one.value for one in samples if labels.items() <= one.labels.items())

    async def records(self, **wanted):
        await self.settle()
        store = self.running.services.pipeline.store
        await store.durable()
        return [record for record in read_log(store) if wanted.items() <= record.items()][::-1]


@pytest.fixture
def intercept(pki, stack, tmp_path, monkeypatch):
    from stegwarden.intercept.server import intercept

    monkeypatch.delenv("STEGWARDEN_UPSTREAM_KEY", raising=False)
    # aiohttp reads SSL_CERT_FILE as it is imported. The test of the command goes that way.
    monkeypatch.setattr(
        aiohttp.connector, "_SSL_CONTEXT_VERIFIED", ssl.create_default_context(cafile=pki.trusted)
    )

    async def begin(policy="canonical", host=HOST, headers=(), **urls):
        if not isinstance(policy, str):
            (tmp_path / "policy.yaml").write_text(yaml.safe_dump(policy))
            policy = tmp_path / "policy.yaml"
        named = [
            Destination.at(kind, url, "writer" * (kind == "a2a"))
            for kind, some in urls.items()
            for url in ([some] if isinstance(some, str) else some)
        ]
        upstream = next((place.url for place in named if place.kind == "upstream"), "")
        store, log = stack.enter_context(contextlib.closing(Store(None))), io.BytesIO()
        running = await stack.enter_async_context(
            start(load_policy(policy), upstream, store, Address(), Address(), log_file=log)
        )
        authority = pki.folder / "mitmproxy"
        url = await stack.enter_async_context(
            intercept(running, Destinations(named), Address(host), authority, headers)
        )
        return Intercept(running, url, str(authority / "mitmproxy-ca-cert.pem"), stack, log)

    return begin


@pytest.fixture
def shouting(monkeypatch, tmp_path):
    """Policy settings for a scripted paraphraser that writes in capitals, to show what is reworded."""

    async def paraphrase(self, text, *args, **kwargs):
        return Rewrite(text.upper(), exposed="", reworded=1, failed=0)

    async def load(self):
        pass

    monkeypatch.setattr(Paraphraser, "paraphrase", paraphrase)
    monkeypatch.setattr(WorkerModel, "load", load)
    return {"models": dict.fromkeys(("paraphraser", "checker", "synonyms"), str(tmp_path / "no-model"))}
