"""One request on its way through the proxy."""

from aiohttp import web
from msgspec import Struct, field
from multidict import CIMultiDict

from stegwarden.proxy.identity import Caller
from stegwarden.proxy.services import Services
from stegwarden.state.log import log_event
from stegwarden.upstream.client import Upstream, read_all
from stegwarden.upstream.errors import redact, restate
from stegwarden.upstream.response import UpstreamResponse
from stegwarden.wire.codec import new_id
from stegwarden.wire.errors import ApiError

ERROR_BYTES = 4000


class Exchange(Struct):
    """A request whose caller is known, where it is to be sent, and what has become of it so far."""

    request: web.BaseRequest
    services: Services
    caller: Caller
    upstream: Upstream
    path: str
    """Below the upstream's base URL."""
    headers: CIMultiDict[str]
    """As they go upstream."""
    prefix: str = ""
    """What stands before the path upstream: on Azure, the deployment."""
    id: str = field(default_factory=lambda: new_id(""))
    body: bytes = b""
    route: str = "other"
    """Its label in metrics."""
    actions: list[str] = []
    error: str | None = None
    """The code of an error that the response's status does not show."""

    @property
    def target(self) -> str:
        """The path with the request's query."""
        query = self.request.rel_url.raw_query_string
        return f"{self.prefix}{self.path}?{query}" if query else self.prefix + self.path

    async def send(self, body: bytes | bytearray) -> UpstreamResponse:
        """The caller must release the response."""
        return await self.upstream.send(self.request.method, self.target, self.headers, body)

    async def upstream_error(self, response: UpstreamResponse) -> ApiError:
        """Log an upstream's error, and put it in known words."""
        text = self.log_upstream_error(response.status, await read_all(response))
        return restate(response.status, text, response.headers, self.was_sent)

    def was_sent(self, word: str) -> bool:
        """Whether the request has this word: as a key, as a whole value, or as a beta feature's name."""
        betas = ",".join(self.headers.getall("anthropic-beta", ())).replace(" ", "").split(",")
        return word in betas or f'"{word}"'.encode() in self.body

    def fail(self, error: ApiError) -> None:
        """Record the error that ends this request."""
        self.error = error.code
        self.services.log_refusal(error, self.caller.agent, self.id)

    def log_upstream_error(self, status: int, body: bytes) -> str:
        """Keep for the operator what the agent is not shown."""
        text = redact(body, self.headers)[:ERROR_BYTES].decode(errors="replace")
        kept = "" if status == 401 else text  # These quote part of the key.
        pipeline = self.services.pipeline
        fields = {"agent": self.caller.agent, "status": status, "text": kept}
        log_event(pipeline.store, pipeline.clock(), self.id, "error", **fields)
        return text
