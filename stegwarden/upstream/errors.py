"""Turning an upstream's failures into errors that quote neither a model nor a key."""

import re
from collections.abc import Mapping

import aiohttp

from stegwarden.upstream.headers import sent_keys
from stegwarden.wire.errors import ApiError

# Frameworks act on these, some by the code and some by the words.
_KNOWN_ERRORS = {
    "prompt_too_long": (r"prompt is too long", "prompt is too long"),
    "context_length_exceeded": (
        r"context.(length|window|size)|too many tokens",
        "maximum context length exceeded",
    ),
    "insufficient_quota": (r"insufficient_quota", "the quota is used up"),
    "rate_limit_exceeded": (r"rate.limit.(exceeded|reached|error)", "rate limit reached"),
    "invalid_api_key": (r"invalid_api_key", "the API key was not accepted"),
    "model_not_found": (r"model_not_found", "the model was not found"),
    "content_filter": (r"content_(filter|policy)", "the provider's content filter refused it"),
}
BROKEN = (aiohttp.ClientError, TimeoutError)


def broken(error: BaseException) -> ApiError:
    if isinstance(error, TimeoutError):
        return ApiError(504, "upstream_timeout", "The upstream did not answer in time.", retry=None)
    return ApiError(502, "upstream_unreachable", "The connection to the upstream failed.", retry=None)


def restate(status: int, text: str, headers: Mapping[str, str]) -> ApiError:
    """An upstream's error in fixed words, since its own may quote the model."""
    code = "upstream_error"
    reason = "`stegwarden log` shows its message"
    for known, (pattern, words) in _KNOWN_ERRORS.items():
        if re.search(pattern, text, re.IGNORECASE):
            code = known
            reason = words
            break
    status = status if 400 <= status < 600 else 502
    refusal = ApiError(status, code, f"The upstream answered {status}: {reason}.", retry=None)
    for name in ("Retry-After", "Retry-After-Ms", "X-Should-Retry"):
        if re.fullmatch(r"[0-9.]{1,10}|true|false", headers.get(name, "")):
            refusal.headers[name] = headers[name]
    return refusal


def redact(body: bytes, headers: Mapping[str, str]) -> bytes:
    for key in sent_keys(headers):
        body = body.replace(key.encode(errors="surrogateescape"), b"[key]") if len(key) > 3 else body
    return body
