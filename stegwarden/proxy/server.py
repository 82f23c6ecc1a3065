"""Building the proxy from a policy, and running it."""

import asyncio
import contextlib
import functools
import logging
import resource
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import BinaryIO

import msgspec
import prometheus_client
from aiohttp import web

from stegwarden.errors import StateError
from stegwarden.gap.live.metrics import GapMetrics
from stegwarden.gap.live.pairs import PairGaps
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies.schema import Policy
from stegwarden.proxy.admin import Admin
from stegwarden.proxy.admin_token import admin_token
from stegwarden.proxy.quotas import MAX_BODY, OPEN_REQUESTS, drop_stalled
from stegwarden.proxy.reloading.active import ActivePolicy, identities_for, warn_of_claimed_names
from stegwarden.proxy.reloading.models import SharedModels
from stegwarden.proxy.services import Services
from stegwarden.state.store import Store
from stegwarden.telemetry.logger import json_logger
from stegwarden.telemetry.metrics import Metrics
from stegwarden.upstream.client import Upstream

DRAIN_SECONDS = 30
PRUNE_SECONDS = 10
_SILENT = logging.Logger("stegwarden.http", logging.CRITICAL)
"""aiohttp logs the bytes of a request that it cannot parse, and a key may be among them."""


class Address(msgspec.Struct, frozen=True):
    """Where to listen. Port 0 is any free one."""

    host: str = "127.0.0.1"
    port: int = 0


class RunningProxy(msgspec.Struct, frozen=True):
    """A proxy that is listening."""

    url: str
    admin_url: str
    admin_token: str
    active: ActivePolicy
    ready: asyncio.Task[None]
    """Ends when the policy's models are loaded, or raises if they cannot be."""

    @property
    def services(self) -> Services:
        return self.active.services


@contextlib.asynccontextmanager
async def start(
    policy: Policy,
    upstream_url: str,
    store: Store,
    address: Address,
    admin_address: Address,
    *,
    clock: Callable[[], float] = time.time,
    log_file: BinaryIO | None = None,
) -> AsyncIterator[RunningProxy]:
    identities = identities_for(policy, address.host)
    token = admin_token(store.folder)
    _allow_sockets()
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    models = SharedModels(policy)
    metrics = Metrics(policy.agents)
    pipeline = Pipeline(policy, store, clock, models=models.registry, observe=metrics.count)
    log = json_logger(log_file or sys.stderr.buffer)
    async with contextlib.AsyncExitStack() as stack:
        upstream = Upstream(upstream_url).routed(identities.routes, policy.upstream)
        stack.push_async_callback(upstream.close)
        services = Services(
            pipeline, metrics, upstream, log, PairGaps(store, GapMetrics(metrics), policy, clock)
        )
        active = ActivePolicy(services, identities, models, address.host)
        stack.push_async_callback(active.close)
        ready = asyncio.create_task(models.load())
        pruning = asyncio.create_task(_prune(active))
        stack.callback(ready.cancel)
        stack.callback(pruning.cancel)
        admin_url = await listen(stack, Admin(active, ready, token).handle, admin_address)
        url = await listen(stack, active.handle, address)
        log.info("listening", url=f"{url}/v1", admin=admin_url, mode=policy.mode, policy=pipeline.hash)
        warn_of_claimed_names(active.services)
        yield RunningProxy(url, admin_url, token, active, ready)


async def listen(
    stack: contextlib.AsyncExitStack,
    handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
    address: Address,
) -> str:
    factory = functools.partial(web.BaseRequest, loop=asyncio.get_running_loop(), client_max_size=MAX_BODY)
    server = web.Server(
        handle, request_factory=factory, handler_cancellation=True, access_log=None, logger=_SILENT
    )
    runner = web.ServerRunner(server, shutdown_timeout=DRAIN_SECONDS)
    await runner.setup()
    stack.callback(asyncio.create_task(drop_stalled(server)).cancel)
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, address.host, address.port, backlog=2048).start()
    host, port = runner.addresses[0][:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _allow_sockets() -> None:
    """An open request takes two, and many systems start a process with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * OPEN_REQUESTS + 2048
    if soft != resource.RLIM_INFINITY and soft < wanted:
        most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


async def _prune(active: ActivePolicy) -> None:
    waited = 0.0
    while True:
        services = active.services
        pipeline = services.pipeline
        retention = services.pipeline.policy.retention
        # A busy loop writes much in each turn, so the time for pruning grows with the wait for it.
        until = time.monotonic() + waited / 4
        try:
            services.pairs.refresh()  # Another process may have changed them.
            while more := pipeline.store.prune(
                pipeline.clock(), retention.days * 86_400, retention.megabytes * 2**20
            ):
                if time.monotonic() > until:
                    break
        except StateError as error:
            more = False
            services.log.error("prune_failed", cause=str(error))
        start = time.monotonic()
        await asyncio.sleep(0.001 if more else PRUNE_SECONDS)
        waited = time.monotonic() - start if more else 0.0
