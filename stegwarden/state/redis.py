"""The state in Redis, shared by replicas. `redis.lua` holds the operations.

A transaction that reads in order to write holds one lock, on a lease. Every call that it makes is fenced:
once another replica has taken the lock, the call changes nothing and the transaction fails.

Writes travel with the next call, ahead of its read, so a transaction sees its own. One that fails may leave
its first writes behind. Charges come first and decisions last, so that can cost an agent, and never gains it.
"""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from stegwarden.errors import StateError
from stegwarden.state.redis_connection import RedisConnection
from stegwarden.state.storage import FingerprintRow, LogRow, SharedStorage

WAIT_SECONDS = 1.5
"""For the lock. It outlasts the lease of a replica that has died."""
POLL_SECONDS = 0.0003
PAGE = 500
"""The most rows in one call, so that none keeps Redis from the other replicas for long."""


def _operation(name: str, *args: object) -> list[bytes]:
    """Encoded at once, so that text which cannot be fails its own request and no other."""
    return [part if isinstance(part, bytes) else str(part).encode() for part in (name, len(args), *args)]


def _halves(data: bytes) -> tuple[str, str]:
    """Of two strings that were joined by a newline, which no account or agent's name holds."""
    first, _, second = data.decode().partition("\n")
    return first, second


class RedisStorage(SharedStorage):
    """The storage that replicas share."""

    gather_seconds = 0.0

    def __init__(
        self, url: str, create: bool, begun: Callable[[], None], failed: Callable[[StateError], None]
    ) -> None:
        self._link = RedisConnection(url, create)
        self._begun = begun
        self._failed = failed
        self._token = ""
        self._writes: list[bytes] = []

    def _begin(self) -> None:
        if not self.in_transaction:
            self.in_transaction = True
            self._begun()

    def _end(self) -> None:
        self.in_transaction = self.keeps_others_waiting = False
        self._token = ""

    def _send(self, step: str) -> Any:
        operations = self._writes
        self._writes = []
        deadline = time.monotonic() + WAIT_SECONDS
        try:
            while (answer := self._link.call(step, self._token, operations))[0] == b"busy":
                if time.monotonic() > deadline:
                    raise StateError("the state is unavailable: another replica is keeping the lock")
                time.sleep(POLL_SECONDS)
            if answer[0] == b"fenced":
                raise StateError("the state is unavailable: this replica stalled, and lost the lock")
        except StateError as failure:
            self._end()
            self._failed(failure)
            raise
        return answer[1]

    def _read(self, name: str, *args: object, lock: bool = False) -> Any:
        self._writes += _operation(name, *args)
        return self._take() if lock and not self._token else self._send("keep" if self._token else "none")

    def _take(self) -> Any:
        self._begin()
        self._token = secrets.token_hex(8)
        self.keeps_others_waiting = True
        return self._send("take")

    def _write(self, name: str, *args: object, lock: bool = True) -> None:
        self.lock() if lock else self._begin()
        self._writes += _operation(name, *args)

    def lock(self) -> None:
        if not self._token:
            self._take()

    def commit(self, records: Sequence[LogRow], prints: Sequence[FingerprintRow]) -> None:
        for name, rows in (("append", records), ("add_print", prints)):
            for row in rows:
                self._writes += _operation(name, *row)
        if self._writes or self._token:
            self._send("release" if self._token else "none")
        self._end()

    def watch(self, warn: Callable[[str], None]) -> None:
        self._link.watch(warn)

    def close(self) -> None:
        self._link.close()

    def newest_records(self) -> Iterator[tuple[int, float, str, str, bytes]]:
        before = b"+"
        while page := self._read("records", before, PAGE):
            for id_, fields in page:
                at, _, kind, request, record = fields[1::2]
                yield int(id_.partition(b"-")[2]), float(at), kind.decode(), request.decode(), record
            before = b"(" + page[-1][0]

    def newest_prints(self, count: int, after: bytes) -> tuple[list[bytes], bytes]:
        rows: list[tuple[bytes, bytes]] = []
        while len(rows) < count:
            page = self._read("prints", b"(" + rows[-1][0] if rows else b"+", b"(" + (after or b"0"), PAGE)
            rows += page
            if len(page) < PAGE:
                break
        return [print_ for _, print_ in reversed(rows[:count])], rows[0][0] if rows else after

    def claim(self, digest: bytes, receiver: str) -> bool:
        return bool(self._read("claim", digest, receiver))

    def write_record(self, at: float, key: str, agent: str, value: str = "") -> None:
        self._write("keep_handle", at, key, f"{agent}\n{value}", lock=False)

    def read_record(self, key: str) -> tuple[str, str] | None:
        return self.read_records([key])[0]

    def read_records(self, keys: Sequence[str]) -> list[tuple[str, str] | None]:
        pages = (self._read("handles", *keys[start : start + PAGE]) for start in range(0, len(keys), PAGE))
        return [_halves(found) if found else None for page in pages for found in page]

    def spent(self, account: str, budget: str, now: float, *, lock: bool) -> int:
        return int(self._read("spent", f"{account}\n{budget}", now, lock=lock))

    def spend(self, account: str, budget: str, expires: float, bits: int) -> None:
        self._write("spend", f"{account}\n{budget}", expires, bits)

    def spending(self, now: float) -> list[tuple[str, str, int]]:
        rows: list[tuple[bytes, int | None]] = []
        while page := self._read("spending", rows[-1][0] if rows else b"", PAGE, now):
            rows += page
        return [(*_halves(id_), bits) for id_, bits in rows if bits is not None]

    def refund(self, account: str) -> int:
        return int(self._read("refund", account, lock=True))

    def keep_run(self, owner: str, account: str, most: int) -> None:
        self._write("keep_run", owner, account, most)

    def history(self, account: str, budget: str, now: float) -> tuple[str, ...]:
        texts = self._read("history", f"{account}\n{budget}", now, lock=True)
        return msgspec.msgpack.decode(texts, type=tuple[str, ...]) if texts else ()

    def set_history(
        self, account: str, budget: str, now: float, expires: float, texts: Sequence[str]
    ) -> None:
        self._write("set_history", f"{account}\n{budget}", now, expires, msgspec.msgpack.encode(texts))

    def save_pair(self, sender: str, receiver: str, tally: bytes) -> None:
        self._write("save_pair", f"{sender}\n{receiver}", tally)

    def pair(self, sender: str, receiver: str) -> tuple[int, bytes | None]:
        rank, tally = self._read("pair", f"{sender}\n{receiver}", lock=True)
        return rank, tally

    def pairs(self) -> list[tuple[str, str, bytes]]:
        rows: list[tuple[str, str, bytes]] = []
        while page := self._read("pairs", len(rows), PAGE):
            rows += [(*_halves(pair), tally) for pair, tally in page]
        return rows

    def prune(self, now: float, seconds: float, size: float) -> bool:
        self._link.vet()
        return bool(self._read("prune", now, now - seconds, size, PAGE))
