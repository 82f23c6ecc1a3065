"""A soak of `stegwarden serve` under `canonical`: errors, wrong replies, memory and the state's size.

python -m benchmarks.soak [--requests 500000] [--clients 1000] [--megabytes 64]

The clients and the upstream are scripted, and use bare sockets so that most of the CPU goes to the proxy.
The upstream holds the first streams until every client has one open. Requests then take each wire format in
turn. One in five is streamed, and one reply in seven hides a character. Each request has a number of its
own, which its reply must carry, with no other.
"""

import argparse
import asyncio
import itertools
import json
import re
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import psutil
import uvloop

from tests.scripted_upstream import WIRE, Says, reply_bytes, request_in

WIRES = list(WIRE)
WAYS = list(itertools.product(WIRE, (True, False), (True, False)))
"""A wire format, whether it is streamed, and whether the reply hides a character."""
SLOT, NUMBER = b"#########", re.compile(rb"Order (\d{9})")
ASKED = "Order #########: when does the ferry leave the north pier, and which cargo goes aboard first?"
SAID = "Order ######### leaves at ni\u200bne. The timber goes aboard first, and then the mail."
ENDS = {"chat": b"[DONE]", "completions": b"[DONE]", "messages": b"message_stop"}
SAMPLES = 10


def message(head, body):
    return b"%b\r\nContent-Length: %d\r\n\r\n%b" % (head.encode(), len(body), body)


def request(way):
    path, body = request_in(way[0], ASKED, stream=way[1])
    return message(f"POST /v1{path} HTTP/1.1\r\nHost: soak\r\nX-Agent-Id: AGENT", json.dumps(body).encode())


def reply(way):
    kind = "text/event-stream" if way[1] else "application/json"
    body = reply_bytes(way[0], Says(SAID if way[2] else SAID.replace("\u200b", "")), way[1], size=48)
    return message(f"HTTP/1.1 200 OK\r\nContent-Type: {kind}", body)


async def receive(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    if length := re.search(rb"Content-Length: (\d+)", head):
        return head, await reader.readexactly(int(length[1]))
    return head, await reader.readuntil(b"\r\n0\r\n\r\n")


def way_of(number, clients):
    return WIRES[number % len(WIRES)], number < clients or number % 5 == 0, number % 7 == 0


class Soak:
    def __init__(self, args):
        self.args, self.numbers, self.counts = args, iter(range(args.requests)), Counter()
        self.requests, self.replies = ({way: make(way) for way in WAYS} for make in (request, reply))
        self.all_open = asyncio.Event()

    async def upstream(self, reader, writer):
        try:
            while True:
                (digits,) = NUMBER.findall((await receive(reader))[1])
                data = self.replies[way_of(int(digits), self.args.clients)].replace(SLOT, digits)
                if not self.all_open.is_set():
                    writer.write(data[:200])
                    data = data[200:]
                    await self.all_open.wait()
                writer.write(data)
        except (EOFError, ConnectionError):
            writer.close()

    async def client(self, port, name):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in self.numbers:
            wire, stream, _ = way = way_of(number, self.args.clients)
            digits = b"%09d" % number
            writer.write(self.requests[way].replace(SLOT, digits).replace(b"AGENT", name))
            first = await reader.readexactly(12)
            if number < self.args.clients:
                self.counts["streams at once"] += 1
                if self.counts["streams at once"] == self.args.clients:
                    self.all_open.set()
            _, body = await receive(reader)
            ended = not stream or ENDS.get(wire, b"response.completed") in body
            if not first.endswith(b"200") or not ended:
                self.counts["errors"] += 1
            elif set(NUMBER.findall(body)) != {digits} or b"at nine. The timber" not in body:
                self.counts["wrong replies"] += 1
            self.counts["requests"] += 1
        writer.close()

    async def watch(self, process, state):
        """A row for each tenth of the requests, with the most that was seen in it."""
        print("| Requests | Memory, MB | State, MB |\n|---|---|---|")
        for sample in range(1, SAMPLES + 1):
            memory = size = 0
            goal = self.args.requests * sample // SAMPLES
            while not memory or self.counts["requests"] < goal:
                await asyncio.sleep(0.2)
                memory = max(memory, process.memory_info().rss)
                size = max(size, sum(file.stat().st_size for file in state.iterdir()))
            print(f"| {goal:,} | {memory / 2**20:.0f} | {size / 2**20:.0f} |", flush=True)


async def main(args, folder):
    soak, policy, log = Soak(args), folder / "policy.yaml", folder / "log"
    policy.write_text(f"extends: canonical\nretention: {{megabytes: {args.megabytes}}}\n")
    server = await asyncio.start_server(soak.upstream, "127.0.0.1", 0, backlog=args.clients)
    command = [sys.executable, "-m", "stegwarden", "serve", "--policy", policy, "--state", folder / "state"]
    command += ["--upstream", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"]
    with (
        log.open("wb") as file,
        subprocess.Popen([*command, "--port", "0", "--admin-port", "0"], stderr=file) as proxy,
    ):
        try:
            while not (found := re.search(r'"url":"http://127.0.0.1:(\d+)', log.read_text())):
                if proxy.poll() is not None:
                    raise SystemExit(log.read_text())
                await asyncio.sleep(0.1)
            clients = (soak.client(int(found[1]), b"a%04d" % (number % 50)) for number in range(args.clients))
            await asyncio.gather(soak.watch(psutil.Process(proxy.pid), folder / "state"), *clients)
        finally:
            proxy.terminate()
    with log.open("rb") as lines:
        soak.counts["errors logged"] = sum(b'"level":"info"' not in line for line in lines)
    faults = "errors", "wrong replies", "errors logged"
    print(", ".join(f"{soak.counts[name]:,} {name}" for name in ("requests", "streams at once", *faults)))
    return any(soak.counts[name] for name in faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500_000)
    parser.add_argument("--clients", type=int, default=1000)
    parser.add_argument("--megabytes", type=int, default=64, help="the policy's `retention`")
    arguments = parser.parse_args()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * arguments.clients + 100), hard))
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(uvloop.run(main(arguments, Path(scratch))))
