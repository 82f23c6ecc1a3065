"""CPU a request: stegwarden under `canonical`, with its log and metrics on, beside the LiteLLM proxy.

python -m benchmarks.proxy_cpu [--litellm PATH] [--concurrency 8] [--rounds 5]

Both proxies get the same requests and the same replies from one scripted upstream on loopback. Every
message is real text, put together afresh, so no cache can have seen it. CPU is user plus system time.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import msgspec
import psutil
import uvloop
from aiohttp import web

from benchmarks import corpus

KB = 1024
KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM does not start without one.
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
# For each case: the requests in a round, for stegwarden and for the slower peer.
CASES = {
    "2 KB": (3000, 400),
    "100 KB known": (1500, 300),
    "stream": (600, 60),
    "100 KB new": (200, 200),
    "200th turn": (1000, 100),
}


class Texts:
    """Runs of paragraphs from agents' prose, code and reasoning."""

    def __init__(self):
        rows = corpus.rows("benign_agents.jsonl") + corpus.rows("benign_reasoning.jsonl")
        self.texts = [row["text"] for row in rows if not row["kind"].startswith("tool")]
        self.random = random.Random(0)

    def take(self, size=2 * KB):
        text = f"Note {self.random.getrandbits(48)}."
        while len(text) < size:
            text += "\n\n" + self.random.choice(self.texts)
        return text[:size]


def is_streamed(body):
    return any(spelling in body for spelling in (b'"stream":true', b'"stream": true'))


async def start_upstream(stack, texts):
    async def complete(request):
        stream, text = is_streamed(await request.read()), texts.take()
        head = {"id": "chatcmpl-1", "created": 1, "model": "m"}
        usage = {"prompt_tokens": 500, "completion_tokens": 500, "total_tokens": 1000}
        if not stream:
            choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            return web.json_response(
                head | {"object": "chat.completion", "choices": [choice], "usage": usage}
            )
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for index in range(200):
            delta = {"content": text[index * len(text) // 200 : (index + 1) * len(text) // 200]}
            choice = {"index": 0, "delta": delta, "finish_reason": "stop" if index == 199 else None}
            event = head | {"object": "chat.completion.chunk", "choices": [choice]}
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
        await response.write(b"data: [DONE]\n\n")
        return response

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}/v1"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


class Proxy:
    def __init__(self, stack, session, command, log):
        self.session, self.port = session, free_port()
        environment = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}
        environment["LITELLM_MASTER_KEY"] = KEY
        self.started = time.perf_counter()
        command = [*command, "--host", "127.0.0.1", "--port", str(self.port)]
        self.process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=environment)
        self.usage = psutil.Process(self.process.pid)
        stack.callback(self.process.wait)
        stack.callback(self.process.terminate)

    async def wait(self):
        while self.process.poll() is None and time.perf_counter() < self.started + 120:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return time.perf_counter() - self.started
            await asyncio.sleep(0.01)
        raise SystemExit(f"{self.process.args[0]} did not start")

    def cpu(self):
        return sum(sum(p.cpu_times()[:2]) for p in (self.usage, *self.usage.children(recursive=True)))

    async def send(self, messages, stream=False):
        data = msgspec.json.encode(
            {"model": "m", "messages": messages} | ({"stream": True} if stream else {})
        )
        url = f"http://127.0.0.1:{self.port}/v1/chat/completions"
        async with self.session.post(url, data=data, headers=HEADERS) as reply:
            answer = await reply.read()
        if reply.status != 200 or (len(answer) < KB and b"reader cannot see" not in answer):
            raise SystemExit(f"{self.process.args[0]} answered {reply.status}: {answer[:300]!r}")


def turns(texts, count, size=2 * KB):
    turns = ({"role": ("user", "assistant")[n % 2], "content": texts.take(size)} for n in range(count))
    return [msgspec.Raw(msgspec.json.encode(turn)) for turn in turns]


async def measure(proxy, texts, case, count, concurrency):
    known = turns(texts, *{"100 KB known": (50,), "200th turn": (398, 256)}.get(case, (0,)))

    async def client(requests):
        for _ in range(requests):
            await proxy.send(known + turns(texts, 50 if case == "100 KB new" else 1), case == "stream")

    await asyncio.gather(*(client(3) for _ in range(concurrency)))
    before = proxy.cpu()
    await asyncio.gather(*(client(count // concurrency) for _ in range(concurrency)))
    return 1000 * (proxy.cpu() - before) / (count // concurrency * concurrency)


async def main(args):
    async with contextlib.AsyncExitStack() as stack:
        folder, texts = Path(stack.enter_context(tempfile.TemporaryDirectory())), Texts()
        session = await stack.enter_async_context(aiohttp.ClientSession())
        upstream, log = await start_upstream(stack, texts), stack.enter_context((folder / "log").open("wb"))
        serve = ["-m", "stegwarden", "serve", "--upstream", upstream, "--admin-port", "0"]
        proxies = [Proxy(stack, session, [sys.executable, *serve, "--state", str(folder / "state")], log)]
        start = await proxies[0].wait()
        print(f"starts in {start:.2f} s, idles at {proxies[0].usage.memory_info().rss / 2**20:.0f} MB")
        if args.litellm:
            model = {"model": "openai/m", "api_base": upstream, "api_key": "none"}
            (folder / "peer.yaml").write_text(
                json.dumps({"model_list": [{"model_name": "m", "litellm_params": model}]})
            )
            proxies.append(Proxy(stack, session, [args.litellm, "--config", str(folder / "peer.yaml")], log))
            await proxies[1].wait()
        print(f"CPU ms a request, median of {args.rounds} rounds, {args.concurrency} at once")
        for case in args.case or CASES:
            rounds = [
                [
                    await measure(p, texts, case, n, args.concurrency)
                    for p, n in zip(proxies, CASES[case], strict=False)
                ]
                for _ in range(args.rounds)
            ]
            ours, *peer = map(statistics.median, zip(*rounds, strict=True))
            beside = f"  LiteLLM {peer[0]:.2f}  1/{peer[0] / ours:.1f}" if peer else ""
            print(f"{case:13} stegwarden {ours:.3f}{beside}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", metavar="PATH", help="the litellm command, in its own environment")
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--case", action="append", choices=CASES)
    uvloop.run(main(parser.parse_args()))
