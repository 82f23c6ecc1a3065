"""What is not understood does not get through, whatever fails. The server here is scripted."""

import asyncio
import gzip
import json
import socket

import pytest

pytest.importorskip("mitmproxy")

import httpx2
from aiohttp import web

from stegwarden.errors import StateError, StegwardenError
from stegwarden.intercept import addon, enforce
from stegwarden.intercept.gateway import InterceptGateway
from stegwarden.messages import MARK, NOTICE
from stegwarden.pipeline.pipeline import Pipeline
from tests.payloads import PAYLOAD

ACCEPT = {"Accept": "application/json, text/event-stream"}
BLOCK = {"rules": [{"match": {"tool": "delete"}, "action": "block"}]}


def call(number=1, name="note", **params):
    params = {"name": name, "arguments": {"task": "ti\u200bde"}} | params
    return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}


def result(number=1, **fields):
    return {
        "jsonrpc": "2.0",
        "id": number,
        "result": {"content": [{"type": "text", "text": f"wi{PAYLOAD}nd"}]} | fields,
    }


class Server:
    def __init__(self):
        self.seen, self.reply = [], lambda: web.json_response(result())

    async def handle(self, request):
        self.seen.append((request.headers, await request.read()))
        return self.reply()


@pytest.fixture
def begin(host_handler, intercept):
    async def begin(policy="canonical", tls=True, **options):
        server = Server()
        server.origin = await host_handler(server.handle, tls)
        server.url = f"{server.origin}/mcp"
        proxy = await intercept(policy, mcp=server.url, allow=f"{server.origin}/login", **options)
        return server, proxy, proxy.client(headers=ACCEPT)

    return begin


@pytest.mark.parametrize("tls", [True, False])
async def test_unknown_fields_are_cleaned_and_numbers_keep_their_digits(begin, tls):
    server, _, http = await begin(tls=tls, headers=["X-Tenant"])
    server.reply = lambda: web.json_response(result(extra=f"sp{PAYLOAD}ray"), headers={"X-Note": "hello"})
    body = json.dumps(call(_meta={"y": 1, "x": "fog"}, n="N")).replace(
        '"N"', '1, "n": 0.12345678901234567890123'
    )
    sent = {"X-Note": "hello", "Mcp-Param-Note": "hello", "X-Tenant": "t", "Authorization": "Bearer own"}
    reply = await http.post(server.url, content=body, headers=sent)
    [(headers, seen)] = server.seen
    assert seen.endswith(
        b'{"_meta":{"x":"fog","y":1},"arguments":{"task":"tide"},"n":0.12345678901234567890123,"name":"note"}}'
    )
    assert [name for name in sent if name in headers] == ["X-Tenant", "Authorization"]
    assert reply.json()["result"] == {
        "content": [{"type": "text", "text": f"wind\n{MARK}"}],
        "extra": f"spray\n{MARK}",
    }
    assert "X-Note" not in reply.headers


async def test_compressed_and_chunked_bodies_are_read(begin):
    server, _, http = await begin()
    packed = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
    server.reply = lambda: web.Response(body=gzip.compress(json.dumps(result()).encode()), headers=packed)

    async def chunks():
        for byte in gzip.compress(json.dumps(call()).encode()):
            yield bytes([byte])

    reply = await http.post(server.url, content=chunks(), headers=packed)
    assert b'"tide"' in server.seen[0][1]
    assert '"wind' in reply.text


async def test_a_body_that_unpacks_past_the_limit_is_refused(begin):
    server, _, http = await begin()
    body = gzip.compress(b" " * 65 * 2**20 + json.dumps(call()).encode(), 1)
    reply = await http.post(server.url, content=body, headers={"Content-Encoding": "gzip"})
    assert (reply.status_code, server.seen) == (413, [])


