"""Which headers cross the proxy, and with which key the upstream is called."""

import functools
import re
from collections.abc import Mapping

from multidict import CIMultiDict

from stegwarden.wire import PROTOCOL_HEADERS, key_header

KEY_HEADERS = ("authorization", "api-key", "x-api-key")
HOP_BY_HOP = (
    *("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer"),
    *("transfer-encoding", "upgrade", "content-length", "content-encoding"),
)
_NOT_FORWARDED = {*HOP_BY_HOP, "host", "accept-encoding", "expect", "x-agent-id", "x-run-id"}
_NOT_FORWARDED_NOR_KEYS = {*_NOT_FORWARDED, *KEY_HEADERS}
_ROUTED = {"accept", "accept-encoding", "content-type", "user-agent", "idempotency-key", *PROTOCOL_HEADERS}
_FOR_BACKOFF = re.compile(
    r"(?:x-|apim-|x-ms-|x-amzn-)?request-?id|(?:x-|anthropic-)ratelimit-[a-z0-9_-]{1,48}"
    r"|x-codex-(?:turn-state|(?:primary|secondary)-[a-z-]{1,32})|x-reasoning-included|openai-model",
    re.IGNORECASE,
)
_is_for_backoff = functools.lru_cache(maxsize=256)(_FOR_BACKOFF.fullmatch)
_is_plain = re.compile(r"[A-Za-z0-9_.:/+=-]{1,1024}").fullmatch


def request_headers(
    sent: Mapping[str, str], path: str, key: str | None, keep_own_key: bool = False
) -> CIMultiDict[str]:
    """A client's headers as they go upstream. `key` is the provider's, where the proxy holds it."""
    dropped = _NOT_FORWARDED if keep_own_key else _NOT_FORWARDED_NOR_KEYS
    headers = CIMultiDict([pair for pair in sent.items() if pair[0].lower() not in dropped])
    headers["Accept-Encoding"] = "identity"
    headers.setdefault("Content-Type", "application/json")
    if key:
        headers.update(key_header(key, path, sent))
    return headers


def routed_headers(sent: Mapping[str, str], path: str, key: str | None) -> CIMultiDict[str]:
    """Those for a route's upstream. Any other was meant for the main one, and may hold its key."""
    headers = CIMultiDict([pair for pair in sent.items() if pair[0].lower() in _ROUTED])
    headers.update(key_header(key, path, sent) if key else {})
    return headers


def response_headers(received: Mapping[str, str]) -> CIMultiDict[str]:
    """Those of a reply that is forwarded untouched."""
    return CIMultiDict([pair for pair in received.items() if pair[0].lower() not in HOP_BY_HOP])


def backoff_headers(received: Mapping[str, str]) -> dict[str, str]:
    """Those that a client needs in order to pace itself, or to name the call to its provider."""
    return {name: value for name, value in received.items() if _is_for_backoff(name) and _is_plain(value)}


def sent_keys(headers: Mapping[str, str]) -> list[str]:
    return [value.split()[-1] for name in KEY_HEADERS if (value := headers.get(name, "").strip())]
