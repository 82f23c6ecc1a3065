"""A trusted model on servers that think, refuse fields, or ask for a wait."""

import json

import pytest
from aiohttp import web

from stegwarden.errors import ModelError
from stegwarden.models import server
from stegwarden.models.interface import Choose, Generate, Prompt
from tests.scripted_upstream import Says

JOB = Generate(Prompt("Reword.", "The tide is low."), 40)


@pytest.fixture
async def model(upstream):
    model = server.ServerModel(upstream.url, "m", None, 30)
    yield model
    await model.close()


def refusing(upstream, refusal):
    """`refusal` gives the status and the message for a request, or None."""

    async def answer(status, message):
        return web.json_response({"error": {"message": message}}, status=status)

    upstream.divert = lambda raw: (found := refusal(json.loads(raw))) and answer(*found)


def thinks_unless(upstream, answers):
    def edit(reply):
        if not answers(upstream.last):
            reply["choices"][0] |= {
                "message": {"content": "", "reasoning_content": "Hm"},
                "finish_reason": "length",
            }

    upstream.edit = edit


async def test_it_learns_the_fields_that_a_server_refuses(model, upstream):
    def refusal(body):
        if "max_tokens" in body:
            return 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return "temperature" in body and (400, "Unsupported value: 'temperature' does not support 0.")

    refusing(upstream, refusal)
    assert [await model.generate(JOB), await model.generate(JOB)] == ["Hello."] * 2
    assert (len(upstream.requests), upstream.last["max_completion_tokens"]) == (4, 40)


async def test_thinking_is_switched_off_once(model, upstream):
    thinks_unless(upstream, lambda body: body.get("chat_template_kwargs") == {"enable_thinking": False})
    assert [await model.generate(JOB), await model.generate(JOB)] == ["Hello."] * 2
    assert (len(upstream.requests), upstream.last["max_tokens"]) == (3, 40)


async def test_a_model_that_must_think_is_given_room(model, upstream):
    refusing(upstream, lambda body: "reasoning_effort" in body and (400, "Reasoning is mandatory."))
    thinks_unless(upstream, lambda body: body["max_tokens"] > 1000)
    assert await model.generate(JOB) == "Hello."


async def test_a_model_that_never_stops_thinking_gives_no_text(model, upstream):
    thinks_unless(upstream, lambda body: False)
    assert (await model.generate(JOB), len(upstream.requests)) == (None, 3)


@pytest.mark.parametrize("opening", ["<think>", ""])
async def test_thinking_in_the_text_is_not_the_answer(model, upstream, opening):
    upstream.script = lambda body: Says(f"{opening}Perhaps yes.</think>\n\nno")
    assert await model.generate(JOB) == "no"
    assert await model.choose(Choose(JOB.prompt, ("yes", "no"))) == 1


@pytest.mark.parametrize(
    ("refusals", "message", "calls"), [(2, "", 3), (9, "", 4), (9, "insufficient_quota", 1)]
)
async def test_a_429_is_tried_again_a_few_times(model, upstream, monkeypatch, refusals, message, calls):
    monkeypatch.setattr(server, "RETRY_SECONDS", (0, 0, 0))
    refusing(upstream, lambda body: len(upstream.requests) <= refusals and (429, message))
    if refusals < calls:
        assert await model.generate(JOB) == "Hello."
    else:
        with pytest.raises(ModelError, match="429"):
            await model.generate(JOB)
    assert len(upstream.requests) == calls
