"""Answers that took a model, kept in memory so that repeated text costs nothing."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from cachetools import LRUCache

Answer = TypeVar("Answer")
SIZE = 4096


class AsyncCache(Generic[Answer]):
    """Calls a coroutine function, and remembers its latest answers by their arguments."""

    def __init__(self, compute: Callable[..., Awaitable[Answer]]) -> None:
        self._compute = compute
        self._known: LRUCache[object, Answer] = LRUCache(SIZE)

    async def __call__(self, *question: object) -> Answer:
        """Callers that ask at the same time all get the answer that came first."""
        if question in self._known:
            return self._known[question]
        return self._known.setdefault(question, await self._compute(*question))
