"""The limits in docs/limits.md: real use passes, and what is past one is refused."""

import asyncio
import gzip
import json
import random
import subprocess
import sys
import zlib

import aiohttp
import psutil
import pytest

from stegwarden.proxy import quotas
from stegwarden.upstream import client as upstream_client
from stegwarden.wire import history, request_parser, texts
from tests.scripted_upstream import WIRE, request_in

IMAGE = "QUJD" * 2**21
IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE}"}},
    "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{IMAGE}"},
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}},
}
CPU_SECONDS, MEMORY = 20, 768 * 2**20


def code(reply):
    return reply.status, json.loads(reply.data)["error"]["code"]


@pytest.mark.parametrize("wire", WIRE)
async def test_a_million_words_and_inline_images_pass(serve, upstream, wire):
    chance, words = random.Random(0), ["tide", "ferry,", "pier", "the", "of", "[nine]", "late.", "cargo"]
    lines = [" ".join(chance.choices(words, k=500)) for _ in range(100)]
    texts = [f"Turn {number}: {lines[number % 100]}" for number in range(2000)]
    path, body = request_in(wire, "\n".join(texts))
    if wire in IMAGES:
        turns = [{"role": "user", "content": content} for content in (*texts, [IMAGES[wire]] * 2)]
        body["input" if wire == "responses" else "messages"] = turns
    assert (await (await serve()).post(path, body)).status == 200
    assert upstream.last.items() >= body.items()


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


SEALED = {"type": "redacted_thinking", "data": "YmxvYg=="}
PAST = {
    "JSON values": (["[,{"] * (request_parser.MAX_VALUES // 5), [0] * request_parser.MAX_VALUES),
    "nested": (nested(history.MAX_DEPTH - 1), nested(history.MAX_DEPTH)),
    "texts": ("<think></think>" * 100, "<think></think>" * texts.MAX_TEXTS),
    "characters": ("x" * texts.MAX_CHARS, "x" * (texts.MAX_CHARS + 1)),
    "signed": ([SEALED] * history.MAX_SEALED, [SEALED] * (history.MAX_SEALED + 1)),
}


@pytest.mark.parametrize("limit", PAST)
async def test_a_turn_past_a_limit_is_refused_by_name_or_counted(serve, upstream, limit):
    proxy, monitor, (within, past) = await serve(), await serve("monitor"), PAST[limit]
    fields = (
        {"padding": [within, "," * request_parser.MAX_VALUES]} if limit == "JSON values" else {"text": within}
    )
    assert (await proxy.post(*request_in("messages", **fields))).status == 200
    for wire in WIRE if isinstance(past, str) or limit == "JSON values" else IMAGES:
        reply = await proxy.post(*request_in(wire, past))
        assert code(reply) == (413, "request_too_large") and limit.encode() in reply.data
    assert len(upstream.requests) == 1
    assert (await monitor.post(*request_in("chat", past))).status == 200
    assert await monitor.metric("uninspected_total", reason="unreadable") == 1


@pytest.mark.parametrize("wire", WIRE)
async def test_a_reply_past_a_limit_is_not_delivered(serve, upstream, monkeypatch, wire, stream):
    proxy = await serve()
    upstream.say("Pier 2. " * 200)
    for module, name in ((texts, "MAX_CHARS"), (upstream_client, "MAX_REPLY")):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, 1000)
            data = (await proxy.post(*request_in(wire, stream=stream))).data
        assert b"reply_too_large" in data and b"Pier" not in data


async def test_a_compressed_body_is_inspected_and_a_broken_one_refused(serve, upstream):
    proxy, (path, body) = await serve(), request_in("chat", "tide\u200b table")
    packed, headers = gzip.compress(json.dumps(body).encode()), {"Content-Encoding": "gzip"}
    assert (await proxy.post(path, packed, headers=headers)).status == 200
    assert upstream.last["messages"][0]["content"] == "tide table"
    assert (await proxy.post(path, packed[:10] + b"\xff" * 20, headers=headers)).status == 400


@pytest.mark.parametrize(("limit", "capacity", "size"), [("OPEN_REQUESTS", 8, 0), ("OPEN_BYTES", 9000, 1000)])
async def test_an_account_holds_only_its_share_of_the_proxy(
    serve, upstream, monkeypatch, limit, capacity, size
):
    monkeypatch.setattr(quotas, limit, capacity)
    for name in "ab":
        monkeypatch.setenv(f"KEY_{name}", f"sk-{name}")
    proxy = await serve({"agents": {name: {"key_env": f"KEY_{name}"} for name in "ab"}})
    upstream.pause = asyncio.Event()

    def ask(name, **fields):
        return asyncio.create_task(proxy.ask(headers={"x-api-key": f"sk-{name}"}, user="x" * size, **fields))

    held = [ask("a", stream=True) for _ in range(4)]
    while len(upstream.requests) < 4:
        await asyncio.sleep(0.005)
    refused = await ask("a")
    assert (code(refused), refused.headers["Retry-After"]) == ((503, "overloaded"), "1")
    assert (await ask("b")).status == 200
    upstream.pause.set()
    assert all(b"Hello." in reply.data for reply in await asyncio.gather(*held))
    assert (await ask("a")).status == 200


def bomb(megabytes):
    packer = zlib.compressobj(wbits=31)
    first, again = (packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + again * megabytes


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are set with prlimit")
async def test_hostile_bodies_under_a_cap_on_memory_and_cpu(upstream, tmp_path):
    """Were any of these quadratic, or held whole, the kernel would end the proxy."""
    options = [
        "--upstream",
        upstream.url,
        "--port",
        "0",
        "--admin-port",
        "0",
        "--state",
        str(tmp_path / "state"),
    ]
    limited = "import resource, sys; from stegwarden.cli import main; "
    limited += "resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 4096)); main(sys.argv[1:])"
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-c", limited, "serve", *options, stderr=subprocess.PIPE
    )
    try:
        url, process = json.loads(await child.stderr.readline())["url"], psutil.Process(child.pid)
        process.rlimit(psutil.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        process.rlimit(psutil.RLIMIT_DATA, (MEMORY, MEMORY))
        assert process.rlimit(psutil.RLIMIT_NOFILE) == (4096, 4096)
        async with aiohttp.ClientSession() as session:

            async def post(data, **headers):
                async with session.post(f"{url}/chat/completions", data=data, headers=headers) as reply:
                    return reply.status

            async def endless():
                for _ in range(70):
                    yield b" " * 2**20

            assert await post(endless()) == 413
            assert await post(bomb(900), **{"Content-Encoding": "gzip"}) == 413
            assert await post(b'{"messages":[' + b"[]," * 2**24 + b"[]]}") == 413
            assert await post(b'{"messages":' + b"[" * 400_000) == 400
            for unit in ("\u0301", "\u2800", "\u200d", " ", "<code>", "<think", "`", '"""', "word ", "\n"):
                text = "é" + unit * (150_000 // len(unit))
                upstream.say(text)
                assert await post(json.dumps(request_in("chat", text)[1]).encode()) == 200
    finally:
        if child.returncode is None:
            child.kill()
        await child.communicate()
