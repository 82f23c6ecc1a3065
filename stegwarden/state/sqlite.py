"""The state in one SQLite file, or in memory."""

import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from stegwarden.errors import StateError
from stegwarden.state.storage import FingerprintRow, LogRow, Storage

FORMAT = 2
FILE = "state.sqlite"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS log (id INTEGER PRIMARY KEY, at REAL, kind TEXT, request TEXT, record BLOB);
CREATE TABLE IF NOT EXISTS prints (id INTEGER PRIMARY KEY, at REAL, print BLOB);
CREATE TABLE IF NOT EXISTS handles (id INTEGER PRIMARY KEY, at REAL, key TEXT UNIQUE, agent TEXT, value TEXT);
CREATE TABLE IF NOT EXISTS spending (
    account TEXT, budget TEXT, expires REAL, bits INTEGER, PRIMARY KEY (account, budget, expires)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pairs (
    id INTEGER PRIMARY KEY, sender TEXT, receiver TEXT, tally BLOB, UNIQUE (sender, receiver)
);
CREATE TABLE IF NOT EXISTS histories (
    account TEXT, budget TEXT, at REAL, expires REAL, texts BLOB, PRIMARY KEY (account, budget)
);
CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, owner TEXT, account TEXT UNIQUE);
CREATE INDEX IF NOT EXISTS runs_by_owner ON runs (owner);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_SIZES = ("page_count", "freelist_count", "page_size")
PRUNE_ROWS = 2000


