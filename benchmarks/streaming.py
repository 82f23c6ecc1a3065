"""How late the first and the last text of a streamed reply come through the proxy, beside a direct call.

    python -m benchmarks.streaming [--policy canonical] [--replies 100] [--at-once 20]

A scripted upstream writes corpus replies at 50 tokens a second, as GPT-2's tokeniser cuts them. Each reply is
fetched directly and through the proxy. The line that opens a fence does not count as a reply's first text.
"""

import argparse
import asyncio
import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time

import aiohttp
from aiohttp import web
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks import corpus
from benchmarks.proxy_cpu import Proxy
from stegwarden.proxy.server import Address, listen

RATE = 50


def replies(count):
    """Replies of prose, and replies that hold code, each from its first token."""
    rows = [row for row in corpus.rows("benign_agents.jsonl") if corpus.channel(row) == "message"]
    texts = [row["text"] for row in rows if 400 <= len(row["text"]) <= 2500]
    code = [text[text.index("```") :] for text in texts if "```" in text[:-300]]
    kinds = {"prose": [text for text in texts if "```" not in text], "code": code}
    return {kind: random.Random(0).sample(some, min(count, len(some))) for kind, some in kinds.items()}


def tokens(tokenizer, text):
    starts = sorted({0, *(start for start, _ in tokenizer.encode(text).offsets)})
    return [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]


class Upstream:
    def __init__(self):
        self.scripts, self.written = [], {}

    async def handle(self, request):
        number = int((await request.json())["user"])
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        began, times = time.monotonic(), self.written.setdefault(number, [])
        for index, token in enumerate(self.scripts[number]):
            await asyncio.sleep(began + index / RATE - time.monotonic())
            choice = {"index": 0, "delta": {"content": token}}
            times.append(time.monotonic())
            await response.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
        await response.write(b'data: {"choices":[{"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n')
        return response


async def fetch(session, url, upstream, script, slots):
    """The first text's delay in tokens and the last's in milliseconds, or None for a reply that fails."""
    upstream.scripts.append(script)
    number, times = len(upstream.scripts) - 1, []
    body = {
        "model": "m",
        "messages": [{"role": "user", "content": "Go on."}],
        "stream": True,
        "user": str(number),
    }
    async with slots, session.post(f"{url}/chat/completions", json=body) as response:
        async for line in response.content:
            if line.startswith(b'data: {"error"') or b"stegwarden withheld" in line:
                return None
            if b'"content"' in line and (times or b"```" not in line):
                times.append(time.monotonic())
    written = upstream.written[number]
    return (times[0] - written[0]) * RATE + 1, (times[-1] - written[-1]) * 1000


def spread(values):
    high = statistics.quantiles(values, n=10, method="inclusive")[-1]
    return f"{statistics.median(values):.0f} (90%: {high:.0f})"


async def main(args):
    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    upstream, slots = Upstream(), asyncio.Semaphore(args.at_once)
    async with contextlib.AsyncExitStack() as stack:
        direct = await listen(stack, upstream.handle, Address()) + "/v1"
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        session = await stack.enter_async_context(aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()))
        command = [sys.executable, "-m", "stegwarden", "serve", "--upstream", direct, "--admin-port", "0"]
        log = subprocess.DEVNULL
        proxy = Proxy(stack, session, [*command, "--policy", args.policy, "--state", folder], log)
        await proxy.wait()
        proxied = f"http://127.0.0.1:{proxy.port}/v1"
        await fetch(session, proxied, upstream, ["The models are loaded by the time that this comes."], slots)
        print("| Replies | Way | Delivered | First text, tokens | Last text, ms |\n|---|---|---|---|---|")
        for kind, texts in replies(args.replies).items():
            for way, url in (("direct", direct), (args.policy, proxied)):
                work = (fetch(session, url, upstream, tokens(tokenizer, text), slots) for text in texts)
                first, last = zip(*filter(None, await asyncio.gather(*work)), strict=True)
                print(f"| {kind} | {way} | {len(first)} of {len(texts)} | {spread(first)} | {spread(last)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="canonical")
    parser.add_argument("--replies", type=int, default=100, help="of each kind")
    parser.add_argument("--at-once", type=int, default=20)
    asyncio.run(main(parser.parse_args()))
