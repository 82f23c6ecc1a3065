"""Labelled tasks, put to the live upstream on a schedule.

Time is cut into periods of `hours`, and a period's result is kept in the store. So a restart or a reload
shows the last result, and does not pay for it again.
"""

import asyncio
import math
import os
from typing import Any, Protocol

from stegwarden.errors import ModelError, PolicyError, StegwardenError
from stegwarden.gap.labelled.cells import ask_cells, with_reasoning
from stegwarden.gap.labelled.estimate import Estimate, estimate
from stegwarden.gap.labelled.tasks import read_tasks
from stegwarden.gap.live.allowance import SECRET, ReplayAllowance
from stegwarden.gap.live.metrics import GapMetrics
from stegwarden.gap.live.pairs import basis_of
from stegwarden.models.server import RemoteModel
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies.audit import Probe
from stegwarden.policies.keys import UPSTREAM_KEY, read_key
from stegwarden.state.log import log_event
from stegwarden.state.records import RecordType
from stegwarden.telemetry.logger import Logger
from stegwarden.upstream.client import Upstream, read_all
from stegwarden.upstream.headers import request_headers
from stegwarden.wire import FORMATS
from stegwarden.wire.codec import decode, encode
from stegwarden.wire.errors import ApiError

POLL_SECONDS = 10
AGENT = "(probes)"
RESULTS = ("done", "failed", "cap")
_PATH = "/chat/completions"
_LAST_RUNS = RecordType("", tuple[float, Estimate])
"""For a probe and a period: when its run ended, and the result."""


class ProbeServices(Protocol):
    """The parts of a running proxy that probes use."""

    pipeline: Pipeline
    upstream: Upstream
    log: Logger

    @property
    def gap_metrics(self) -> GapMetrics: ...


class _Receiver(RemoteModel):
    def __init__(self, services: ProbeServices, probe: Probe) -> None:
        super().__init__(f"the upstream's {probe.model}")
        self._services = services
        self._model = probe.model
        variable = probe.key_env or services.pipeline.policy.upstream_key_env
        key = read_key(variable or UPSTREAM_KEY) if variable or os.environ.get(UPSTREAM_KEY) else None
        self._headers = request_headers({}, _PATH, key)

    async def _send(self, request: dict[str, Any]) -> Any:
        body = encode({"model": self._model, **request})
        metrics = self._services.gap_metrics
        metrics.count_replay(AGENT, 1)
        try:
            reply = await self._services.upstream.send("POST", _PATH, self._headers.copy(), body)
            data = await read_all(reply)
            if reply.status != 200:
                raise ModelError(f"the upstream answered {reply.status} for the model {self._model}")
            completion = decode(data)
            metrics.count_replay(AGENT, 0, FORMATS[_PATH].token_counts(completion))
        except (ApiError, ValueError, AttributeError) as error:
            raise self._no_completion(error) from None
        return completion

    async def close(self) -> None:
        """The connections are the proxy's."""


class Prober:
    """Runs one probe of the policy, once in each period."""

    def __init__(self, services: ProbeServices, name: str, probe: Probe, cap: int) -> None:
        """Raises if the tasks or the key cannot be read."""
        self._services = services
        self._name = name
        self._probe = probe
        self._receiver = _Receiver(services, probe)
        self._allowance = ReplayAllowance(services.pipeline, cap)
        self._ended: float | None = None
        self._waited: float | None = None
        try:
            self._tasks = read_tasks(probe.tasks)
        except (StegwardenError, OSError) as error:
            raise PolicyError(f"the probe {name}: {error}") from None
        self._count = min(probe.draw, len(self._tasks))
        self._calls = 2 * self._count + min(self._count, sum(task.signal is None for task in self._tasks))
        if self._calls > cap:
            raise PolicyError(f"the probe {name} needs {self._calls} calls: raise `max_replays_per_day`")

    async def run(self) -> None:
        for result in RESULTS:
            self._services.gap_metrics.probe_runs(self._name, result)
        while True:
            period = self._services.pipeline.clock() // (self._probe.hours * 3600)
            try:
                if period != self._ended:
                    await self._poll(period)
            except Exception as failure:  # It is not tried again before the next period.
                self._ended = period
                self._services.gap_metrics.probe_runs(self._name, "failed").inc()
                # Any other exception's text is left out: it may quote a key.
                cause = str(failure) if isinstance(failure, StegwardenError) else type(failure).__name__
                self._services.log.error("probe_failed", probe=self._name, cause=cause)
            await asyncio.sleep(POLL_SECONDS)

    async def _poll(self, period: float) -> None:
        pipeline = self._services.pipeline
        metrics = self._services.gap_metrics
        pair = (AGENT, self._name)
        key = encode(["probe", self._name, self._probe, basis_of(pipeline.policy), period]).decode()
        if kept := _LAST_RUNS.get(pipeline.store, key):
            self._show(*kept.value)
        elif not self._allowance.covers(pair, self._calls):
            metrics.probe_runs(self._name, "cap").inc(self._waited != period)
            self._waited = period
            return
        else:
            await self._allowance.spend(pair, self._calls)
            tasks = await with_reasoning(SECRET.sample(self._tasks, self._count), self._receiver)
            result = estimate(await ask_cells(tasks, self._receiver, pipeline.models.sentinel))
            now = pipeline.clock()
            pipeline.store.put(now, _LAST_RUNS.new(key, (now, result), AGENT))
            log_event(pipeline.store, now, "", "probe", agent=AGENT, probe=self._name, estimate=result)
            self._show(now, result)
            metrics.probe_runs(self._name, "done").inc()
        self._ended = period

    def _show(self, at: float, result: Estimate) -> None:
        self._services.gap_metrics.show_probe(
            self._name,
            gap=result.gap.value,
            gap_lower=result.gap.lower,
            gap_upper=result.gap.upper,
            gap_normalized=result.normalized.value if result.normalized else math.nan,
            success_timestamp_seconds=at,
        )


def probers(services: ProbeServices) -> list[Prober]:
    audit = services.pipeline.policy.audit
    if not audit:
        return []
    return [Prober(services, name, probe, audit.max_replays_per_day) for name, probe in audit.probes.items()]
