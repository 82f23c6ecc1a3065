"""The proxy while its state fails, and the state after the proxy is killed."""

import asyncio
import contextlib
import random
import signal
import sqlite3

import pytest

from stegwarden.state.log import read_log
from stegwarden.state.store import FILE, Store
from tests.servers import eventually, load

SAVED = "--appendonly", "yes", "--appendfsync", "always"
LIMIT = {"measure": "bound", "bits": 10**8, "per": "total"}
BUDGETED = {"rules": [{"action": "canonicalize", "limits": [LIMIT]}]}
# It is logged whole, since it is changed, and so needs new pages of an SQLite file.
SECRET = "Pier\u200b two. " + "Bring the ledger. " * 500


@contextlib.contextmanager
def locked_sqlite(proxy, folder):
    with contextlib.closing(sqlite3.connect(folder / FILE)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextlib.contextmanager
def full_sqlite(proxy, folder):
    db = proxy.pipeline.store._storage._db
    db.execute(
        "PRAGMA max_page_count = 1"
    )  # SQLite takes it for the present size, and fails as on a full disk.
    yield
    db.execute("PRAGMA max_page_count = 1000000")


@contextlib.contextmanager
def dead_redis(proxy, server):
    server.kill()
    yield
    server.start(*SAVED)


@contextlib.contextmanager
def stalled_redis(proxy, server):
    server.process.send_signal(signal.SIGSTOP)
    yield
    server.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def full_redis(proxy, server):
    server.ask("CONFIG", "SET", "maxmemory", 1)
    yield
    server.ask("CONFIG", "SET", "maxmemory", 0)


@pytest.fixture(params=[locked_sqlite, full_sqlite, dead_redis, stalled_redis, full_redis])
def fault(request, tmp_path):
    """Where the state is, and what breaks it for a proxy."""
    if "sqlite" in request.param.__name__:
        return tmp_path / "state", lambda proxy: request.param(proxy, tmp_path / "state")
    server = request.getfixturevalue("redis_server")
    server.restart(*SAVED)
    return server.url, lambda proxy: request.param(proxy, server)


async def recovered(proxy):
    async def is_ready():
        async with proxy.session.get(f"{proxy.running.admin_url}/readyz") as reply:
            return reply.status == 200

    await eventually(is_ready)


async def before_the_first_byte(proxy, upstream, broken):
    with broken(proxy):
        reply = await proxy.ask("chat", "Something new.")
        await proxy.settle()
    return reply.status, reply.data


async def after_the_first_byte(proxy, upstream, broken):
    upstream.pause, body = asyncio.Event(), {"messages": [], "stream": True}
    async with proxy.session.post(f"{proxy.url}/v1/chat/completions", json=body) as reply:
        data = await reply.content.readany()
        await proxy.pipeline.store.durable()
        with broken(proxy):
            upstream.pause.set()
            data += await reply.read()
            await proxy.settle()
    return reply.status, data


def spent(store):
    return sum(bits for *_, bits in store.spending(0))


@pytest.mark.parametrize("mode", ["canonical", "budgeted", "monitor"])
async def test_a_failing_state(serve, upstream, fault, mode):
    state, broken = fault
    proxy = await serve(BUDGETED if mode == "budgeted" else mode, state)
    upstream.chunk_chars = 1000
    upstream.say(SECRET)
    await proxy.ask()
    await proxy.settle()
    cost = spent(proxy.pipeline.store)
    assert (cost > 0) == (mode == "budgeted")
    for number, moment in enumerate((before_the_first_byte, after_the_first_byte), 1):
        await recovered(proxy)
        status, data = await moment(proxy, upstream, broken)
        if mode == "monitor":
            assert (status, data) == (200, upstream.sent)
            assert await proxy.metric("uninspected_total") == number
        else:
            assert status == (503 if moment is before_the_first_byte else 200)
            assert (b"Pier" in data, b"ledger" in data, b"[DONE]" in data) == (False, False, False)
            assert b'"error"' in data
            # Under a `bound`, all failures read alike, since which one it was would be a signal.
            assert b"state_unavailable" in data or (mode == "budgeted" and b"upstream_error" in data)
        await recovered(proxy)
        assert "ledger" in await proxy.text(f"Again, {number}.")
        await proxy.settle()
        assert spent(proxy.pipeline.store) >= (number + 1) * cost
        assert len(proxy.records(direction="reply")) >= number + 1


async def test_a_stalled_redis_is_waited_for_once(serve, redis_server):
    proxy = await serve("canonical", redis_server.url)
    await proxy.ask()
    link = proxy.pipeline.store.shared._link
    run, calls = link._script, []
    link._script = lambda args: (calls.append(args), run(args=args))[1]
    with stalled_redis(proxy, redis_server):
        assert [(await proxy.ask("chat", str(number))).status for number in range(10)] == [503] * 10
        assert len(calls) <= 1


async def test_twenty_kills_under_load_refund_nothing_and_lose_no_decision(replica, location):
    rng, delivered, before = random.Random(0), set(), 0

    async def send():
        if answer := await proxy.ask("Go on."):
            delivered.add(answer[0])
        if len(delivered) >= enough:
            asyncio.get_running_loop().call_later(rng.uniform(0, 0.004), proxy.process.kill)

    for _ in range(20):
        proxy, enough = await replica(BUDGETED, location), len(delivered) + rng.randrange(1, 30)
        async with load(8, send):
            pass
        assert await proxy.ended() == -signal.SIGKILL
        with contextlib.closing(Store(location, create=False)) as store:
            log = [record for record in read_log(store) if record.get("direction") == "reply"]
            assert len(delivered) >= enough and delivered <= {record["request"] for record in log}
            assert before < sum(record["bits"]["bound"] for record in log) <= (before := spent(store))


@pytest.mark.parametrize("policy", [BUDGETED, "monitor"], ids=["budgeted", "monitor"])
async def test_sigterm_lets_every_open_request_finish_and_be_logged(replica, upstream, location, policy):
    proxy, upstream.pause, upstream.chunk_chars = await replica(policy, location), asyncio.Event(), 100

    async def refuses_newcomers():
        try:
            (await asyncio.open_connection("127.0.0.1", replies[0].url.port))[1].close()
        except ConnectionError:
            return True

    replies = await asyncio.gather(*(proxy.post("Go on.", stream=True) for _ in range(8)))
    proxy.process.terminate()
    await eventually(refuses_newcomers)
    upstream.pause.set()
    for reply in replies:
        assert "Hello." in (text := await reply.text()) and "[DONE]" in text
    assert await proxy.ended() == 0
    with contextlib.closing(Store(location, create=False)) as store:
        assert sum(record.get("direction") == "reply" for record in read_log(store)) == 8
