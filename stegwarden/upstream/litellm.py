"""Calling a provider through litellm, which translates the request and the reply.

litellm takes addresses, keys and callbacks as arguments, beside the request's own fields. So it is given only
the fields that the wire format lists, and a request that would have it fetch or run anything is refused.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp

from stegwarden.models.provider import import_litellm
from stegwarden.policies.routes import Route
from stegwarden.upstream.response import UpstreamResponse, local_response
from stegwarden.wire import FORMATS, sse
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import MALFORMED, Json, decode, encode
from stegwarden.wire.errors import ApiError, safe_name
from stegwarden.wire.media import has_media_link

_EMBEDDING = "aembedding", ("input", "dimensions", "encoding_format", "user")
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")


async def send(
    route: Route, name: str, key: str | None, path: str, fields: Json, timeout: float
) -> UpstreamResponse:
    call = ModelCall(fields, "", "")
    _check(path, call)
    wire_format = FORMATS.get(path)
    function, allowed = (
        (wire_format.litellm_function, wire_format.litellm_fields) if wire_format else _EMBEDDING
    )
    arguments = {field: call.get(field) for field in allowed if field in fields}
    arguments |= {"timeout": timeout, "max_retries": 0, "no-log": True} | route.params
    arguments |= {"model": f"{route.provider}/{name}", "api_base": route.url, "api_key": key}
    # The import takes seconds, in which the event loop must go on serving.
    litellm = await asyncio.to_thread(import_litellm)
    try:
        reply = await getattr(litellm, function)(**arguments)
        if not hasattr(reply, "__aiter__"):
            return local_response(200, "application/json", encode(_plain(reply)))
        events = aiter(reply)
        first = await anext(events)  # Some providers are not called until now, and may refuse.
    except Exception as error:
        return _failure(path, error, key)
    return local_response(200, sse.CONTENT_TYPE, _frames(path, first, events))


def _check(path: str, call: ModelCall) -> None:
    """litellm downloads media for some providers, which would let an agent aim it at any host."""
    wire_format = FORMATS.get(path)
    try:
        if not wire_format and path != "/embeddings":
            what = "this route. Give the model a route with a `url`"
        elif wire_format and (fields := wire_format.uninspectable_fields(call)):
            what = f"`{next(iter(fields))}`. Leave it out"
        elif wire_format and (kinds := wire_format.provider_tools(call)):
            what = f"tools that the provider runs. Leave out `{safe_name(kinds[0])}`"
        elif has_media_link(
            list(map(decode, wire_format.history(call))) if wire_format else call.get("input")
        ):
            what = "media given by URL. Send the data itself"
        else:
            return
    except MALFORMED:
        raise ApiError(
            400, "invalid_request", "stegwarden cannot read this request. Check its fields' types."
        ) from None
    raise ApiError(400, "unsupported_by_policy", f"For this model, stegwarden does not carry {what}.")


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, warnings=False)
    return {key: member for key, member in value.items() if not key.startswith("_")}


async def _frames(path: str, first: Any, events: AsyncIterator[Any]) -> AsyncIterator[bytes]:
    def frame(event: Any) -> bytes:
        if isinstance(event, bytes | str):  # Some of litellm's events come framed.
            return event if isinstance(event, bytes) else event.encode()
        return FORMATS[path].frame(_plain(event))

    try:
        event = first
        while event is not None:
            if data := frame(event):
                yield data
            event = await anext(events, None)
    except Exception:  # Its text may quote the prompt or the key.
        raise aiohttp.ClientPayloadError("litellm's stream failed") from None
    finally:
        if close := getattr(events, "aclose", None):
            await close()
    yield FORMATS[path].frame(None)


def _failure(path: str, error: Exception, key: str | None) -> UpstreamResponse:
    """The error as the provider would have sent it. litellm finds keys by itself, and may quote any."""
    status = getattr(error, "status_code", None)
    status = status if isinstance(status, int) and 400 <= status < 600 else 502
    text = str(error)
    for secret in (key, *(value for name, value in os.environ.items() if _SECRET_NAME.search(name))):
        text = text.replace(secret, "[key]") if secret and len(secret) > 7 else text
    refusal = ApiError(status, "upstream_error", text)
    body = FORMATS[path].error_body(refusal) if path in FORMATS else refusal.body()
    sent: Mapping[str, str] = getattr(error, "litellm_response_headers", None) or {}
    headers = {name: sent[name] for name in ("retry-after", "retry-after-ms") if name in sent}
    return local_response(status, "application/json", encode(body), headers)
