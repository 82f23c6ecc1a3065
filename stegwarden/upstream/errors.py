"""Turning an upstream's failures into errors that quote neither a model nor a key."""

import contextlib
import re
from collections.abc import Mapping

import aiohttp
from msgspec import Struct

from stegwarden.upstream.explanations import WasSent, has_known_words, is_name, opening_of
from stegwarden.upstream.headers import sent_keys
from stegwarden.wire.codec import MALFORMED, Json, decode
from stegwarden.wire.errors import ApiError


class _Cause(Struct, frozen=True):
    status: int
    """The one that providers send with it."""
    pattern: str
    words: str


# Clients act on these, some by the code and some by the words.
_CAUSES = {
    "prompt_too_long": _Cause(400, r"prompt is too long", "prompt is too long"),
    "context_length_exceeded": _Cause(
        400, r"context.(length|window|size)|too many tokens", "maximum context length exceeded"
    ),
    "insufficient_quota": _Cause(429, r"insufficient_quota|usage_limit_reached", "the quota is used up"),
    "rate_limit_exceeded": _Cause(429, r"rate.limit.(exceeded|reached|error)", "rate limit reached"),
    "overloaded_error": _Cause(529, r"overloaded_error", "Overloaded"),
    "server_is_overloaded": _Cause(503, r"server_is_overloaded", "the provider is overloaded"),
    "invalid_api_key": _Cause(401, r"invalid_api_key|authentication_error", "the API key was not accepted"),
    "model_not_found": _Cause(404, r"model_not_found", "the model was not found"),
    "content_filter": _Cause(400, r"content_(filter|policy)", "the provider's content filter refused it"),
    "invalid_signature": _Cause(
        400, r"invalid `?signature`? in `?thinking", "Invalid `signature` in `thinking` block"
    ),
    "invalid_encrypted_content": _Cause(
        400, r"invalid_encrypted_content", "encrypted content could not be verified"
    ),
}
_PARAMETER_CODES = (
    *("unsupported_parameter", "unknown_parameter", "missing_required_parameter"),
    *(
        "unsupported_value",
        "invalid_value",
        "invalid_type",
        "invalid_function_parameters",
        "invalid_json_schema",
    ),
)
_SEE_LOG = "`stegwarden log` shows its message"
BROKEN = (aiohttp.ClientError, TimeoutError)


def broken(error: BaseException) -> ApiError:
    if isinstance(error, TimeoutError):
        return ApiError(
            504, "upstream_timeout", "The upstream did not answer in time. Try again.", retry=None
        )
    return ApiError(
        502,
        "upstream_unreachable",
        "The connection to the upstream failed. Try again, or check the upstream's URL.",
        retry=None,
    )


def restate(status: int | None, text: str, headers: Mapping[str, str], was_sent: WasSent) -> ApiError:
    """An upstream's error in known words, since its own may quote the model.

    An error inside a reply that began well has no status, and is given the usual one for its cause.
    """
    code = next((code for code, one in _CAUSES.items() if re.search(one.pattern, text, re.IGNORECASE)), "")
    status = status or (_CAUSES[code].status if code else 502)
    status = status if 400 <= status < 600 else 502
    sent = _error_object(text) if status < 500 else {}  # A server that fails may say anything.
    reason = _CAUSES[code].words if code else _SEE_LOG
    message = opening_of(str(sent.get("message")), was_sent)
    if not message:
        message = f"The upstream answered {status}: {reason}."
    elif reason not in message and (code or message != sent["message"].removesuffix(".")):
        message += f": {reason}."
    code = code or next((known for known in _PARAMETER_CODES if known == sent.get("code")), "upstream_error")
    refusal = ApiError(status, code, message, retry=None)
    refusal.is_logged = True
    if type(name := sent.get("param")) is str and is_name(name) and has_known_words(name, was_sent):
        refusal.param = name
    for name in ("Retry-After", "Retry-After-Ms", "X-Should-Retry"):
        if re.fullmatch(r"[0-9.]{1,10}|true|false", headers.get(name, "")):
            refusal.headers[name] = headers[name]
    return refusal


def constant_error(error: ApiError) -> ApiError:
    """The error under a `bound` limit, which charges 8 bits for its kind.

    There are 200 statuses, and a few causes that each go with one status, so there are under 256 kinds.
    """
    cause = _CAUSES.get(error.code)
    if cause and cause.status == error.status:
        constant = ApiError(error.status, error.code, f"The call failed: {cause.words}.", retry=None)
    else:
        constant = ApiError(
            error.status, "upstream_error", "The call failed. `stegwarden log` says why.", retry=None
        )
    constant.is_logged = True
    return constant


def _error_object(text: str) -> Json:
    with contextlib.suppress(*MALFORMED):
        body = decode(text)
        error = body.get("error") or body
        return error if type(error) is dict else {"message": error}
    return {}


def redact(body: bytes, headers: Mapping[str, str]) -> bytes:
    for key in sent_keys(headers):
        body = body.replace(key.encode(errors="surrogateescape"), b"[key]") if len(key) > 3 else body
    return body
