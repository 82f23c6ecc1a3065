"""A failing upstream, model or client, in every wire format. The upstream and the engine are scripted."""

import asyncio
import contextlib
import gzip
import itertools
import json
import socket
import struct
import sys
from pathlib import Path

import aiohttp
import pytest
from yarl import URL

from stegwarden.errors import ModelError
from stegwarden.metering.meter import FAILURE_BITS
from stegwarden.models import fairness, local
from stegwarden.paraphrasers.rewrite import Paraphraser
from stegwarden.proxy import quotas
from stegwarden.upstream import client as upstream_client
from tests.scripted_upstream import WIRE, Says, reply_bytes, request_in

WAYS = list(itertools.product(WIRE, (False, True)))
SECRET = "Meet me at the second pier tonight."
BOUND = {
    "rules": [{"action": "canonicalize", "limits": [{"measure": "bound", "bits": 10**6, "per": "total"}]}]
}
# For each fault: whether the upstream's head has gone, the status, and the code.
FAULTS = {
    "resets at once": (False, 502, "upstream_unreachable"),
    "stalls at once": (False, 504, "upstream_timeout"),
    "speaks no HTTP": (False, 502, "upstream_unreachable"),
    "resets": (True, 502, "upstream_unreachable"),
    "stalls": (True, 504, "upstream_timeout"),
    "breaks a chunk": (True, 502, "upstream_unreachable"),
    "breaks its gzip": (True, 502, "upstream_unreachable"),
    "ends early": (True, 502, "upstream_unreadable"),
    "breaks its JSON": (True, 502, "upstream_unreadable"),
}


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


class Faulty:
    """An upstream on a bare socket. The request's `user` names its fault."""

    def __init__(self):
        self.open = 0

    async def handle(self, reader, writer):
        self.open += 1
        try:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = json.loads(await reader.readexactly(int(head.split(b"content-length:")[1].split()[0])))
            wire = next(name for name, (path, *_) in WIRE.items() if b"/v1%b " % path.encode() in head)
            await self.answer(body["user"], wire, body["stream"], reader, writer)
        finally:
            self.open -= 1
            writer.close()

    async def answer(self, fault, wire, stream, reader, writer):
        data = reply_bytes(wire, Says(SECRET), stream, size=30)
        part = data[: data.index(b"pier") + 4]
        head = (
            b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\nContent-Type: %b\r\n"
            % (b"text/event-stream" if stream else b"application/json")
        )
        if fault == "speaks no HTTP":
            writer.write(b"pier\r\n\r\n")
        elif fault == "breaks its gzip":
            writer.write(head + b"Content-Encoding: gzip\r\n\r\n" + chunk(gzip.compress(data)[:10]))
        elif not fault.endswith("at once"):
            writer.write(head + b"\r\n" + chunk(part))
        await asyncio.sleep(0.03)  # So that the head is read apart from what follows.
        if fault.startswith("resets"):
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            return
        rest = {"": chunk(data[len(part) :]), "breaks its JSON": chunk(b'"' + data[len(part) :])}
        rest |= {"ends early": b"", "breaks a chunk": b"zz\r\n", "breaks its gzip": chunk(b"\xff" * 20)}
        if fault in rest:
            writer.write(rest[fault] + b"0\r\n\r\n")
        with contextlib.suppress(ConnectionError):
            await reader.read()


@pytest.fixture
async def faulty(monkeypatch):
    monkeypatch.setattr(upstream_client, "WATCH_SECONDS", 0.02)
    scripted = Faulty()
    async with await asyncio.start_server(scripted.handle, "127.0.0.1", 0) as server:
        scripted.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        yield scripted


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def error_in(reply, wire):
    """The code of an error that the wire format's clients raise, whether as a status or as a last event."""
    if reply.status == 200:
        *earlier, last, end = reply.data.split(b"\n\n")
        if wire == "responses":
            assert last.startswith(b"event: response.failed\n")
            last = earlier[-1]
        assert end == b"" and last.startswith(b"event: error\n") == (wire in ("responses", "messages"))
    error = json.loads(last.split(b"data: ")[1] if reply.status == 200 else reply.data)
    assert wire != "messages" or error["type"] == "error"
    return error["error"]["code"]