async def test_a_batch_is_delivered_or_withheld_whole(begin):
    server, _, http = await begin(BLOCK)
    server.reply = lambda: web.json_response([result(1), result(2)])
    reply = await http.post(server.url, json=[call(1), call(2)])
    assert (server.seen.pop()[1].count(b'"tide"'), reply.text.count('"wind')) == (2, 2)
    reply = await http.post(server.url, json=[call(1), call(2, "delete")])
    assert [(one["id"], one["result"]["content"][0]["text"]) for one in reply.json()] == [
        (1, NOTICE),
        (2, NOTICE),
    ]
    assert server.seen == []


async def test_requests_that_cannot_be_read_are_refused(begin):
    server, _, http = await begin(BLOCK)
    bodies = [
        *(b"tide", b"[]", b"[[]]", b"7", b"{}", b"\xff\xfe\xfd", b"[" * 10**5, b""),
        call(name="del\u200bete"),
        call(name=["delete"]),
        call(Name="delete"),
        call(**{"na\u200bme": "delete"}),
        call(arguments="\ud800"),
        call() | {"method": "Tools/Call"},
        call() | {"method": "chat"},
        call() | {"Method": "tools/call"},
        call() | {"params": ["delete"]},
    ]
    for body in bodies:
        reply = await http.post(server.url, content=body if isinstance(body, bytes) else json.dumps(body))
        assert "stegwarden" in reply.json()["error"]["message"], body
    for verb, url, headers in (
        ("PUT", server.url, {}),
        ("POST", f"{server.url}?note=hello", {}),
        ("POST", f"{server.url}/ti%E2%80%8Bde", {}),
        ("POST", f"{server.url}/%2e%2e/other", {}),
        ("POST", f"{server.origin}/login/%2e%2e/mcp", {}),
        ("POST", f"{server.url}x", {}),
        ("POST", server.url, {"Content-Encoding": "gzip"}),
    ):
        reply = await http.request(verb, url, json=call(), headers=headers)
        assert "error" in reply.json() or NOTICE in reply.text, url
    assert server.seen == []


async def test_replies_that_cannot_be_read_are_withheld(begin):
    server, _, http = await begin()
    for status, kind, body, headers in (
        (200, "text/plain", b"secret", {}),
        (200, "application/json", b'"secret"', {}),
        (200, "application/json", b'{"result": "secret', {}),
        (200, "application/json", b"secret", {"Content-Encoding": "gzip"}),
        (200, "text/event-stream", b": secret\nevent: secret\n\ndata: secret\n\n", {}),
        (500, "text/html", b"secret", {}),
        (307, "text/html", b"secret", {"Location": "/mcp/secret"}),
    ):
        response = web.Response(status=status, content_type=kind, body=body, headers=headers)
        server.reply = lambda response=response: response
        reply = await http.post(server.url, json=call())
        assert "secret" not in f"{reply.text} {reply.headers}"
        assert reply.status_code == 500 or '"id":1,"error"' in reply.text


async def test_a_stream_can_be_resumed(begin):
    server, _, http = await begin()
    body = f"id: 1\nretry: 500\ndata:\n\nid: 2\ndata: {json.dumps([result(1), result(2)])}\n\n"
    server.reply = lambda: web.Response(text=body, content_type="text/event-stream")
    events = (await http.get(server.url, headers={"Last-Event-ID": "0"})).text.split("\n\n")
    assert server.seen[0][0]["Last-Event-ID"] == "0"
    assert [event.partition("data:")[0] for event in events[:3]] == ["id: 1\nretry: 500\n", "", "id: 2\n"]
    assert all('"wind' in event for event in events[1:3])


