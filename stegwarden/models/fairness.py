"""Sharing queues and connections between accounts, so that no account can starve the others."""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator, Hashable, Iterator
from contextvars import ContextVar

from stegwarden.errors import ModelError

ACCOUNT: ContextVar[str] = ContextVar("account", default="")
"""The account for which models are being asked. A command leaves it empty, and its jobs have no deadline."""
QUEUE = 40_000
"""How many jobs may wait for one worker or one server."""
WAIT_FACTOR = 2
"""A job waits for this many times `models.timeout`, so that it outlasts a batch that hangs."""
OVERDUE = "a job waited for the model for too long"


class FairQuota:
    """A fixed capacity that holders share.

    A holder can never have more than remains free. So one holder gets at most half, and another always
    finds room.
    """

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._held: dict[Hashable, int] = {}

    def take(self, holder: Hashable, amount: int) -> bool:
        held = self._held.get(holder, 0) + amount
        if held > self._free - amount:
            return False
        self._held[holder] = held
        self._free -= amount
        return True

    def give_back(self, holder: Hashable, amount: int) -> None:
        self._free += amount
        if left := self._held.pop(holder, 0) - amount:
            self._held[holder] = left


@contextlib.contextmanager
def place_in(queue: FairQuota, holder: Hashable) -> Iterator[None]:
    """Hold one place in the queue for the length of the block. Raises ModelError if there is none."""
    if not queue.take(holder, 1):
        raise ModelError("the model queue is full")
    try:
        yield
    finally:
        queue.give_back(holder, 1)


class FairSemaphore:
    """Limits concurrent calls to a server. A freed slot goes to the waiting account that runs the fewest."""

    def __init__(self, count: int, timeout: float | None) -> None:
        self._count = count
        self._max_wait = timeout and WAIT_FACTOR * timeout
        self._places = FairQuota(QUEUE)
        self._running: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        account = ACCOUNT.get()
        granted = asyncio.get_running_loop().create_future()
        with place_in(self._places, account):
            self._waiting.setdefault(account, deque()).append(granted)
            try:
                self._grant()
                try:
                    async with asyncio.timeout(self._max_wait if account else None):
                        await granted
                except TimeoutError:
                    raise ModelError(OVERDUE) from None
                yield
            finally:
                if not granted.cancelled():
                    self._running[account] -= 1
                    self._grant()

    def _grant(self) -> None:
        while self._waiting and self._running.total() < self._count:
            account = min(self._waiting, key=self._running.__getitem__)
            line = self._waiting.pop(account)  # Among equals, it goes to the back.
            if not (granted := line.popleft()).cancelled():
                self._running[account] += 1
                granted.set_result(None)
            if line:
                self._waiting[account] = line