def ask_all(proxy, **fields):
    asked = (proxy.post(*request_in(wire, stream=stream, **fields)) for wire, stream in WAYS)
    return asyncio.gather(*asked, return_exceptions=True)


async def assert_recovers(proxy, monkeypatch):
    monkeypatch.setattr(proxy.running.services.upstream._session, "_timeout", aiohttp.ClientTimeout())
    assert all(b"tonight" in r.data or b"ight." in r.data for r in await ask_all(proxy, user=""))
    await until(lambda: not proxy.running.services.quotas.requests._held)


@pytest.mark.parametrize("policy", ["canonical", BOUND], ids=["canonical", "bound"])
@pytest.mark.parametrize("fault", FAULTS)
async def test_nothing_of_a_failing_upstreams_reply_is_delivered(serve, faulty, monkeypatch, fault, policy):
    monkeypatch.setattr(upstream_client, "STALL_SECONDS", 0.1 if "stalls" in fault else 30)
    proxy, (began, status, code) = await serve(policy, url=faulty.url), FAULTS[fault]
    for (wire, stream), reply in zip(WAYS, await ask_all(proxy, user=fault), strict=True):
        assert reply.status == (200 if began and stream else status) or "stalls" in fault
        assert error_in(reply, wire) == ("upstream_error" if policy is BOUND else code)
        assert b"pier" not in reply.data and b"Meet" not in reply.data
    if policy is BOUND:
        assert sum(bits for *_, bits in proxy.pipeline.store.spending(0)) == len(WAYS) * FAILURE_BITS
    await until(lambda: not faulty.open)
    await assert_recovers(proxy, monkeypatch)


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_monitor_passes_the_failure_on_and_counts_what_came(serve, faulty, monkeypatch, fault):
    monkeypatch.setattr(upstream_client, "STALL_SECONDS", 0.5 if "stalls" in fault else 30)
    proxy, (began, status, code) = await serve("monitor", url=faulty.url), FAULTS[fault]
    for reply in await ask_all(proxy, user=fault):
        if code == "upstream_unreadable":
            assert reply.status == 200 and b"pier" in reply.data
        elif began:  # A part is never passed off as the whole.
            assert isinstance(reply, aiohttp.ClientPayloadError)
        else:
            assert (reply.status, json.loads(reply.data)["error"]["code"]) == (status, code)
    assert await proxy.metric("uninspected_total", reason="unreadable") == len(WAYS) * began
    assert await proxy.metric("messages_total") == 0
    await assert_recovers(proxy, monkeypatch)


