"""The client's stream when enforcing: each piece goes out as soon as it is decided, charged and recorded."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from typing import Any

from aiohttp import web

from stegwarden.messages import NOTICE
from stegwarden.proxy.enforcement.conversations import Remembering
from stegwarden.proxy.enforcement.reading import reading_reply
from stegwarden.proxy.inspection.inspector import Inspector, ModelExchange
from stegwarden.proxy.inspection.ownership import claim_sealed
from stegwarden.upstream.client import read_chunks
from stegwarden.upstream.response import UpstreamResponse
from stegwarden.wire import sse
from stegwarden.wire.codec import MALFORMED, Json
from stegwarden.wire.errors import ApiError, UpstreamFailed
from stegwarden.wire.stream import PENDING_SIGNATURE, Beginning, Diverged

HEARTBEAT_SECONDS = 2.0
BOUNDED_HEARTBEAT_SECONDS = 60.0
"""Under a `bound` limit each keep-alive is charged. LangChain gives up after 120 seconds without one."""
SCHEMA_WAIT_SECONDS = 20.0
"""A caller that needs a schema is best refused with a status, so its stream starts late."""


class ClientStream:
    """Reads the upstream's stream, and writes the client's."""

    def __init__(
        self, inspector: Inspector, asked: ModelExchange, remember: Remembering | None, needs_schema: bool
    ) -> None:
        self._remember = remember
        self._inspector = inspector
        self._asked = asked
        self._exchange = exchange = asked.exchange
        self._pipeline = exchange.services.pipeline
        self._needs_schema = needs_schema
        self._writer = asked.wire_format.stream_writer(asked.call)
        self._response = web.StreamResponse(headers={"Cache-Control": "no-cache"})
        self._response.content_type = sse.CONTENT_TYPE
        self._written_at = time.monotonic()
        self._started = asyncio.Event()
        self._claimed = {PENDING_SIGNATURE}
        self.choice = self._pipeline.stream(asked.call.agent, exchange.caller.account)

    @property
    def has_sent_reply(self) -> bool:
        """Whether the client has part of the reply, so that a notice can no longer take its place."""
        return self._writer.has_sent_reply

    async def serve(self, finish: Coroutine[Any, Any, Json], headers: dict[str, str]) -> web.StreamResponse:
        """Keep the stream alive until `finish` gives the decided reply, and then send the rest of that."""
        self._response.headers.update(headers)
        task = asyncio.create_task(finish)
        is_whole = False
        try:
            # Under a `bound` limit the wait has no end, since a status or an event would be a free bit.
            wait = None if self._asked.call.bounded else SCHEMA_WAIT_SECONDS
            if self._needs_schema and (await asyncio.wait([task], timeout=wait))[0]:
                task.result()
            with contextlib.suppress(ConnectionError):  # The client left.
                await self._response.prepare(self._exchange.request)
                await self._write(self._writer.start())
                self._started.set()
                await self._keep_alive_until(task)
                rest, is_whole = self._ending(task)
                await self._response.write_eof(rest)
        finally:
            task.cancel()
            if not is_whole:
                self._pipeline.record_cut(self.choice, self._exchange.id)
        return self._response

    async def read(self, upstream: UpstreamResponse) -> Json:
        """The upstream's whole reply. Meanwhile, what can be decided of its beginning is sent on."""
        reader = self._asked.wire_format.stream_reader()
        releases = not self._needs_schema and self._inspector.may_release_early(self._asked)
        async with contextlib.aclosing(read_chunks(upstream)) as chunks:
            async for chunk in chunks:
                with reading_reply(self._exchange):
                    reader.feed(chunk)
                if releases and not (reader.is_done or upstream.content.is_eof()):
                    # A beginning that cannot be used only waits. Any fault is reported for the whole reply.
                    with contextlib.suppress(*MALFORMED, UpstreamFailed, Diverged, ConnectionError):
                        if beginning := reader.beginning():
                            await self._release(beginning)
        with reading_reply(self._exchange):
            return reader.finish()

    async def _release(self, beginning: Beginning) -> None:
        reply, (turn,) = self._asked.wire_format.rebuild(beginning.reply, self._asked.call)
        texts = await self._inspector.decide_beginning(self._asked, self.choice, turn, beginning.is_open)
        if texts is None:
            return
        if beginning.is_open:  # Signed text leaves a reply when it changes, but this is only cut short.
            turn.fields[-1].among = None
        turn.put(texts)
        if self._remember:
            self._remember.name_items(reply)
        turn.opaque = [blob for blob in turn.opaque if blob not in self._claimed]
        self._claimed.update(turn.opaque)
        await self._pipeline.store.save(
            self._pipeline.clock(), claim_sealed(turn, self._exchange.caller.owner)
        )
        await self._started.wait()
        await self._write(self._writer.advance(Beginning(reply, beginning.is_open)))

    async def _keep_alive_until(self, task: asyncio.Task[Json]) -> None:
        bounded = self._asked.call.bounded
        seconds = BOUNDED_HEARTBEAT_SECONDS if bounded else HEARTBEAT_SECONDS
        while not (await asyncio.wait([task], timeout=self._written_at + seconds - time.monotonic()))[0]:
            if time.monotonic() >= self._written_at + seconds:
                self._written_at = time.monotonic()
                if not bounded or await self._pipeline.charge_keep_alive(self.choice):
                    await self._write(self._writer.keep_alive())

    def _ending(self, task: asyncio.Task[Json]) -> tuple[bytes, bool]:
        """The last events, and whether they complete the reply."""
        try:
            return self._writer.finish(task.result()), True
        except Diverged:
            error = ApiError(400, "withheld_by_policy", NOTICE)
        except Exception as failure:
            error = self._exchange.services.report(failure)
        self._exchange.fail(error)
        return self._writer.fail(error), False

    async def _write(self, events: bytes) -> None:
        if events:
            self._written_at = time.monotonic()
            await self._response.write(events)
