"""One request to an MCP or A2A server, and all that comes back: what each end says, and what is delivered."""

import contextlib
import re
from collections.abc import Callable, Sequence
from urllib.parse import unquote

from msgspec import Raw
from yarl import URL

from stegwarden.intercept.destinations import Destination, Destinations, RequestedUrl
from stegwarden.messages import NOTICE, RESEND_NOTICE, Message
from stegwarden.proxy.exchange import Exchange
from stegwarden.proxy.identity import Caller
from stegwarden.proxy.reloading.active import ActivePolicy
from stegwarden.proxy.services import Services
from stegwarden.wire.codec import Json, is_token
from stegwarden.wire.errors import ApiError
from stegwarden.wire.jsonrpc.a2a import CARDS, A2a
from stegwarden.wire.jsonrpc.body import BodyPart, SplitBody, name, objects, read
from stegwarden.wire.jsonrpc.mcp import Mcp
from stegwarden.wire.jsonrpc.protocol import Parties, unsupported

REFUSED = -31090
"""JSON-RPC and MCP reserve -32768 to -32000, and leave the other codes to applications."""
_EXTENSIONS = ("a2a-extensions", "x-a2a-extensions")
_is_short = re.compile(r"[!-~]{0,512}").fullmatch


class MessageWithheld(ApiError):
    """The policy withheld a message of the call."""

    def __init__(self, notice: str = NOTICE) -> None:
        super().__init__(403, "withheld_by_policy", notice)


