"""What a kind of storage must do.

A method that "locks" joins the open transaction, and what it reads stays true until that commits, whatever
other processes do. A storage is given two functions: it calls `begun` when it opens a transaction, and
`failed` when it loses one.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

LogRow = tuple[float, str, str, bytes]
"""Its time, kind, request and content."""
FingerprintRow = tuple[float, bytes, bytes]
"""Its time, digest and content."""


class Storage(Protocol):
    """The tables of the state. `Store` adds shared commits on top."""

    gather_seconds: float
    """How long a commit waits for others to join it."""
    in_transaction: bool = False
    keeps_others_waiting: bool = False
    """Other replicas may be waiting for this transaction, so its commit waits for nobody."""

    def lock(self) -> None: ...

    def commit(self, records: Sequence[LogRow], prints: Sequence[FingerprintRow]) -> None: ...

    def close(self) -> None: ...

    def newest_records(self) -> Iterator[tuple[int, float, str, str, bytes]]: ...

    def newest_prints(self, count: int, after: bytes) -> tuple[list[bytes], bytes]:
        """Oldest first, and the `after` that gives only newer ones. It is empty at first."""

    def write_record(self, at: float, key: str, agent: str, value: str = "") -> None:
        """The first agent to be given a key stays its owner."""

    def read_record(self, key: str) -> tuple[str, str] | None: ...

    def spent(self, account: str, budget: str, now: float, *, lock: bool) -> int: ...

    def spend(self, account: str, budget: str, expires: float, bits: int) -> None: ...

    def spending(self, now: float) -> list[tuple[str, str, int]]: ...

    def refund(self, account: str) -> int:
        """Forget what an account and its runs have spent, or what one run has. Returns how many charges."""

    def keep_run(self, owner: str, account: str, most: int) -> None:
        """Mark a run as its owner's latest, and forget all but the `most` latest."""

    def history(self, account: str, budget: str, now: float) -> tuple[str, ...]:
        """Locks."""

    def set_history(
        self, account: str, budget: str, now: float, expires: float, texts: Sequence[str]
    ) -> None:
        """It is never written without the charge before it, so unpaid text makes nothing cheaper."""

    def save_pair(self, sender: str, receiver: str, tally: bytes) -> None: ...

    def pair(self, sender: str, receiver: str) -> tuple[int, bytes | None]:
        """Its place among the pairs, from 1, and its tally. A new pair comes last. Locks."""

    def pairs(self) -> list[tuple[str, str, bytes]]:
        """In the order in which they were first saved."""

    def prune(self, now: float, seconds: float, size: float) -> bool:
        """Delete a slice of the oldest rows that are past the age or the size. True if any went."""


class SharedStorage(Storage, Protocol):
    """A storage for several replicas. It also keeps what a lone process keeps in its memory."""

    def claim(self, digest: bytes, receiver: str) -> bool:
        """Count a receipt, unless the receiver has had one for each delivery."""

    def read_records(self, keys: Sequence[str]) -> list[tuple[str, str] | None]: ...

    def watch(self, warn: Callable[[str], None]) -> None:
        """Have `warn` told when charges may be lost, and when some have been."""
