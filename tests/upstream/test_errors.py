"""An upstream's error keeps what a client recovers by, and nothing that a model could have written."""

import json

import pytest

from stegwarden.upstream import errors
from stegwarden.wire.errors import ApiError
from tests.scripted_upstream import request_in

SECRET = "meet at pier 9"


@pytest.fixture
async def restated(serve, upstream):
    proxy = await serve()

    async def restated(message, status=400, **more):
        upstream.raw = (
            status,
            "application/json",
            json.dumps({"error": {"message": message, **more}}).encode(),
        )
        reply = await proxy.post(*request_in("chat", top_k=3), headers={"anthropic-beta": "one-1, two-2"})
        assert reply.status == status
        return json.loads(reply.data)["error"]

    return restated


@pytest.mark.parametrize(
    "message",
    [
        "prompt is too long: 200123 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 188059 + 20000 > 200000",
        "This model's maximum context length is 8192 tokens. However, your messages resulted in 9001 tokens",
        "request (5000 tokens) exceeds the available context size (4096 tokens)",
        "max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens",
        "Unsupported parameter: 'max_tokens' is not supported with this model. "
        "Use 'max_completion_tokens' instead",
        "Unknown parameter: 'top_k'",
        "Invalid value for 'messages[0].role'",
        "context_management: Extra inputs are not permitted",
        "Unexpected value(s) `two-2` for the `anthropic-beta` header",
        "messages.0.content.1: Invalid `signature` in `thinking` block",
    ],
)
async def test_a_known_opening_is_kept_and_the_rest_is_not(restated, message):
    assert (await restated(message))["message"].startswith(message)
    assert (await restated(f"litellm.BadRequestError: OpenAIException - {message}"))["message"].startswith(
        message
    )
    shown = (await restated(f"{message}. The model said: {SECRET}"))["message"]
    assert shown.startswith(message) and "pier" not in shown


async def test_the_parameter_at_fault_is_named_if_the_request_has_it(restated):
    error = await restated(SECRET, param="top_k", code="unsupported_value")
    assert (error["param"], error["code"]) == ("top_k", "unsupported_value")
    assert "pier" not in str(await restated("pier_9: Field required", param="pier_9", code="pier_9"))
    assert (await restated(f"messages.0.role: {SECRET}"))["message"].startswith(
        "messages.0.role: `stegwarden log`"
    )


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Failed to parse the model's output: prompt is too long: 4242 tokens > 1 maximum"),
        (500, "prompt is too long: 4242 tokens > 1 maximum"),
        (400, "Unknown parameter: 'x4242'"),
    ],
)
async def test_a_model_cannot_speak_through_a_known_sentence(restated, status, message):
    assert "4242" not in str(await restated(message, status))


async def test_a_rate_limit_keeps_its_wait(restated):
    error = await restated("Rate limit reached for m in organization org-1. Please try again in 1.5s.", 429)
    assert error["code"] == "rate_limit_exceeded" and "try again in 1.5s" in error["message"]


async def test_an_overload_inside_a_stream_is_still_an_overload(serve, upstream):
    upstream.raw = 200, "text/event-stream", b'data: {"type":"error","error":{"type":"overloaded_error"}}\n\n'
    reply = await (await serve()).post(*request_in("messages", stream=True))
    assert b'"type":"overloaded_error"' in reply.data


def test_eight_bits_name_any_error_under_a_bound():
    codes = [*errors._CAUSES, "unsupported_reply", "unknown_parameter"]
    sent = (
        errors.constant_error(ApiError(status, code, SECRET)) for status in range(400, 600) for code in codes
    )
    kinds = {(error.status, json.dumps(error.body()), str(error.headers), error.retry) for error in sent}
    assert 200 < len(kinds) <= 256
    assert "pier" not in str(kinds)