class PeerCall:
    """Decides the messages of one request to an MCP or A2A server, and those that come back."""

    def __init__(
        self,
        active: ActivePolicy,
        destinations: Destinations,
        exchange: Exchange,
        server: Caller,
        destination: Destination,
        url: RequestedUrl,
    ) -> None:
        self._active = active
        self.exchange = exchange
        self.request = request = exchange.request
        self.destination = destination
        self.url = url
        self.client = exchange.caller
        self.server = server
        self.protocol = Mcp(destinations.tool_schemas(destination)) if destination.kind == "mcp" else A2a()
        listed = _EXTENSIONS if destination.kind == "a2a" else ()
        self.extensions = {key: request.headers[key] for key in listed if key in request.headers}
        self.is_batch = False
        self._asked: dict[bytes | str, Json] = {}
        self._destinations = destinations
        self.cleanup = contextlib.ExitStack()
        """What is undone when it ends."""

    @property
    def services(self) -> Services:
        """A stream may outlast a policy, so each message meets the policy of its own moment."""
        return self._active.services

    def post_to(self, endpoint: bytes) -> Destination:
        """Under MCP's older transport, a stream says where to post for as long as it is open."""
        url = URL(self.url.absolute, encoded=True).join(URL(endpoint.decode(), encoded=True))
        if (
            self.destination.kind != "mcp"
            or str(url.origin()) != self.destination.origin
            or not _is_short(endpoint.decode())
        ):
            raise ValueError("the endpoint is not this server's")
        destination = Destination(
            "mcp", self.destination.origin, url.raw_path.rstrip("/"), url.raw_query_string
        )
        self.cleanup.close()  # A stream has one endpoint at a time.
        self.cleanup.enter_context(self._destinations.including(destination))
        return destination

    def open(self) -> list[Json]:
        """The request's messages. Raises if it is none of the protocol's."""
        body = self.exchange.body
        value = read(body) if body else None
        self.is_batch = isinstance(value, list)
        messages = objects(value) if body else []
        self._asked = {key: one for one in messages if "method" in one and (key := _id(one)) is not None}
        self.protocol.check(self.request.method, unquote(self.url.path), self._query, messages)
        return messages

    @property
    def _query(self) -> str:
        return "" if self.url.query == self.destination.query else self.url.query

    async def sent(self, messages: Sequence[Json]) -> list[Json]:
        """What the server may be sent. A batch is delivered or withheld whole."""
        tail = self.url.path.removeprefix(self.destination.path).strip("/")
        chosen = "" if f"/{tail}" in CARDS else tail
        chosen = unquote(f"{chosen}?{self._query}" if self._query else chosen, errors="strict")
        chosen = " ".join([chosen, *self.extensions.values()]).strip()
        address = Message(name(chosen), self.protocol.channel, self.client.agent, form="literal")
        return await self._decide(self.protocol.sent, messages, self.client, address if chosen else None)

    async def received(self, message: Json) -> Json | None:
        """What the client may be given in the message's place."""
        try:
            [delivered] = await self._decide(self.protocol.received, [message], self.server)
        except MessageWithheld as withheld:
            if self.destination.kind == "a2a" or ("method" in message and "id" in message):
                raise  # The task, or the server's question, cannot go on.
            if "method" in message or (key := _id(message)) is None:
                return None
            # On a stream that another request opened, only the result shows what was asked.
            method = "tools/call" if "content" in (message.get("result") or ()) else ""
            return self._answer(self._asked.pop(key, {"id": message["id"], "method": method}), withheld)
        if self.destination.kind == "mcp" and "method" not in message:
            self._asked.pop(_id(message) or "", None)
        return delivered

    async def _decide(
        self,
        take_apart: Callable[[Json, Parties], SplitBody],
        messages: Sequence[Json],
        author: Caller,
        address: Message | None = None,
    ) -> list[Json]:
        parties = Parties(self.client.agent, self.server.agent, self._is_clients, self._media)
        bodies = [take_apart(message, parties) for message in messages]
        pieces = [piece for body in bodies for piece in body.pieces]
        pieces += [BodyPart(address, "reply")] if address else []
        texts = await self._texts(pieces, author)
        if texts is None or (address and texts[-1] != address.text):  # Another URL would be another request.
            raise MessageWithheld
        each = iter(texts)
        return [body.put([next(each) for _ in body.pieces]) for body in bodies]

    async def _texts(self, pieces: Sequence[BodyPart], author: Caller) -> list[str] | None:
        """What is delivered for each piece, or None if any is withheld."""
        said = [piece.message for piece in pieces if piece.direction == "reply"]
        heard = [piece.message for piece in pieces if piece.direction == "inbound"]
        inspector = self._active.gateway.inspector
        with self.services.in_use():
            verdict = await inspector.decide(self.exchange, said, author) if said else None
            if verdict and verdict.may_resend and author is self.client:
                raise MessageWithheld(RESEND_NOTICE)
            replies = iter(verdict.decisions if verdict else ())
            inbound = iter(await inspector.decide_inbound(self.exchange, heard) if heard else ())
        decisions = (next(replies if piece.direction == "reply" else inbound) for piece in pieces)
        texts = [decision.delivered for decision in decisions if decision.delivered is not None]
        return texts if len(texts) == len(pieces) else None

    def _is_clients(self, text: str) -> bool:
        receipts, _ = self.services.pipeline.fingerprints.receive(text, self.client.agent, False)
        return any(receipt.own and receipt.text == text for receipt in receipts)

    def _media(self) -> None:
        services = self.services
        if services.pipeline.enforcing and services.pipeline.policy.unchecked == "withhold":
            raise unsupported("files, images and sound under this policy")
        services.metrics.uninspected("media").inc()

    def answers(self, refusal: ApiError) -> list[Json]:
        """A refusal, for each JSON-RPC request that is still waiting."""
        return [self._answer(request, refusal) for request in self._asked.values()]

    def _answer(self, request: Json, refusal: ApiError) -> Json:
        result = self.protocol.notice(request, str(refusal)) if isinstance(refusal, MessageWithheld) else None
        error = {"code": REFUSED, "message": str(refusal), "data": {"reason": refusal.code}}
        return {"jsonrpc": "2.0", "id": request["id"]} | ({"result": result} if result else {"error": error})


def _id(message: Json) -> bytes | str | None:
    """None unless it is safe to repeat in a refusal, which nothing inspects."""
    value = message.get("id")
    if isinstance(value, Raw):
        return bytes(value) if len(value) <= 20 else None
    return value if isinstance(value, str) and is_token(value) else None
