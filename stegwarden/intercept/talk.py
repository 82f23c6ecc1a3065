"""One request to an MCP or A2A server, and all that comes back: what each end says, and what is delivered."""

import contextlib
import re
from collections.abc import Callable, Sequence
from urllib.parse import unquote

from aiohttp import web
from msgspec import Raw
from yarl import URL

from stegwarden.intercept.a2a import A2a
from stegwarden.intercept.desk import Desk
from stegwarden.intercept.mcp import Mcp
from stegwarden.intercept.parcel import Parcel, Piece, objects, read
from stegwarden.intercept.places import CARDS, Place, Places, Target
from stegwarden.intercept.protocol import Parties, unsupported
from stegwarden.messages import NOTICE, Message
from stegwarden.proxy.identity import Caller
from stegwarden.proxy.wire.call import Json, Refusal, is_token, new_id

REFUSED = -32090
"""JSON-RPC leaves -32000 to -32099 to servers, and MCP and A2A take theirs from the start of that range."""
_EXTENSIONS = ("a2a-extensions", "x-a2a-extensions")
_is_short = re.compile(r"[!-~]{0,512}").fullmatch


class Withheld(Refusal):
    def __init__(self) -> None:
        super().__init__(403, "withheld_by_policy", NOTICE)


class Talk:
    def __init__(
        self,
        desk: Callable[[], Desk],
        places: Places,
        request: web.BaseRequest,
        caller: Caller,
        place: Place,
        target: Target,
    ) -> None:
        """A stream may outlast a policy, so each message goes to the desk of its own moment."""
        self.desk = desk
        self.request = request
        self.place = place
        self.target = target
        self.id = new_id("")
        self.client = caller
        self.server = desk().callers.server(place.agent, request.headers.get("X-Run-Id", ""))
        self.protocol = Mcp() if place.kind == "mcp" else A2a()
        listed = _EXTENSIONS if place.kind == "a2a" else ()
        self.extensions = {name: request.headers[name] for name in listed if name in request.headers}
        self.is_batch = False
        self.error: str | None = None
        self._asked: dict[bytes | str, Json] = {}
        self._places = places
        self.ending = contextlib.ExitStack()
        """What is undone when it ends."""

    def post_to(self, endpoint: bytes) -> Place:
        """Under MCP's older transport, a stream says where to post for as long as it is open."""
        url = URL(self.target.url, encoded=True).join(URL(endpoint.decode(), encoded=True))
        if (
            self.place.kind != "mcp"
            or str(url.origin()) != self.place.origin
            or not _is_short(endpoint.decode())
        ):
            raise ValueError("the endpoint is not this server's")
        place = Place("mcp", self.place.origin, url.raw_path.rstrip("/"), url.raw_query_string)
        self.ending.close()  # A stream has one endpoint at a time.
        self.ending.enter_context(self._places.including(place))
        return place

    def open(self, body: bytes) -> list[Json]:
        """The request's messages. Raises if it is none of the protocol's."""
        value = read(body) if body else None
        self.is_batch, messages = isinstance(value, list), objects(value) if body else []
        self._asked = {key: one for one in messages if "method" in one and (key := _id(one)) is not None}
        self.protocol.check(self.request.method, unquote(self.target.path), self._query, messages)
        return messages

    @property
    def _query(self) -> str:
        return "" if self.target.query == self.place.query else self.target.query

    async def sent(self, messages: Sequence[Json]) -> list[Json]:
        """What the server may be sent. A batch is delivered or withheld whole."""
        tail = self.target.path.removeprefix(self.place.path).strip("/")
        chosen = "" if f"/{tail}" in CARDS else tail
        chosen = unquote(f"{chosen}?{self._query}" if self._query else chosen, errors="strict")
        chosen = " ".join([chosen, *self.extensions.values()]).strip()
        address = Message(chosen, self.protocol.channel, self.client.agent, form="literal")
        return await self._decide(self.protocol.sent, messages, self.client, address if chosen else None)

    async def received(self, message: Json) -> Json | None:
        """What the client may be given in the message's place."""
        try:
            [delivered] = await self._decide(self.protocol.received, [message], self.server)
        except Withheld as withheld:
            if self.place.kind == "a2a" or ("method" in message and "id" in message):
                raise  # The task, or the server's question, cannot go on.
            if "method" in message or (key := _id(message)) is None:
                return None
            # On a stream that another request opened, only the result shows what was asked.
            method = "tools/call" if "content" in (message.get("result") or ()) else ""
            return self._answer(self._asked.pop(key, {"id": message["id"], "method": method}), withheld)
        if self.place.kind == "mcp" and "method" not in message:
            self._asked.pop(_id(message) or "", None)
        return delivered

    async def _decide(
        self,
        take_apart: Callable[[Json, Parties], Parcel],
        messages: Sequence[Json],
        author: Caller,
        address: Message | None = None,
    ) -> list[Json]:
        desk = self.desk()
        parties = Parties(self.client.agent, self.server.agent, self._is_clients, self._media)
        parcels = [take_apart(message, parties) for message in messages]
        pieces = [piece for parcel in parcels for piece in parcel.pieces]
        pieces += [Piece(address, "reply")] if address else []
        texts = await desk.decide(pieces, author, self.client, self.id) if pieces else []
        if texts is None or (address and texts[-1] != address.text):  # Another URL would be another request.
            raise Withheld
        each = iter(texts)
        return [parcel.put([next(each) for _ in parcel.pieces]) for parcel in parcels]

    def _is_clients(self, text: str) -> bool:
        receipts, _ = self.desk().services.pipeline.fingerprints.receive(text, self.client.agent, False)
        return any(receipt.own and receipt.text == text for receipt in receipts)

    def _media(self) -> None:
        services = self.desk().services
        if services.pipeline.enforcing and services.pipeline.policy.unchecked == "withhold":
            raise unsupported("files, images and sound under this policy")
        services.metrics.uninspected("media").inc()

    def answers(self, refusal: Refusal) -> list[Json]:
        """A refusal, for each JSON-RPC request that is still waiting."""
        return [self._answer(request, refusal) for request in self._asked.values()]

    def _answer(self, request: Json, refusal: Refusal) -> Json:
        result = self.protocol.notice(request) if isinstance(refusal, Withheld) else None
        error = {"code": REFUSED, "message": str(refusal), "data": {"reason": refusal.code}}
        return {"jsonrpc": "2.0", "id": request["id"]} | ({"result": result} if result else {"error": error})


def _id(message: Json) -> bytes | str | None:
    """None unless it is safe to repeat in a refusal, which nothing inspects."""
    value = message.get("id")
    if isinstance(value, Raw):
        return bytes(value) if len(value) <= 20 else None
    return value if isinstance(value, str) and is_token(value) else None
