"""Local models, as the event loop sees them: a queue in front of one worker process."""

import asyncio
import contextlib
import itertools
import os
import sys
import time
from collections import Counter
from typing import Any

import msgspec

from stegwarden.errors import ModelError
from stegwarden.models import fairness
from stegwarden.models.interface import Choose, Compare, Entail, Fill, Generate, Guesses, TooLong
from stegwarden.models.jobs import Replay, ReplayDistance, Score, Surprise, TokenStatistics
from stegwarden.models.worker import HEADER, Batch, EngineKind, Job, JobResult, frame

MAX_BATCH = 128
OTHERS_SHARE = 8
"""Another account may add this many jobs to a batch, or as many as the one whose turn it is."""
BACKGROUND_WAIT_FACTOR = 10
"""Background jobs run after all others, so their deadline is this many times as long."""
GATHER_SECONDS = 0.005
COMMAND = sys.executable, "-P", "-m", "stegwarden.models.worker"
_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
"""Tensors are allocated afresh for each pass, and huge pages save most of the faults that this takes."""
_Requester = tuple[bool, str]
"""Whether the work is in the background, and its account."""


class _QueuedJob(msgspec.Struct, eq=False):
    group: tuple[str, EngineKind, object]
    job: Job | None
    requester: _Requester
    answer: asyncio.Future[Any]
    running: bool = False


