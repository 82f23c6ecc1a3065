"""What the requests under one policy share."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterator
from typing import Any

from cachetools import TTLCache
from msgspec import Struct, field

from stegwarden.errors import StateError
from stegwarden.gap.live.metrics import GapMetrics
from stegwarden.gap.live.pairs import PairGaps
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.proxy.quotas import RequestQuotas
from stegwarden.state.log import log_event
from stegwarden.telemetry.logger import Logger, report_failure
from stegwarden.telemetry.metrics import Metrics
from stegwarden.upstream.client import Upstream
from stegwarden.wire.errors import ApiError

FLOOD_SECONDS = 60


class Services(Struct):
    """A reload makes a copy with a new pipeline. The rest is handed on, apart from the work in progress."""

    pipeline: Pipeline
    metrics: Metrics
    upstream: Upstream
    log: Logger
    pairs: PairGaps
    quotas: RequestQuotas = field(default_factory=RequestQuotas)
    background: set[asyncio.Task[None]] = set()
    users: int = 0
    floods: TTLCache[str, bool] = field(default_factory=lambda: TTLCache(64, FLOOD_SECONDS))
    """The codes of the refusals that anyone can cause, and that were logged lately."""

    @property
    def gap_metrics(self) -> GapMetrics:
        return self.pairs.metrics

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps the policy's models open, even if a reload replaces the policy meanwhile."""
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1

    def spawn(self, work: Coroutine[Any, Any, None], limit: int) -> bool:
        """Run work beside the traffic, unless `limit` such tasks are running."""
        if len(self.background) >= limit:
            work.close()
            return False
        task = asyncio.create_task(work)
        self.background.add(task)
        task.add_done_callback(self.background.discard)
        return True

    def log_refusal(self, error: ApiError, agent: str, request: str) -> None:
        """Put an error of ours in the decision log, once."""
        if error.is_logged:
            return
        error.is_logged = True
        # A caller with no key, or over its quota, must not be able to push the evidence out of the log.
        if not request or error.code == "overloaded":
            if error.code in self.floods:
                return
            self.floods[error.code] = True
        fields = {"agent": agent, "status": error.status, "code": error.code, "text": str(error)[:1000]}
        with contextlib.suppress(StateError):  # The client still needs its answer.
            log_event(self.pipeline.store, self.pipeline.clock(), request, "refusal", **fields)

    def report(self, failure: Exception) -> ApiError:
        return report_failure(self.log, failure)
