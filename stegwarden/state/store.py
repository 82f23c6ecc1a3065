"""The state: a folder with an SQLite file, or a Redis that replicas share.

Writes join one open transaction, which commits after a moment, so that requests share commits. Whoever
is about to deliver something awaits `durable` first, so nothing arrives before its charge and its decision.
"""

import asyncio
import contextlib
import functools
import os
import re
from pathlib import Path

from stegwarden.errors import StateError
from stegwarden.state.sqlite import FILE, SqliteTables
from stegwarden.state.tables import Print, Record, Shared, Tables

RUN_MARK = "/"
"""Stands between an account and one of its runs. No agent's name holds it."""
MAX_RUNS = 10_000
"""For each account."""
LINGER_SECONDS = 0.05
_REDIS = re.compile(r"\s*rediss?:", re.IGNORECASE)


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "stegwarden"


class Store:
    def __init__(self, location: str | Path | None = None, *, create: bool = True) -> None:
        """With no location, the state lives in memory."""
        self._waiters: list[asyncio.Future[None]] = []
        self._due: asyncio.Handle | None = None
        self._timer: asyncio.Handle | None = None
        self._records: list[Record] = []
        self._prints: list[Print] = []
        self.shared: Shared | None = None
        self._tables = tables = self._open(location, create)
        self.lock = tables.lock
        self.prune = tables.prune
        self.newest_records = tables.newest_records
        self.newest_prints = tables.newest_prints
        self.keep_handle = tables.keep_handle
        self.handle = tables.handle
        self.spent = tables.spent
        self.spend = tables.spend
        self.spending = tables.spending
        self.refund = tables.refund
        self.history = tables.history
        self.set_history = tables.set_history
        self.save_pair = tables.save_pair
        self.pair = tables.pair
        self.pairs = tables.pairs

    def _open(self, location: str | Path | None, create: bool) -> Tables:
        if _REDIS.match(str(location)):
            try:
                from stegwarden.state.redis import RedisTables
            except ModuleNotFoundError:
                raise StateError("a state in Redis needs its client: pip install '.[redis]'") from None
            self.shared = RedisTables(str(location).strip(), create, self._commit_soon, self._wake)
            return self.shared
        if "://" in str(location):  # It is not quoted, since it may hold a password.
            raise StateError("the state must be a folder, or a URL that begins with redis:// or rediss://")
        if location is not None and not create and not (Path(location) / FILE).exists():
            raise StateError(f"{location} holds no state. Give the --state that `serve` was given")
        return SqliteTables(location, self._commit_soon, self._wake)

    @functools.cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def _commit_soon(self) -> None:
        self._due = self._due or self._loop.call_later(self._tables.gather_seconds, self._commit)

    def _commit(self) -> None:
        self._due = None
        with contextlib.suppress(StateError):  # Those who wait have been told.
            self._tables.commit(self._records, self._prints)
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
        """Call with no other await since the writes that it is to vouch for.

        Without `records`, those may wait for the next commit, which is at most LINGER_SECONDS away.
        """
        if self._tables.in_transaction or (records and self._records):
            self._waiters.append(waiter := self._loop.create_future())
            self._commit() if self._tables.keeps_others_waiting else self._commit_soon()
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
        self._tables.close()

    def append(self, at: float, kind: str, request: str, record: bytes) -> None:
        self._records.append((at, kind, request, record))
        self._timer = self._timer or self._loop.call_later(LINGER_SECONDS, self._linger)

    def add_print(self, at: float, digest: bytes, print_: bytes) -> None:
        """It is written with the decision that delivers its text."""
        self._prints.append((at, digest, print_))

    def keep_run(self, account: str) -> None:
        """Mark a run as the latest. The idlest is forgotten, which gains its agent no more than a new id."""
        self._tables.keep_run(account.partition(RUN_MARK)[0], account, MAX_RUNS)