class Worker:
    """The queue of one worker process. It batches jobs across callers, and replaces a dead process.

    The next batch is for the account that has had the least model time, with background work last. Time
    counts only while accounts compete, so an idle account builds up no credit.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.process: asyncio.subprocess.Process | None = None
        self._loaded: set[tuple[str, EngineKind]] = set()
        self._queue: list[_QueuedJob] = []
        self._places = fairness.FairQuota(fairness.QUEUE)
        self._seconds_used: dict[_Requester, float] = {}
        self._draining: asyncio.Task[None] | None = None

    async def ask(self, model: str, kind: EngineKind, job: Job | None, background: bool) -> Any:
        shared: object = type(job)
        if isinstance(job, Generate | Choose):
            shared = type(job), job.prompt.system, job.prompt.examples
        loop = asyncio.get_running_loop()
        account = fairness.ACCOUNT.get()
        waiting = _QueuedJob((model, kind, shared), job, (background, account), loop.create_future())
        with fairness.place_in(self._places, waiting.requester):
            self._queue.append(waiting)
            if self._draining is None or self._draining.done():
                self._draining = asyncio.create_task(self._drain())
            if not account:
                return await waiting.answer
            factor = fairness.WAIT_FACTOR * (BACKGROUND_WAIT_FACTOR if background else 1)
            deadline = loop.call_later(factor * self.timeout, _expire, waiting)
            try:
                return await waiting.answer
            finally:
                deadline.cancel()

    async def close(self) -> None:
        if self._draining:
            self._draining.cancel()
        for waiting in self._queue:
            _settle(waiting, JobResult(error="the model worker was closed"))
        await self._stop()

    async def _drain(self) -> None:
        while True:
            await asyncio.sleep(GATHER_SECONDS)
            self._queue = [waiting for waiting in self._queue if not waiting.answer.done()]
            if not self._queue:
                self._seconds_used.clear()
                return
            await self._serve(self._next_batch())

    def _next_batch(self) -> list[_QueuedJob]:
        oldest = {waiting.requester: waiting for waiting in reversed(self._queue)}
        first, *others = sorted(
            oldest, key=lambda requester: (requester[0], self._seconds_used.get(requester, 0))
        )
        if least := self._seconds_used.get(first, 0):
            self._seconds_used = {
                requester: seconds - least
                for requester, seconds in self._seconds_used.items()
                if seconds > least
            }
        alike: dict[_Requester, list[_QueuedJob]] = {requester: [] for requester in (first, *others)}
        for waiting in self._queue:
            if waiting.group == oldest[first].group and waiting.requester[0] == first[0]:
                alike[waiting.requester].append(waiting)
        most = max(OTHERS_SHARE, len(alike[first]))
        in_turn = itertools.zip_longest(*(line[:most] for line in alike.values() if line))
        batch = []
        jobs = set[Job | None]()
        for waiting in filter(None, itertools.chain.from_iterable(in_turn)):
            if len(jobs) < MAX_BATCH or waiting.job in jobs:
                jobs.add(waiting.job)
                batch.append(waiting)
        return batch

    async def _serve(self, batch: list[_QueuedJob]) -> None:
        jobs = list(dict.fromkeys(waiting.job for waiting in batch))
        (model, kind, _) = batch[0].group
        outcomes = await self._load(model, kind)
        start = time.monotonic()
        if outcomes[0].error is None and jobs[0]:
            for waiting in batch:
                waiting.running = True
            outcomes = await self._send(Batch(model, kind, [job for job in jobs if job]))
        requesters = Counter(waiting.requester for waiting in batch)
        for requester, count in requesters.items():
            self._seconds_used[requester] = self._seconds_used.get(requester, 0) + (
                time.monotonic() - start
            ) * count / len(batch)
        # A load, or a failure, is one outcome for the whole batch.
        if len(requesters) > 1 and outcomes[0].error is not None and not outcomes[0].too_long:
            for requester in requesters:  # One account's job may be the cause, and must not fail another's.
                if own := [one for one in batch if one.requester == requester and not one.answer.done()]:
                    await self._serve(own)
            return
        answers = dict(zip(jobs, itertools.cycle(outcomes), strict=False))
        for waiting in batch:
            _settle(waiting, answers[waiting.job])

    async def _load(self, model: str, kind: EngineKind) -> list[JobResult]:
        """Loading is a step of its own, with no deadline, since it may be a download."""
        if self.process and self.process.returncode is not None:
            await self._stop()
        if (model, kind) not in self._loaded:
            outcomes = await self._send(Batch(model, kind, []))
            if outcomes[0].error is not None:
                return outcomes
            self._loaded.add((model, kind))
        return [JobResult()]

    async def _send(self, batch: Batch) -> list[JobResult]:
        try:
            data = frame(batch)
        except (ValueError, OverflowError):
            return [JobResult(error="a job holds half of a surrogate pair, or a number out of range")]
        try:
            if self.process is None:
                pipe = asyncio.subprocess.PIPE
                self.process = await asyncio.create_subprocess_exec(
                    *COMMAND, stdin=pipe, stdout=pipe, env=_ENVIRONMENT | dict(os.environ)
                )
            assert self.process.stdin and self.process.stdout
            async with asyncio.timeout(self.timeout if batch.jobs else None):
                self.process.stdin.write(data)
                size = int.from_bytes(await self.process.stdout.readexactly(HEADER))
                return msgspec.msgpack.decode(
                    await self.process.stdout.readexactly(size), type=list[JobResult]
                )
        except (OSError, EOFError, RuntimeError, msgspec.DecodeError) as error:
            await self._stop()
            cause = "timed out" if isinstance(error, TimeoutError) else "stopped"
            return [JobResult(error=f"the model worker {cause}")]

    async def _stop(self) -> None:
        process = self.process
        self.process = None
        self._loaded.clear()
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


def _expire(waiting: _QueuedJob) -> None:
    if not waiting.running:  # A batch has a deadline of its own.
        _settle(waiting, JobResult(error=fairness.OVERDUE))


def _settle(waiting: _QueuedJob, outcome: JobResult) -> None:
    if waiting.answer.done():
        return
    if outcome.error is None:
        waiting.answer.set_result(outcome.value)
    else:
        waiting.answer.set_exception((TooLong if outcome.too_long else ModelError)(outcome.error))


class WorkerModel:
    """A local model, by name, whose jobs run in a `Worker`'s process."""

    def __init__(
        self, worker: Worker, name: str, kind: EngineKind = "causal", *, background: bool = False
    ) -> None:
        self._worker = worker
        self._name = name
        self._kind = kind
        self._background = background

    async def _ask(self, job: Job | None) -> Any:
        return await self._worker.ask(self._name, self._kind, job, self._background)

    async def generate(self, job: Generate) -> str | None:
        text: str | None = await self._ask(job)
        return text

    async def choose(self, job: Choose) -> int | None:
        chances = await self.weigh(job)
        chances[0] += job.lean
        return chances.index(max(chances))

    async def weigh(self, job: Choose) -> list[float]:
        return list(await self._ask(job))

    async def entail(self, job: Entail) -> float:
        return float(await self._ask(job))

    async def fill(self, job: Fill) -> Guesses:
        return msgspec.convert(await self._ask(job), Guesses)

    async def compare(self, job: Compare) -> float | None:
        return float(await self._ask(job))

    async def score(self, job: Score) -> float | None:
        bits: float | None = await self._ask(job)
        return bits

    async def surprise(self, job: Surprise) -> list[TokenStatistics]:
        return msgspec.convert(await self._ask(job), list[TokenStatistics])

    async def replay(self, job: Replay) -> ReplayDistance:
        return msgspec.convert(await self._ask(job), ReplayDistance)

    async def load(self) -> None:
        await self._ask(None)

    async def close(self) -> None:
        await self._worker.close()