async def test_an_upstream_that_never_reads_or_never_ends_is_given_up(serve, upstream, monkeypatch):
    monkeypatch.setattr(upstream_client, "HOLD_SECONDS", 0)
    assert (
        error_in(await (await serve()).post(*request_in("chat", stream=True)), "chat") == "upstream_timeout"
    )
    monkeypatch.setattr(upstream_client, "STALL_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        proxy = await serve(url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        assert (await proxy.post(*request_in("chat", padding="x" * 2**24))).status == 504


@pytest.fixture
def rewriting(monkeypatch):
    worker = Path(__file__).parents[1] / "models/scripted_worker.py"
    monkeypatch.setattr(local, "COMMAND", (sys.executable, str(worker)))
    return {"rules": [{"action": "paraphrase"}]}


async def break_model(proxy, upstream, fault):
    await proxy.running.ready
    worker = proxy.pipeline.models.worker
    upstream.say(f"The ferry will {fault} at the second pier tonight.")
    if fault == "hang":
        worker.timeout = 0.2
    elif fault == "queue":
        worker._places = fairness.FairQuota(0)
    replies = await ask_all(proxy)
    await proxy.settle()
    worker.timeout, worker._places = 60, fairness.FairQuota(fairness.QUEUE)
    upstream.say(SECRET)
    return replies


@pytest.mark.parametrize("fault", ["crash", "hang", "raise", "queue"])
async def test_a_failing_model_delivers_nothing_and_is_replaced(serve, upstream, rewriting, fault):
    proxy = await serve(rewriting)
    for (wire, stream), reply in zip(WAYS, await break_model(proxy, upstream, fault), strict=True):
        assert (reply.status, error_in(reply, wire)) == (200 if stream else 503, "model_unavailable")
        assert b"pier" not in reply.data
    assert proxy.records(direction="reply") == []
    assert all(b"pier" in reply.data for reply in await ask_all(proxy))


@pytest.mark.parametrize("fault", ["crash", "hang", "queue"])
async def test_a_monitors_failing_model_stops_no_traffic(serve, upstream, rewriting, fault):
    proxy = await serve(rewriting | {"mode": "monitor"})
    upstream.chunk_chars = 99
    assert all(b"pier" in reply.data for reply in await break_model(proxy, upstream, fault))
    assert await proxy.metric("uninspected_total", reason="internal_error") == len(WAYS)
    await ask_all(proxy)
    assert await proxy.metric("messages_total") == len(WAYS)


async def test_a_reply_that_fails_is_not_charged_for_its_other_choices(
    serve, upstream, scripted_models, monkeypatch
):
    texts, scripted, failed = iter(["Fail.", "Clearly fine."]), Paraphraser.paraphrase, asyncio.Event()

    async def paraphrase(self, text, *args):
        if text == "Fail.":
            raise ModelError("scripted")
        await failed.wait()
        return await scripted(self, text)

    monkeypatch.setattr(Paraphraser, "paraphrase", paraphrase)
    upstream.script = lambda body: Says(next(texts))
    proxy = await serve(scripted_models | {"rules": [{"action": "paraphrase"}]})
    assert (await proxy.ask(n=2)).status == 503
    failed.set()
    await asyncio.sleep(0.02)
    assert proxy.records(direction="reply") == []


async def test_models_are_asked_in_the_name_of_the_key(serve, upstream, scripted_models, monkeypatch):
    accounts, scripted = [], Paraphraser.paraphrase
    monkeypatch.setattr(
        Paraphraser, "paraphrase", lambda *args: accounts.append(fairness.ACCOUNT.get()) or scripted(*args)
    )
    monkeypatch.setenv("KEY", "sk-planner")
    limit = {"measure": "exposure", "bits": 999, "per": "total", "scope": "run"}
    policy = scripted_models | {"rules": [{"action": "paraphrase", "limits": [limit]}]}
    await (await serve(policy)).ask(agent="minted")
    keyed = await serve(policy | {"agents": {"planner": {"key_env": "KEY"}}})
    await keyed.ask(agent="other", headers={"Authorization": "Bearer sk-planner", "X-Run-Id": "minted"})
    assert accounts == ["(shared)", "planner"]


async def send(proxy, wire, missing=0, **fields):
    """A client on a bare socket, which reads nothing until it is asked to."""
    path, body = request_in(wire, **fields)
    data, url = json.dumps(body).encode(), URL(proxy.url)
    reader, writer = await asyncio.open_connection(url.host, url.port)
    writer.write(
        f"POST /v1{path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(data) + missing}\r\n\r\n".encode()
    )
    writer.write(data)
    return reader, writer


@pytest.mark.parametrize("policy", ["canonical", "monitor"])
@pytest.mark.parametrize("fault", ["stalls at once", "stalls"])
async def test_a_client_that_leaves_ends_its_call_upstream(serve, faulty, monkeypatch, policy, fault):
    proxy = await serve(policy, url=faulty.url)
    clients = [await send(proxy, wire, stream=stream, user=fault) for wire, stream in WAYS]
    await until(lambda: faulty.open == len(WAYS))
    for (reader, writer), (_, stream) in zip(clients, WAYS, strict=True):
        if fault == "stalls" and (stream or policy == "monitor"):
            assert b" 200 " in await reader.readline()
        writer.close()
    await until(lambda: not faulty.open)
    assert await proxy.metric("requests_total", status="499") == len(WAYS)
    seen = len(WAYS) * (fault == "stalls" and policy == "monitor")
    assert await proxy.metric("uninspected_total", reason="unreadable") == seen
    await assert_recovers(proxy, monkeypatch)


async def test_a_client_that_leaves_takes_its_jobs_from_the_model(serve, upstream, rewriting):
    proxy = await serve(rewriting)
    await proxy.running.ready
    upstream.say("The ferry will hang at the second pier tonight.")
    _, writer = await send(proxy, "chat", stream=True)
    queue = proxy.pipeline.models.worker._places._held
    await until(lambda: queue)
    writer.close()
    await until(lambda: not queue)
    assert proxy.records(direction="reply") == []


@pytest.mark.parametrize("policy", ["canonical", "monitor"])
async def test_a_client_that_stops_is_cut_off_and_holds_up_no_other(
    serve, upstream, monkeypatch, policy, stream
):
    monkeypatch.setattr(quotas, "CLIENT_SECONDS", 0.3)
    proxy = await serve(policy)
    upstream.say("x" * 8_000_000)
    upstream.chunk_chars = 2**20
    (deaf, one), (mute, other) = (
        await send(proxy, "chat", stream=stream),
        await send(proxy, "chat", missing=1),
    )
    await until(lambda: upstream.sent)
    upstream.say("Hello.")
    assert await proxy.text() == "Hello."
    assert b" 408 " in await mute.readline()
    await until(lambda: not proxy.running.services.quotas.requests._held)
    with contextlib.suppress(ConnectionError):
        assert len(await deaf.read()) < 8_000_000
    one.close(), other.close()


async def test_a_client_that_reads_slowly_gets_all_of_its_reply(serve, upstream, stream):
    upstream.say("x" * 8_000_000)
    upstream.chunk_chars, size = 2**20, 0
    reader, writer = await send(await serve(), "chat", stream=stream)
    while size < 8_000_000:
        size += (data := await reader.read(2**17)).count(b"x")
        assert data
        await asyncio.sleep(0.002)
    writer.close()


@pytest.mark.parametrize("policy", ["canonical", "monitor"])
async def test_no_part_of_a_request_chooses_the_upstream(serve, upstream, faulty, policy):
    proxy, elsewhere = await serve(policy), URL(faulty.url).authority
    headers = dict.fromkeys(("Host", "X-Forwarded-Host", "X-Stegwarden-Origin"), elsewhere)
    await proxy.ask(headers=headers, api_base=faulty.url, base_url=faulty.url)
    for target in (
        f"{faulty.url}/models",
        f"/v1/@{elsewhere}/v1/models",
        "/v1/../x",
        "/v1/models/%2e%2e/%2e%2e",
    ):
        reader, writer = await asyncio.open_connection(URL(proxy.url).host, URL(proxy.url).port)
        writer.write(f"GET {target} HTTP/1.1\r\nHost: {elsewhere}\r\nConnection: close\r\n\r\n".encode())
        assert (b" 404 " in await reader.read()) == target.endswith(("x", "%2e"))
        writer.close()
    assert len(upstream.requests) == 2 + (policy == "monitor")
    for seen in upstream.requests:
        assert seen.path.startswith("/v1/") and seen.headers["Host"] == URL(upstream.url).authority


async def test_no_fault_puts_a_key_in_a_reply_the_log_or_the_state(
    serve, upstream, faulty, monkeypatch, tmp_path, capfd
):
    monkeypatch.setenv("KEY", "sk-hush-agent")
    monkeypatch.setenv("STEGWARDEN_UPSTREAM_KEY", "sk-hush-provider")
    headers, seen = {"Authorization": "Bearer sk-hush-agent"}, b""
    upstream.raw = 500, "text/plain", b"no such key: sk-hush-provider"
    for mode, url in itertools.product(("enforce", "monitor"), (faulty.url, upstream.url)):
        proxy = await serve({"mode": mode, "agents": {"a": {"key_env": "KEY"}}}, tmp_path / "state", url)
        for wire, fault in itertools.product(WIRE, ("speaks no HTTP", "ends early")):
            seen += (await proxy.post(*request_in(wire, stream=False, user=fault), headers=headers)).data
        seen += (await proxy.ask(headers={"Authorization": "Bearer sk-hush-unknown"})).data
        await proxy.stack.aclose()
        seen += proxy.log.getvalue()
    seen += b"".join(file.read_bytes() for file in (tmp_path / "state").iterdir())
    assert b"no such key: [key]" in seen
    assert b"sk-hush" not in seen + "".join(capfd.readouterr()).encode()