def _private_file(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if all(entry.name.startswith(FILE) for entry in folder.iterdir()):  # Never lock others out of theirs.
        folder.chmod(0o700)
    path = folder / FILE
    path.touch(mode=0o600)
    path.chmod(0o600)  # SQLite gives its other files the same mode.
    return path


def _unavailable(error: sqlite3.Error) -> StateError:
    return StateError(f"the state is unavailable: {error}")


class SqliteStorage(Storage):
    """The storage of a single proxy."""

    gather_seconds = 0.002

    def __init__(
        self, folder: str | Path | None, begun: Callable[[], None], failed: Callable[[StateError], None]
    ) -> None:
        self._begun = begun
        self._failed = failed
        try:
            path = ":memory:" if folder is None else _private_file(Path(folder))
            self._db = sqlite3.connect(path, timeout=5, isolation_level=None)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise StateError(f"{folder} has format {version}, newer than {FORMAT}: upgrade stegwarden")
            if version < FORMAT:
                self._db.executescript(_SCHEMA)
            # Queries run on the event loop, so a lock held elsewhere is an error rather than a wait.
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA busy_timeout = 100"
            )
        except (sqlite3.Error, OSError) as error:
            raise StateError(f"cannot open the state in {folder}: {error}") from error

    def _run(self, sql: str, values: Sequence[Any] = (), *, write: bool = False) -> sqlite3.Cursor:
        try:
            if write and not self._db.in_transaction:
                self._db.execute("BEGIN IMMEDIATE")
                self.in_transaction = True
                self._begun()
            return self._db.execute(sql, values)
        except sqlite3.Error as error:
            raise self._fail(error) if write else _unavailable(error) from error

    def _fail(self, error: sqlite3.Error) -> StateError:
        self._db.rollback()
        self.in_transaction = False
        self._failed(failure := _unavailable(error))
        return failure

    def lock(self) -> None:
        self._run("SELECT 1", write=True)

    def commit(self, records: Sequence[LogRow], prints: Sequence[FingerprintRow]) -> None:
        try:
            if records or prints:
                if not self._db.in_transaction:
                    self._db.execute("BEGIN IMMEDIATE")
                self._db.executemany("INSERT INTO log VALUES (NULL, ?, ?, ?, ?)", records)
                self._db.executemany("INSERT INTO prints VALUES (NULL, ?1, ?3)", prints)
            self._db.commit()
        except sqlite3.Error as error:
            raise self._fail(error) from error
        self.in_transaction = False

    def close(self) -> None:
        self._db.close()

    def newest_records(self) -> Iterator[tuple[int, float, str, str, bytes]]:
        return self._run("SELECT * FROM log ORDER BY id DESC")

    def newest_prints(self, count: int, after: bytes) -> tuple[list[bytes], bytes]:
        sql = "SELECT id, print FROM prints WHERE id > ? ORDER BY id DESC LIMIT ?"
        rows = self._run(sql, (int(after or 0), count)).fetchall()
        return [row[1] for row in reversed(rows)], b"%d" % rows[0][0] if rows else after

    def write_record(self, at: float, key: str, agent: str, value: str = "") -> None:
        self._run(
            "INSERT OR IGNORE INTO handles VALUES (NULL, ?, ?, ?, ?)", (at, key, agent, value), write=True
        )

    def read_record(self, key: str) -> tuple[str, str] | None:
        row = self._run("SELECT agent, value FROM handles WHERE key = ?", (key,)).fetchone()
        return (row[0], row[1]) if row else None

    def spent(self, account: str, budget: str, now: float, *, lock: bool) -> int:
        sql = "SELECT sum(bits) FROM spending WHERE account = ? AND budget = ? AND expires > ?"
        return self._run(sql, (account, budget, now), write=lock).fetchone()[0] or 0

    def spend(self, account: str, budget: str, expires: float, bits: int) -> None:
        sql = "INSERT INTO spending VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET bits = bits + excluded.bits"
        self._run(sql, (account, budget, expires, bits), write=True)

    def spending(self, now: float) -> list[tuple[str, str, int]]:
        sql = "SELECT account, budget, sum(bits) FROM spending WHERE expires > ? GROUP BY 1, 2 ORDER BY 1, 2"
        return self._run(sql, (now,)).fetchall()

    def refund(self, account: str) -> int:
        runs = self._run("SELECT account FROM runs WHERE owner = ?", (account,), write=True).fetchall()
        return sum(self._forget(one) for (one,) in [(account,), *runs])

    def _forget(self, account: str) -> int:
        for table in ("runs", "histories", "spending"):
            deleted = self._run(f"DELETE FROM {table} WHERE account = ?", (account,), write=True).rowcount
        return deleted

    def keep_run(self, owner: str, account: str, most: int) -> None:
        known = self._run("DELETE FROM runs WHERE account = ?", (account,), write=True).rowcount
        self._run("INSERT INTO runs VALUES (NULL, ?, ?)", (owner, account), write=True)
        if not known:
            sql = "SELECT account FROM runs WHERE owner = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
            for (idle,) in self._run(sql, (owner, most), write=True).fetchall():
                self._forget(idle)

    def history(self, account: str, budget: str, now: float) -> tuple[str, ...]:
        sql = "SELECT texts FROM histories WHERE account = ? AND budget = ? AND expires > ?"
        row = self._run(sql, (account, budget, now), write=True).fetchone()
        return msgspec.msgpack.decode(row[0], type=tuple[str, ...]) if row else ()

    def set_history(
        self, account: str, budget: str, now: float, expires: float, texts: Sequence[str]
    ) -> None:
        sql = """INSERT INTO histories VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET at = excluded.at,
            texts = excluded.texts, expires = iif(expires > excluded.at, expires, excluded.expires)"""
        self._run(sql, (account, budget, now, expires, msgspec.msgpack.encode(texts)), write=True)

    def save_pair(self, sender: str, receiver: str, tally: bytes) -> None:
        sql = "INSERT INTO pairs VALUES (NULL, ?, ?, ?) ON CONFLICT DO UPDATE SET tally = excluded.tally"
        self._run(sql, (sender, receiver, tally), write=True)

    def pair(self, sender: str, receiver: str) -> tuple[int, bytes | None]:
        sql = "SELECT id, tally FROM pairs WHERE sender = ? AND receiver = ?"
        id_, tally = self._run(sql, (sender, receiver), write=True).fetchone() or (math.inf, None)
        return self._run("SELECT count(*) FROM pairs WHERE id < ?", (id_,)).fetchone()[0] + 1, tally

    def pairs(self) -> list[tuple[str, str, bytes]]:
        return self._run("SELECT sender, receiver, tally FROM pairs ORDER BY id").fetchall()

    def prune(self, now: float, seconds: float, size: float) -> bool:
        self._run("DELETE FROM spending WHERE expires <= ?", (now,), write=True)
        pages, free, page = (self._run(f"PRAGMA {p}").fetchone()[0] for p in _SIZES)
        cutoff = now - seconds
        if (pages - free) * page > size:
            sql = f"SELECT max(at) FROM (SELECT at FROM log ORDER BY id LIMIT {PRUNE_ROWS // 10})"
            cutoff = max(cutoff, self._run(sql).fetchone()[0] or now)
        self._run("DELETE FROM histories WHERE expires <= ? OR at <= ?", (now, cutoff), write=True)
        deleted = 0
        for table in ("log", "prints", "handles"):
            sql = f"DELETE FROM {table} WHERE id < (SELECT min(id) FROM {table}) + {PRUNE_ROWS} AND at <= ?"
            deleted += self._run(sql, (cutoff,), write=True).rowcount
        return deleted > 0