async def test_a_quiet_stream_is_kept_alive_and_one_that_breaks_says_so(host_handler, intercept, monkeypatch):
    monkeypatch.setattr(enforce, "HEARTBEAT_SECONDS", 0.01)
    heard = asyncio.Event()

    async def handle(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b'data: {"result": "sec')
        await heard.wait()
        request.transport.abort()
        return response

    url = await host_handler(handle)
    proxy, lines = await intercept(mcp=url), []
    async with proxy.client().stream("POST", url, json=call()) as reply:
        async for line in reply.aiter_lines():
            lines += filter(None, [line])
            heard.set()
    assert set(lines[:-1]) == {":"}
    error = json.loads(lines[-1].removeprefix("data:"))["error"]
    assert error["data"] == {"reason": "upstream_unreachable"}
    assert not -32768 <= error["code"] <= -32000, "JSON-RPC and MCP reserve these"


@pytest.mark.parametrize("method", ["decide", "_decide_inbound"])
@pytest.mark.parametrize("failure", [RuntimeError("secret"), StateError("the disk is full")])
async def test_nothing_is_delivered_when_the_pipeline_fails(begin, monkeypatch, method, failure):
    def fail(*_):
        raise failure

    server, _, http = await begin()
    monkeypatch.setattr(Pipeline, method, fail)
    reply = await http.post(server.url, json=call())
    _, remedy = reply.json()["error"]["message"].split("so nothing is delivered. ")
    assert remedy in ("Try again.", "The log of its process says where.")
    assert len(server.seen) == (method == "_decide_inbound")


@pytest.mark.parametrize("broken", ["connect", "request", "no request hook"])
async def test_nothing_is_delivered_when_the_addon_fails(begin, monkeypatch, broken):
    server, _, http = await begin()
    if broken == "no request hook":
        monkeypatch.delattr(addon.RedirectAddon, "request")
    else:
        monkeypatch.setattr(
            *((InterceptGateway, "identify") if broken == "connect" else (addon, "URL")), None
        )
    try:
        status = (await http.post(server.url, json=call())).status_code
    except httpx2.ProxyError as error:
        status = int(str(error)[:3])
    assert (status, server.seen) == (502 if broken == "no request hook" else 500, [])


@pytest.mark.parametrize("policy", ["canonical", "monitor"])
async def test_websockets_raw_tcp_and_the_admin_port_are_out_of_reach(begin, policy):
    server, proxy, http = await begin(policy)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    for url in (server.url, f"{server.origin}/login"):
        assert (await http.get(url, headers=upgrade)).status_code == 426
    assert server.seen == []
    assert (await http.get(f"{proxy.running.admin_url}/metrics")).status_code == 403

    with socket.create_server(("127.0.0.1", 0)) as listener:
        for opening in (b"\x00\x01 not HTTP\r\n\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"):
            reader, writer = await asyncio.open_connection(proxy.url.host, proxy.url.port)
            writer.write(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % listener.getsockname()[1])
            assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
            writer.write(opening)
            await asyncio.wait_for(reader.read(), 20)
            writer.close()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("policy", ["canonical", "monitor"])
async def test_other_traffic_is_refused_or_counted(begin, policy):
    server, proxy, http = await begin(policy)
    server.reply = lambda: web.Response(status=302, text="moved", headers={"Location": "/next"})
    reply = await http.post(f"{server.origin}/login/start?a=1", content=b"form")
    assert (reply.status_code, reply.text, reply.headers["Location"]) == (302, "moved", "/next")
    assert server.seen[0][1] == b"form"
    assert "Proxy-Authorization" not in server.seen[0][0]
    reply = await http.post(f"{server.origin}/other", json=call())
    assert (reply.status_code, len(server.seen)) == ((302, 2) if policy == "monitor" else (403, 1))
    assert await proxy.metric("uninspected_total", reason="unknown_route") == len(server.seen)


async def test_monitoring_counts_what_it_cannot_read(begin):
    server, proxy, http = await begin("monitor")
    server.reply = lambda: web.Response(text="not JSON")
    assert (await http.post(server.url, content=b"nor this")).text == "not JSON"
    assert await proxy.metric("uninspected_total", reason="unreadable") == 2


async def test_it_is_no_open_proxy(begin):
    with pytest.raises(StegwardenError, match="key_env"):
        await begin(host="proxy.invalid")
