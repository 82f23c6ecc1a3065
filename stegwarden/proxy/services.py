"""What the requests under one policy share."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterator
from typing import Any

from msgspec import Struct, field

from stegwarden.gap.live.metrics import GapMetrics
from stegwarden.gap.live.pairs import PairGaps
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.proxy.quotas import RequestQuotas
from stegwarden.telemetry.logger import Logger, report_failure
from stegwarden.telemetry.metrics import Metrics
from stegwarden.upstream.client import Upstream
from stegwarden.wire.errors import ApiError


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

    def report(self, failure: Exception) -> ApiError:
        return report_failure(self.log, failure)
