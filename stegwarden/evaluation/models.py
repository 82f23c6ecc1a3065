"""Local models for the evaluation's own use, called from plain code."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from stegwarden.models.interface import TooLong
from stegwarden.models.local import Worker

Answer = TypeVar("Answer")
TIMEOUT_SECONDS = 3600


class ModelRunner:
    """Runs jobs on local models and waits for them. The worker process starts with the first job."""

    def __init__(self) -> None:
        self.worker = Worker(TIMEOUT_SECONDS)
        self._runner = asyncio.Runner()

    def gather(self, jobs: Iterable[Awaitable[Answer]]) -> list[Answer | None]:
        """The answers, with None for input that does not fit its model."""

        async def attempt(job: Awaitable[Answer]) -> Answer | None:
            try:
                return await job
            except TooLong:
                return None

        async def everything() -> list[Answer | None]:
            return await asyncio.gather(*map(attempt, jobs))

        return self._runner.run(everything())

    def close(self) -> None:
        self._runner.run(self.worker.close())
        self._runner.close()
