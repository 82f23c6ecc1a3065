"""All that belongs to one policy. A reload makes a new desk, and work that has begun ends at the old one."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence

from msgspec import structs

from stegwarden.intercept.callers import Callers
from stegwarden.intercept.parcel import Piece
from stegwarden.intercept.places import Place, Places
from stegwarden.proxy.exchange import Services
from stegwarden.proxy.gateway import Gateway
from stegwarden.proxy.identity import Caller
from stegwarden.proxy.upstream import Upstream
from stegwarden.proxy.wordings import keep_wordings


class Desk:
    def __init__(self, services: Services, places: Places, before: "Desk | None") -> None:
        self.services = services
        policy = services.pipeline.policy
        self.callers = Callers(policy)
        self.gateways: dict[Place, Gateway] = {
            place: Gateway(
                structs.replace(services, upstream=self.upstream(place.url)),
                Callers(policy, lends_keys=number == 0),
                before.gateways[place] if before else None,
            )
            for number, place in enumerate(place for place in places.named if place.kind == "upstream")
        }
        self._users = 0
        self._idle = asyncio.Event()

    def upstream(self, url: str) -> Upstream:
        """The proxy's own connections, aimed at another server."""
        upstream = self.services.upstream.routed((), None)
        upstream.url = url
        return upstream

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """A replaced policy keeps its models while it has work in the background. This counts as some."""
        if not self._users:
            self._idle = asyncio.Event()
            self.services.spawn(_until(self._idle), len(self.services.background) + 1)
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._idle.set()

    async def decide(
        self, pieces: Sequence[Piece], author: Caller, reader: Caller, request: str
    ) -> list[str] | None:
        """A text for each piece, or None if they are withheld. `reader` is counted for what is inbound."""
        pipeline = self.services.pipeline
        metrics = self.services.metrics
        said = [piece.message for piece in pieces if piece.direction == "reply"]
        said = self.services.pairs.marked(author.agent, said)
        with self.in_use():
            replies = iter((await pipeline.decide(said, author.account, request)).decisions if said else ())
            decisions = [
                next(replies)
                if piece.direction == "reply"
                else pipeline.admit(piece.message, reader.account, request)[0]
                for piece in pieces
            ]
            for decision in decisions if pipeline.policy.audit else ():
                keep_wordings(pipeline.store, pipeline.clock(), decision)
            await pipeline.store.durable()
        for decision in decisions:
            metrics.count(decision)
        texts = [decision.delivered for decision in decisions if decision.delivered is not None]
        return texts if len(texts) == len(pieces) else None


async def _until(event: asyncio.Event) -> None:
    await event.wait()
