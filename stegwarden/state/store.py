"""The state: a folder with an SQLite file, or a Redis that replicas share.

Writes join one open transaction, which commits after a moment, so that concurrent requests share a commit.
"""

import asyncio
import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from stegwarden.errors import StateError
from stegwarden.state.sqlite import FILE, SqliteStorage
from stegwarden.state.storage import FingerprintRow, LogRow, SharedStorage, Storage

RUN_MARK = "/"
"""Stands between an account and one of its runs. No agent's name holds it."""
MAX_RUNS = 10_000
"""For each account."""
LINGER_SECONDS = 0.05
_REDIS = re.compile(r"\s*rediss?:", re.IGNORECASE)


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "stegwarden"


class NewRecord(NamedTuple):
    """A record that is ready to be written."""

    key: str
    owner: str
    text: str


class Store:
    """The state as the rest of the code sees it, whichever storage holds it."""

    def __init__(self, location: str | Path | None = None, *, create: bool = True) -> None:
        """With no location, the state lives in memory."""
        self._waiters: list[asyncio.Future[None]] = []
        self._due: asyncio.Handle | None = None
        self._timer: asyncio.Handle | None = None
        self._records: list[LogRow] = []
        self._prints: list[FingerprintRow] = []
        self.shared: SharedStorage | None = None
        self._storage = storage = self._open(location, create)
        self.folder = None if self.shared or location is None else Path(location)
        self.lock = storage.lock
        self.prune = storage.prune
        self.newest_records = storage.newest_records
        self.newest_prints = storage.newest_prints
        self.read_record = storage.read_record
        self.spent = storage.spent
        self.spend = storage.spend
        self.spending = storage.spending
        self.refund = storage.refund
        self.history = storage.history
        self.set_history = storage.set_history
        self.save_pair = storage.save_pair
        self.pair = storage.pair
        self.pairs = storage.pairs

    def _open(self, location: str | Path | None, create: bool) -> Storage:
        if _REDIS.match(str(location)):
            try:
                from stegwarden.state.redis import RedisStorage
            except ModuleNotFoundError:
                raise StateError("a state in Redis needs its client: pip install '.[redis]'") from None
            self.shared = RedisStorage(str(location).strip(), create, self._commit_soon, self._wake)
            return self.shared
        if "://" in str(location):  # It is not quoted, since it may hold a password.
            raise StateError("the state must be a folder, or a URL that begins with redis:// or rediss://")
        if location is not None and not create and not (Path(location) / FILE).exists():
            raise StateError(f"{location} holds no state. Give the --state that `serve` was given")
        return SqliteStorage(location, self._commit_soon, self._wake)

    @functools.cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def _commit_soon(self) -> None:
        self._due = self._due or self._loop.call_later(self._storage.gather_seconds, self._commit)

    def _commit(self) -> None:
        self._due = None
        with contextlib.suppress(StateError):  # Those who wait have been told.
            self._storage.commit(self._records, self._prints)
            self._wake(None)

    def _wake(self, failure: StateError | None) -> None:
        """The transaction is shared, so all who wrote in it fail with it."""
        waiters = self._waiters
        self._waiters = []
        self._records = []
        self._prints = []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_exception(failure) if failure else waiter.set_result(None)

    async def durable(self, records: bool = True) -> None:
        """Wait for the commit of what has been written, and raise if it fails.

        There must be no other await since those writes, or the failure of their commit could be missed.
        Without `records`, log entries may wait for the next commit, which is at most LINGER_SECONDS away.
        """
        if self._storage.in_transaction or (records and self._records):
            self._waiters.append(waiter := self._loop.create_future())
            self._commit() if self._storage.keeps_others_waiting else self._commit_soon()
            await waiter

    def _linger(self) -> None:
        self._timer = None
        if not self._due:
            self._commit()

    async def probe(self) -> None:
        """Raise unless the state can be written."""
        self.lock()
        await self.durable()

    def close(self) -> None:
        for handle in filter(None, (self._due, self._timer)):
            handle.cancel()
        self._commit()
        self._storage.close()

    def append(self, at: float, kind: str, request: str, record: bytes) -> None:
        self._records.append((at, kind, request, record))
        self._timer = self._timer or self._loop.call_later(LINGER_SECONDS, self._linger)

    def add_print(self, at: float, digest: bytes, print_: bytes) -> None:
        """It is written with the decision that delivers its text."""
        self._prints.append((at, digest, print_))

    def keep_run(self, account: str) -> None:
        """Mark a run as the latest. The idlest is forgotten, which gains its agent no more than a new id."""
        self._storage.keep_run(account.partition(RUN_MARK)[0], account, MAX_RUNS)

    def put(self, at: float, record: NewRecord) -> None:
        """Write a record with the next commit."""
        self._storage.write_record(at, *record)

    async def save(self, at: float, records: Sequence[NewRecord]) -> None:
        """Write records, and return once they are committed."""
        for record in records:
            self.put(at, record)
        if records:
            await self.durable(records=False)

    def tell_replicas(self, at: float, records: Iterable[NewRecord]) -> None:
        """Write records that only other replicas read. With no replicas, they are not even built."""
        for record in records if self.shared else ():
            self.put(at, record)

    def ask_replicas(self, keys: Iterable[str]) -> dict[str, tuple[str, str]]:
        """The owner and text of each of these keys that some replica has written."""
        if not self.shared:
            return {}
        wanted = list(keys)
        return {key: row for key, row in zip(wanted, self.shared.read_records(wanted), strict=True) if row}

    async def reach_replicas(self) -> None:
        """Let the tasks that are ready run, and wait until other replicas can read what they wrote."""
        if self.shared:
            await asyncio.sleep(0)
            with contextlib.suppress(StateError):  # The task that wrote is told too.
                await self.durable()

    def on_risk(self, warn: Callable[[str], None]) -> None:
        """Have `warn` told when charges may be lost, and when some have been."""
        if self.shared:
            self.shared.watch(warn)
