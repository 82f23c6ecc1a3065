"""Reading an upstream's reply when enforcing, where what cannot be read is refused."""

import contextlib
from collections.abc import Iterator

from stegwarden.proxy.exchange import Exchange
from stegwarden.upstream.errors import restate
from stegwarden.wire.codec import MALFORMED, encode
from stegwarden.wire.errors import ApiError, TooLarge, UpstreamFailed


@contextlib.contextmanager
def reading_reply(exchange: Exchange) -> Iterator[None]:
    """Turns what a wire format raises about a reply into an error for the agent, and logs the cause."""
    try:
        yield
    except UpstreamFailed as failure:
        text = exchange.log_upstream_error(200, encode(failure.args[0]))
        raise restate(None, text, {}, exchange.was_sent) from None
    except TooLarge as error:
        raise ApiError(
            502, "reply_too_large", f"The upstream's reply is too large: {error}. Ask for less."
        ) from None
    except MALFORMED as error:
        exchange.log_upstream_error(200, f"unreadable reply: {error}".encode())
        message = "The upstream's reply was cut short or malformed, so nothing is delivered. Try again."
        refusal = ApiError(502, "upstream_unreadable", message, retry=None)
        refusal.is_logged = True
        raise refusal from None
