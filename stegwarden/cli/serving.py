"""What `serve` and `intercept` share: their ports, their signals, and running until they are stopped."""

import argparse
import asyncio
import gc
import os
import signal
import sys

from stegwarden.proxy.reloading.watcher import PolicyWatcher
from stegwarden.proxy.server import RunningProxy


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("expected a port from 0 to 65535")
    return int(text)


class ServerLifecycle:
    """Runs a proxy until SIGINT or SIGTERM, and reloads its policy on SIGHUP.

    It is created before any port is opened, so that an early signal is handled too.
    """

    def __init__(self, policy: str) -> None:
        self._policy = policy
        self._stop = asyncio.Event()
        self._reload = asyncio.Event()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._stop.set)
        loop.add_signal_handler(signal.SIGHUP, self._reload.set)
        if not sys.stderr.isatty():  # The log is JSON lines, and the worker shares its stream.
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    async def run(self, proxy: RunningProxy) -> None:
        log = proxy.services.log
        proxy.services.pipeline.store.on_risk(lambda cause: log.warning("state_at_risk", cause=cause))
        gc.freeze()  # Objects made at startup are never freed, so the collector need not walk them.
        gc.set_threshold(20_000)
        stopped = asyncio.create_task(self._stop.wait())
        await asyncio.wait([proxy.ready, stopped], return_when=asyncio.FIRST_COMPLETED)
        if proxy.ready.done():
            proxy.ready.result()  # A model that cannot load is a mistake to fix before any traffic.
            log.info("ready")
            reloading = asyncio.create_task(PolicyWatcher(self._policy, proxy.active, self._reload).run())
            await stopped
            reloading.cancel()
            await asyncio.wait([reloading])
