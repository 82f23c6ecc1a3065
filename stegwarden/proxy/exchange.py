"""One request on its way through the proxy, and the services that the requests under one policy share."""

import asyncio
import traceback
from collections.abc import Coroutine
from typing import Any

from aiohttp import web
from msgspec import Struct, field
from multidict import CIMultiDict
from structlog.typing import FilteringBoundLogger

from stegwarden.errors import ModelError, StateError
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.proxy.identity import Caller
from stegwarden.proxy.intake import Intake
from stegwarden.proxy.made_reply import Reply
from stegwarden.proxy.metrics import Metrics
from stegwarden.proxy.pairs import Pairs
from stegwarden.proxy.upstream import Upstream, read_all, redact, restate
from stegwarden.proxy.wire.call import Refusal
from stegwarden.state.log import log_event

ERROR_BYTES = 4000


class Exchange(Struct):
    request: web.BaseRequest
    id: str
    caller: Caller
    path: str
    query: str
    headers: CIMultiDict[str]
    """As they go upstream."""
    body: bytes = b""
    route: str = "other"
    actions: list[str] = []
    error: str | None = None
    """Of a stream that failed after its status was sent."""


class Services(Struct):
    pipeline: Pipeline
    metrics: Metrics
    upstream: Upstream
    log: FilteringBoundLogger
    pairs: Pairs
    background: set[asyncio.Task[None]] = set()
    intake: Intake = field(default_factory=Intake)

    def spawn(self, work: Coroutine[Any, Any, None], limit: int) -> bool:
        """Run work beside the traffic, unless `limit` such tasks are running."""
        if len(self.background) >= limit:
            work.close()
            return False
        task = asyncio.create_task(work)
        self.background.add(task)
        task.add_done_callback(self.background.discard)
        return True

    def as_refusal(self, failure: Exception) -> Refusal:
        """Whatever went wrong, the agent gets fixed words, and the operator gets the cause."""
        if isinstance(failure, Refusal):
            return failure
        if isinstance(failure, ModelError | StateError):
            part = "model" if isinstance(failure, ModelError) else "state"
            self.log.error(f"{part}_unavailable", cause=str(failure))
            message = f"stegwarden's {part} is unavailable, so nothing is delivered."
            return Refusal(503, f"{part}_unavailable", message, retry=None)
        # The exception's own text is left out: it may quote a header or a body.
        self.log.error(
            "internal_error", kind=type(failure).__name__, at=traceback.format_tb(failure.__traceback__)
        )
        return Refusal(500, "internal_error", "stegwarden failed, so nothing is delivered.")

    async def refusal_for(self, exchange: Exchange, reply: Reply) -> Refusal:
        """Log an upstream's error, and put it in fixed words."""
        text = self.log_upstream_error(exchange, reply.status, await read_all(reply))
        return restate(reply.status, text, reply.headers)

    def log_upstream_error(self, exchange: Exchange, status: int, body: bytes) -> str:
        """Keep for the operator what the agent is not shown."""
        text = redact(body, exchange.headers)[:ERROR_BYTES].decode(errors="replace")
        kept = "" if status == 401 else text  # These quote part of the key.
        pipeline = self.pipeline
        agent = exchange.caller.agent
        log_event(
            pipeline.store, pipeline.clock(), exchange.id, "error", agent=agent, status=status, text=kept
        )
        return text
