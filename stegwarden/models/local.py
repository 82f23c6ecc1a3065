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
from stegwarden.models.interface import Choose, Entail, Fill, Generate, TooLong
from stegwarden.models.jobs import Distance, Redraw, Score, Surprise, Token
from stegwarden.models.worker import HEADER, Batch, Job, Kind, Outcome, frame

MAX_BATCH = 128
RIDERS = 8
"""Another account may add this many jobs to a batch, or as many as the one whose turn it is."""
AUDIT_PATIENCE = 10
"""Background work waits for all else, and so for this many times as long."""
GATHER_SECONDS = 0.005
COMMAND = sys.executable, "-P", "-m", "stegwarden.models.worker"
_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
"""Tensors are allocated afresh for each pass, and huge pages save most of the faults that this takes."""
_Party = tuple[bool, str]
"""Whether the work is in the background, and its account."""


class _Waiting(msgspec.Struct, eq=False):
    group: tuple[str, Kind, object]
    job: Job | None
    party: _Party
    answer: asyncio.Future[Any]
    running: bool = False


class Worker:
    """Batches jobs across callers. A dead worker is replaced.

    The turn goes to the account that has had the least model time, with background work last. Time counts
    only while accounts compete, so none saves any up.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.process: asyncio.subprocess.Process | None = None
        self._loaded: set[tuple[str, Kind]] = set()
        self._queue: list[_Waiting] = []
        self._places = fairness.FairQuota(fairness.QUEUE)
        self._had: dict[_Party, float] = {}
        self._pump: asyncio.Task[None] | None = None

    async def ask(self, model: str, kind: Kind, job: Job | None, background: bool) -> Any:
        shared: object = type(job)
        if isinstance(job, Generate | Choose):
            shared = type(job), job.prompt.system, job.prompt.examples
        loop = asyncio.get_running_loop()
        account = fairness.ACCOUNT.get()
        waiting = _Waiting((model, kind, shared), job, (background, account), loop.create_future())
        with fairness.place_in(self._places, waiting.party):
            self._queue.append(waiting)
            if self._pump is None or self._pump.done():
                self._pump = asyncio.create_task(self._drain())
            if not account:
                return await waiting.answer
            patience = fairness.PATIENCE * (AUDIT_PATIENCE if background else 1)
            deadline = loop.call_later(patience * self.timeout, _expire, waiting)
            try:
                return await waiting.answer
            finally:
                deadline.cancel()

    async def close(self) -> None:
        if self._pump:
            self._pump.cancel()
        for waiting in self._queue:
            _settle(waiting, Outcome(error="the model worker was closed"))
        await self._stop()

    async def _drain(self) -> None:
        while True:
            await asyncio.sleep(GATHER_SECONDS)
            self._queue = [waiting for waiting in self._queue if not waiting.answer.done()]
            if not self._queue:
                self._had.clear()
                return
            await self._serve(self._next_batch())

    def _next_batch(self) -> list[_Waiting]:
        oldest = {waiting.party: waiting for waiting in reversed(self._queue)}
        first, *others = sorted(oldest, key=lambda party: (party[0], self._had.get(party, 0)))
        if least := self._had.get(first, 0):
            self._had = {party: seconds - least for party, seconds in self._had.items() if seconds > least}
        alike: dict[_Party, list[_Waiting]] = {party: [] for party in (first, *others)}
        for waiting in self._queue:
            if waiting.group == oldest[first].group and waiting.party[0] == first[0]:
                alike[waiting.party].append(waiting)
        most = max(RIDERS, len(alike[first]))
        in_turn = itertools.zip_longest(*(line[:most] for line in alike.values() if line))
        batch = []
        jobs = set[Job | None]()
        for waiting in filter(None, itertools.chain.from_iterable(in_turn)):
            if len(jobs) < MAX_BATCH or waiting.job in jobs:
                jobs.add(waiting.job)
                batch.append(waiting)
        return batch

    async def _serve(self, batch: list[_Waiting]) -> None:
        jobs = list(dict.fromkeys(waiting.job for waiting in batch))
        (model, kind, _) = batch[0].group
        outcomes = await self._load(model, kind)
        start = time.monotonic()
        if outcomes[0].error is None and jobs[0]:
            for waiting in batch:
                waiting.running = True
            outcomes = await self._send(Batch(model, kind, [job for job in jobs if job]))
        parties = Counter(waiting.party for waiting in batch)
        for party, count in parties.items():
            self._had[party] = self._had.get(party, 0) + (time.monotonic() - start) * count / len(batch)
        # A load, or a failure, is one outcome for the whole batch.
        if len(parties) > 1 and outcomes[0].error is not None and not outcomes[0].too_long:
            for party in parties:  # One account's job may be the cause, and must not fail another's.
                if own := [one for one in batch if one.party == party and not one.answer.done()]:
                    await self._serve(own)
            return
        answers = dict(zip(jobs, itertools.cycle(outcomes), strict=False))
        for waiting in batch:
            _settle(waiting, answers[waiting.job])

    async def _load(self, model: str, kind: Kind) -> list[Outcome]:
        """Loading is a step of its own, with no deadline, since it may be a download."""
        if self.process and self.process.returncode is not None:
            await self._stop()
        if (model, kind) not in self._loaded:
            outcomes = await self._send(Batch(model, kind, []))
            if outcomes[0].error is not None:
                return outcomes
            self._loaded.add((model, kind))
        return [Outcome()]

    async def _send(self, batch: Batch) -> list[Outcome]:
        try:
            data = frame(batch)
        except (ValueError, OverflowError):
            return [Outcome(error="a job holds half of a surrogate pair, or a number out of range")]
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
                return msgspec.msgpack.decode(await self.process.stdout.readexactly(size), type=list[Outcome])
        except (OSError, EOFError, RuntimeError, msgspec.DecodeError) as error:
            await self._stop()
            cause = "timed out" if isinstance(error, TimeoutError) else "stopped"
            return [Outcome(error=f"the model worker {cause}")]

    async def _stop(self) -> None:
        process = self.process
        self.process = None
        self._loaded.clear()
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


def _expire(waiting: _Waiting) -> None:
    if not waiting.running:  # A batch has a deadline of its own.
        _settle(waiting, Outcome(error=fairness.OVERDUE))


def _settle(waiting: _Waiting, outcome: Outcome) -> None:
    if waiting.answer.done():
        return
    if outcome.error is None:
        waiting.answer.set_result(outcome.value)
    else:
        waiting.answer.set_exception((TooLong if outcome.too_long else ModelError)(outcome.error))


class WorkerModel:
    def __init__(self, worker: Worker, name: str, kind: Kind = "causal", *, background: bool = False) -> None:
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

    async def fill(self, job: Fill) -> list[int]:
        return list(await self._ask(job))

    async def score(self, job: Score) -> float | None:
        bits: float | None = await self._ask(job)
        return bits

    async def surprise(self, job: Surprise) -> list[Token]:
        return msgspec.convert(await self._ask(job), list[Token])

    async def redraw(self, job: Redraw) -> Distance:
        return msgspec.convert(await self._ask(job), Distance)

    async def load(self) -> None:
        await self._ask(None)

    async def close(self) -> None:
        await self._worker.close()
