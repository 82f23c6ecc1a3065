"""Sending a checked call upstream."""

from stegwarden.proxy.inspection.inspector import ModelExchange
from stegwarden.upstream.headers import backoff_headers
from stegwarden.upstream.response import UpstreamResponse
from stegwarden.wire.codec import MALFORMED, encode
from stegwarden.wire.errors import ApiError, unreadable_request


async def send_call(asked: ModelExchange) -> UpstreamResponse:
    """A response with status 200, which the caller must release. Any other is raised as an error."""
    exchange = asked.exchange
    response = await exchange.send(asked.call.body(exchange.body))
    if response.status == 200:
        return response
    error = await _error(asked, response)
    if error.code != "invalid_signature":
        raise error
    # Thinking may be bound to the history before it, which a new policy edits differently.
    try:
        retries = asked.wire_format.without_stale_reasoning(asked.call, exchange.headers)
    except MALFORMED as fault:
        raise unreadable_request(fault) from None
    for fields, changed in retries:
        headers = exchange.headers.copy()
        headers.update(changed)
        response = await exchange.upstream.send("POST", exchange.target, headers, encode(fields))
        if response.status == 200:
            return response
        error = await _error(asked, response)
        if error.status != 400:
            break
    raise error


def reply_headers(asked: ModelExchange, response: UpstreamResponse) -> dict[str, str]:
    """The upstream's headers that the client is given. Under a `bound` limit nothing would pay for them."""
    return {} if asked.call.bounded else backoff_headers(response.headers)


async def _error(asked: ModelExchange, response: UpstreamResponse) -> ApiError:
    error = await asked.exchange.upstream_error(response)
    error.headers |= reply_headers(asked, response)
    return error
