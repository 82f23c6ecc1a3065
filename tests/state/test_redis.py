"""The store on a real Redis: that it means what the SQLite store means, and what it refuses."""

import asyncio
import contextlib
import math
import os
import random
import shutil
import subprocess

import pytest

from stegwarden.cli import main
from stegwarden.errors import StateError
from stegwarden.state import redis, redis_connection
from stegwarden.state import store as store_module
from stegwarden.state.fingerprints import Fingerprints
from stegwarden.state.store import NewRecord, Store
from tests.servers import eventually, free_port

NOTE = "The shipment leaves from the second pier at nine."


@pytest.fixture
def stores(redis_server):
    with (
        contextlib.closing(Store(redis_server.url)) as one,
        contextlib.closing(Store(redis_server.url)) as two,
    ):
        yield one, two


async def test_random_operations_give_what_they_give_on_sqlite(stores, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_RUNS", 2)
    monkeypatch.setattr(redis, "PAGE", 3)
    rng, local, turn = random.Random(0), Store(), 0

    def leave_print(store, print_):
        store.add_print(now, b"digest", print_)
        store.append(now, "decision", "", b"")

    def charge(store, account, budget, expires):
        if "/" in account:
            store.keep_run(account)
        store.spend(account, budget, expires, now % 7)
        store.set_history(
            account, budget, now, expires, (*store.history(account, budget, now)[-2:], str(now))
        )

    for now in range(1, 600):
        account, budget = rng.choice(["a", "a b", "a/", "a/1", "a/2/3", "é/1"]), rng.choice(["day", "all\n"])
        expires, key = math.inf if budget != "day" else now // 9 * 9 + 40.5, f"k\n{rng.randrange(60)}"
        name, *args = rng.choice(
            [
                *[(charge, account, budget, expires)] * 4,
                ("put", now, NewRecord(key, account, f"{now}\nvalue")),
                ("read_record", key),
                ("history", account, budget, now),
                ("spending", now),
                ("refund", account),
                ("save_pair", account, budget, b"%d" % now),
                ("pair", account, budget),
                ("pairs",),
                (leave_print, b"%d" % now),
                ("append", now, "decision", key, b"\xff%d" % now),
            ]
        )
        both = local, stores[turn]
        results = [name(s, *args) if callable(name) else getattr(s, name)(*args) for s in both]
        assert results[0] == results[1], (now, name)
        assert len({store.spent(account, budget, now, lock=False) for store in both}) == 1
        if rng.random() < 0.2:
            await asyncio.gather(*(store.durable() for store in both))
            turn = rng.randrange(2)
    await asyncio.gather(*(store.durable() for store in both))
    assert list(local.newest_records()) == list(stores[0].newest_records()) != []
    assert local.newest_prints(10, b"")[0] == (newest := stores[0].newest_prints(10, b""))[0]
    assert len(newest[0]) == 10 and stores[1].newest_prints(10, newest[1]) == ([], newest[1])
    local.close()


@pytest.mark.parametrize(("seconds", "size", "most"), [(500, 2**30, 500), (10**6, 2**20, 800)])
async def test_retention_drops_the_oldest_but_no_budget(stores, redis_server, seconds, size, most):
    store, prints = stores[0], Fingerprints(stores[0])
    store.spend("a", "total", math.inf, 7)
    for at in range(1, 1201):
        store.append(at, "decision", "", os.urandom(1024))
        if at % 2:
            store.put(at, NewRecord(str(at), "a", ""))
        else:
            prints.remember(at, f"{NOTE} {at}", "a", True)
    store.spend("a/run", "window", 1100, 1)
    store.set_history("a/run", "window", 1000, 1100, ["text"])
    await store.durable()
    redis_server.ask("CONFIG", "SET", "maxmemory", 1)  # Pruning is how a full Redis gets room.
    while store.prune(1200, seconds, size):
        pass
    kept = [at for _, at, *_ in store.newest_records()]
    assert kept == list(range(1200, 1200 - len(kept), -1))
    assert most / 2 < len(kept) <= most
    assert (store.read_record("1"), store.read_record("1199")) == (None, ("a", ""))
    while store.prune(10**7, 1, size):
        pass
    assert store.spending(10**7) == [("a", "total", 7)]
    assert (
        len(redis_server.ask("KEYS", "*")) == 7
    )  # meta, lock, three empty streams, the budget and its index
    assert redis_server.ask("HGET", "stegwarden:meta", "bytes") == b"0"
    assert redis_server.ask("INFO", "keyspace")["db0"]["expires"] == 0


async def test_a_delivery_is_free_once_for_each_receiver_among_all_replicas(stores):
    one, two = map(Fingerprints, stores)
    one.remember(0, NOTE, "writer", True)
    stores[0].append(0, "decision", "", b"{}")
    await stores[0].durable()
    sights = [(two, "reader"), (one, "reader"), (Fingerprints(stores[1]), "reader"), (one, "other")]
    receipts = [prints.receive(f"They say: {NOTE}", agent, True)[0][0] for prints, agent in sights]
    assert [(r.sender, r.paid) for r in receipts] == [("writer", paid) for paid in (True, False, False, True)]


async def test_a_replica_that_stalls_with_the_lock_cannot_commit(stores):
    stalled, other = stores
    assert stalled.spent("a", "total", 0, lock=True) == 0
    stalled.spend("a", "total", math.inf, 60)
    stalled.append(0, "decision", "stalled", b"{}")
    assert other.spent("a", "total", 0, lock=True) == 0  # It waits until the lease has run out.
    other.spend("a", "total", math.inf, 70)
    await other.durable()
    with pytest.raises(StateError, match="lost the lock"):
        await stalled.durable()
    assert stalled.spent("a", "total", 0, lock=True) == 70
    assert list(stalled.newest_records()) == []
    await stalled.durable()


async def test_the_lock_is_waited_for_only_so_long(stores, monkeypatch):
    monkeypatch.setattr(redis, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(redis_connection, "LEASE_MILLISECONDS", 60_000)
    stores[0].lock()
    with pytest.raises(StateError, match="keeping the lock"):
        stores[1].lock()
    await stores[0].durable()
    monkeypatch.undo()
    await stores[1].probe()


async def test_a_restart_of_redis_ends_a_transaction(redis_server):
    redis_server.restart("--appendonly", "yes")
    with contextlib.closing(Store(redis_server.url)) as store:
        store.spend("a", "total", math.inf, 1)
        redis_server.restart("--appendonly", "yes")
        with pytest.raises(StateError):
            await store.durable()


async def is_writable(store):
    with contextlib.suppress(StateError):
        await store.probe()
        return True


async def test_an_eviction_policy_that_could_refund_is_refused(stores, redis_server):
    redis_server.ask("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    for attempt in (lambda: Store(redis_server.url), lambda: stores[0].prune(0, 1, 1), stores[0].lock):
        with pytest.raises(StateError, match=r"allkeys-lru.*could refund"):
            attempt()
    redis_server.ask("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    await eventually(lambda: is_writable(stores[0]))


async def test_a_newer_format_is_refused_at_the_start_and_while_running(stores, redis_server, capsys):
    redis_server.ask("HSET", "stegwarden:meta", "format", 99)
    assert main(["budget", "--state", redis_server.url]) == 2
    assert "has format 99, newer than 1: upgrade stegwarden" in capsys.readouterr().err
    stores[0].append(0, "decision", "", b"{}")
    with pytest.raises(StateError, match="upgrade stegwarden"):
        await stores[0].durable()
    assert not redis_server.ask("EXISTS", "stegwarden:log")


async def test_a_redis_that_forgets_is_reported(stores, redis_server):
    stores[0].shared.watch((warnings := []).append)
    stores[0].spend("a", "total", math.inf, 1)
    await stores[0].durable()
    assert ["appendonly no" in warning for warning in warnings] == [True]
    redis_server.restart()
    await eventually(lambda: is_writable(stores[0]))
    assert ["has lost charges" in warning for warning in warnings] == [False, True]


def test_reading_does_not_invent_a_state(redis_server, capsys):
    assert main(["log", "--state", f"{redis_server.url}/3"]) == 2
    assert "/3 holds no state" in capsys.readouterr().err
    assert redis_server.ask("INFO", "keyspace") == {}


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:hunter2@{}", "refused the user or the password"),
        ("redis://{}?password=hunter2", "refused the user or the password"),
        ("redis://:hunter2/x@{}", "percent-encoded"),
        ("redis://me:hunter2#x@{}", "percent-encoded"),
        ("redis://{}/hunter2", "expected redis"),
        ("redis://{}?hunter2=1", "expected redis"),
        ("redis:/:hunter2@{}", "expected redis"),
        ("reddis://:hunter2@{}", "redis:// or rediss://"),
    ],
)
def test_no_error_quotes_a_password(redis_server, capsys, url, cause):
    redis_server.ask("CONFIG", "SET", "requirepass", "another")
    assert main(["log", "--state", url.format(f"127.0.0.1:{redis_server.port}")]) == 2
    error = capsys.readouterr().err
    assert cause in error and "hunter2" not in error


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
async def test_tls_for_a_limited_user_with_the_password_in_the_environment(
    redis_server, tmp_path, monkeypatch
):
    key, cert, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True
    )
    tls = "--tls-port", str(port), "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"
    user = "--user", "me", "on", ">p/a#ss", "~stegwarden:*", "+@all", "-@dangerous", "+info"
    redis_server.restart(*tls, *user)
    monkeypatch.setenv(redis_connection.PASSWORD, "p/a#ss\n")
    with pytest.raises(StateError, match="certificate verify failed"):
        Store(f"rediss://me@127.0.0.1:{port}?socket_timeout=10")
    with contextlib.closing(
        Store(f"rediss://me@127.0.0.1:{port}?socket_timeout=10&ssl_ca_certs={cert}")
    ) as store:
        assert await is_writable(store)
