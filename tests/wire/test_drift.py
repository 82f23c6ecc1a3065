"""Holds the catalogs to the installed SDKs' types, and the proxy to the catalogs.

When an SDK gains an item, block, event or field, a test here fails and names it. Class it in the format's
`catalog.py`, and handle it in `reply.py`.
"""

import datetime
import json
import types
from typing import Annotated, Literal, Union, get_args, get_origin

import pydantic
import pytest
from anthropic import types as anthropic
from anthropic.types import beta as anthropic_beta
from anthropic.types import message_create_params
from anthropic.types.beta import message_create_params as beta_message_create_params
from openai import types as openai
from openai.types import beta, chat, responses

from stegwarden.wire import FORMATS
from stegwarden.wire.anthropic import catalog as messages_catalog
from stegwarden.wire.call import ModelCall
from stegwarden.wire.chat import catalog as chat_catalog
from stegwarden.wire.errors import ApiError
from stegwarden.wire.responses import catalog as responses_catalog
from tests.scripted_upstream import request_in
from tests.wire.test_stream_readers import block_events, read_message

ITEMS = responses.ResponseOutputItem, beta.BetaResponseOutputItem
BLOCKS = anthropic.ContentBlock, anthropic_beta.BetaContentBlock
SENT_AS_HEADERS = {"betas", "user_profile_id", "workspace_id"}


def members(*annotations):
    """The types that the annotations are unions or lists of."""
    for one in annotations:
        if get_origin(one) in (Union, types.UnionType):
            yield from members(*get_args(one))
        elif get_origin(one) in (Annotated, list):
            yield from members(get_args(one)[0])
        elif one is not type(None):
            yield one


def fields_of(model):
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def inside(field, *annotations):
    return [fields_of(model)[field] for model in members(*annotations) if field in fields_of(model)]


def values_of(field, *annotations):
    return {value for literal in members(*inside(field, *annotations)) for value in get_args(literal)}


def of_kind(kind, *annotations):
    return [model for model in members(*annotations) if kind in values_of("type", model)]


CHOICES = inside("choices", chat.ChatCompletion, chat.ChatCompletionChunk, openai.Completion)
MESSAGES = inside("message", *CHOICES) + inside("delta", *CHOICES)
CALLS = inside("tool_calls", *MESSAGES)
PARTS = inside("content", *of_kind("message", *ITEMS))
OBJECTS = [
    (chat_catalog.REPLY, [chat.ChatCompletion, chat.ChatCompletionChunk, openai.Completion]),
    (chat_catalog.CHOICE, CHOICES),
    (chat_catalog.MESSAGE, MESSAGES),
    (chat_catalog.TOOL_CALL, CALLS),
    (
        chat_catalog.FUNCTION,
        inside("function", *CALLS) + inside("custom", *CALLS) + inside("function_call", *MESSAGES),
    ),
    (responses_catalog.REPLY, [responses.Response, beta.BetaResponse, responses.CompactedResponse]),
    *((known, of_kind(kind, *ITEMS)) for kind, known in responses_catalog.ITEMS.items()),
    *((known, of_kind(kind, *PARTS)) for kind, known in responses_catalog.PARTS.items()),
    (responses_catalog.ANNOTATION, inside("annotations", *PARTS) + inside("annotations", *MESSAGES)),
    (messages_catalog.REPLY, [anthropic.Message, anthropic_beta.BetaMessage]),
    (
        messages_catalog.REPLY,
        inside("delta", anthropic.RawMessageDeltaEvent, anthropic_beta.BetaRawMessageDeltaEvent),
    ),
    (messages_catalog.STOP_DETAILS, inside("stop_details", anthropic.Message, anthropic_beta.BetaMessage)),
    (messages_catalog.CITATION, inside("citations", *BLOCKS)),
    *((known, of_kind(kind, *BLOCKS)) for kind, known in messages_catalog.BLOCKS.items()),
]


@pytest.mark.parametrize(("known", "annotations"), OBJECTS, ids=[known.name for known, _ in OBJECTS])
def test_every_field_of_a_reply_is_classed_once(known, annotations):
    found = {name for model in members(*annotations) for name in fields_of(model)}
    assert found
    assert found - known.known == set()
    assert len(known.inspected + known.opaque + known.constant + known.refused) == len(known.known)


@pytest.mark.parametrize(
    ("known", "parameters"),
    [
        (chat_catalog.REQUEST, chat.completion_create_params.CompletionCreateParamsStreaming),
        (chat_catalog.REQUEST, openai.completion_create_params.CompletionCreateParamsStreaming),
        (responses_catalog.REQUEST, responses.response_create_params.ResponseCreateParamsStreaming),
        (responses_catalog.REQUEST, beta.response_create_params.ResponseCreateParamsStreaming),
        (responses_catalog.REQUEST, beta.response_compact_params.ResponseCompactParams),
        (messages_catalog.REQUEST, message_create_params.MessageCreateParamsStreaming),
        (messages_catalog.REQUEST, beta_message_create_params.MessageCreateParamsStreaming),
    ],
)
def test_every_field_of_a_request_is_classed(known, parameters):
    assert parameters.__annotations__.keys() - SENT_AS_HEADERS - known.known == set()


KINDS = {
    "item": (
        values_of("type", *ITEMS),
        {*responses_catalog.ITEMS, *responses_catalog.PROVIDER_ITEMS, *responses_catalog.REFUSED_ITEMS},
    ),
    "part": (values_of("type", *PARTS), responses_catalog.PARTS),
    "responses event": (
        values_of("type", responses.ResponseStreamEvent, beta.BetaResponseStreamEvent),
        responses_catalog.EVENTS,
    ),
    "incomplete reason": (
        values_of("reason", *inside("incomplete_details", responses.Response, beta.BetaResponse)),
        responses_catalog.CUT_SHORT,
    ),
    "block": (values_of("type", *BLOCKS), {*messages_catalog.BLOCKS, *messages_catalog.PROVIDER_BLOCKS}),
    "messages event": (
        values_of("type", anthropic.RawMessageStreamEvent, anthropic_beta.BetaRawMessageStreamEvent),
        messages_catalog.EVENTS,
    ),
    "stop reason": (
        values_of("stop_reason", anthropic.Message, anthropic_beta.BetaMessage),
        messages_catalog.STOPS,
    ),
    "finish reason": (values_of("finish_reason", *CHOICES), chat_catalog.FINISHES),
}


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_is_classed(name):
    found, known = KINDS[name]
    assert found
    assert found - set(known) == set()


def example(annotation, text):
    """A value of the type, with `text` in each of its strings."""
    one = next(members(annotation))
    if any(get_origin(arg) is list for arg in (annotation, *get_args(annotation))):
        return [example(one, text)]
    if get_origin(one) is Literal:
        return get_args(one)[0]
    if isinstance(one, type) and issubclass(one, pydantic.BaseModel):
        return {name: example(inner, text) for name, inner in fields_of(one).items()}
    return {str: text, int: 1, float: 1.5, bool: True, datetime.datetime: "2026"}.get(one, {"key": text})


def rebuilt(path, key, source, **settings):
    """The item as it is delivered, when the pipeline replaces the word `secret`."""
    reply, [turn] = FORMATS[path].rebuild(
        {key: [source]}, ModelCall({}, "id", "a", enforcing=True, **settings)
    )
    turn.put(message.text.replace("secret", "plain") for message in turn.messages())
    return reply[key], turn


EXAMPLES = [
    *(
        ("/responses", "output", known, of_kind(kind, *ITEMS)[-1])
        for kind, known in responses_catalog.ITEMS.items()
    ),
    *(
        ("/messages", "content", known, of_kind(kind, *BLOCKS)[-1])
        for kind, known in messages_catalog.BLOCKS.items()
    ),
]


@pytest.mark.parametrize(("path", "key", "known", "model"), EXAMPLES, ids=[one[2].name for one in EXAMPLES])
def test_each_field_is_treated_as_it_is_classed(path, key, known, model):
    plain = example(model, "id_1")
    [delivered], _ = rebuilt(path, key, plain)
    assert plain.keys() - delivered.keys() - set(known.refused) == set(), "these fields vanish"
    for field in plain.keys() - {"type", *known.opaque}:
        source = {name: value for name, value in plain.items() if name != "signature"}
        source[field] = example(fields_of(model)[field], "a secret")
        [delivered], turn = rebuilt(path, key, source)
        for holder, name in turn.call_ids:
            holder[name] = "call_ours"
        assert "secret" not in json.dumps(delivered), field
        assert (
            field not in known.inspected
            or "secret" not in json.dumps(source)
            or "a plain" in json.dumps(delivered)
        ), field


@pytest.mark.parametrize(
    "model", [*members(anthropic.RawContentBlockDelta, anthropic_beta.BetaRawContentBlockDelta)]
)
def test_every_delta_adds_to_its_block(model):
    events = block_events(0, {"type": "text"}, example(model, "words"))
    [block] = read_message(*events)["content"]
    assert block["type"] == "text" and "words" in str(block)


OPAQUE = [
    *(
        ("/responses", "output", of_kind(kind, *ITEMS)[-1])
        for kind in sorted(responses_catalog.PROVIDER_ITEMS)
    ),
    *(
        ("/messages", "content", of_kind(kind, *BLOCKS)[-1])
        for kind in sorted(messages_catalog.PROVIDER_BLOCKS)
    ),
]


@pytest.mark.parametrize(("path", "key", "model"), OPAQUE, ids=[one[2].__name__ for one in OPAQUE])
def test_an_opaque_item_passes_counted_unless_unchecked_text_is_withheld(path, key, model):
    source = example(model, "a secret")
    delivered, turn = rebuilt(path, key, source)
    assert (delivered, turn.uninspected[0]) == ([source], "provider_tool")
    assert rebuilt(path, key, source, checked_only=True)[0] == []


@pytest.mark.parametrize("kind", sorted(responses_catalog.REFUSED_ITEMS))
def test_a_refused_item_is_refused(kind):
    with pytest.raises(ApiError, match=kind):
        rebuilt("/responses", "output", example(of_kind(kind, *ITEMS)[-1], "text"))


REFUSED_FIELDS = [
    *(("chat", field) for field in chat_catalog.REQUEST.refused),
    *(("responses", field) for field in responses_catalog.REQUEST.refused),
    *(("messages", field) for field in messages_catalog.REQUEST.refused),
]


@pytest.mark.parametrize(("wire", "field"), REFUSED_FIELDS)
async def test_a_refused_field_is_refused_by_name(serve, upstream, wire, field):
    reply = await (await serve()).post(*request_in(wire, **{field: {"type": "enabled"}}))
    assert (reply.status, upstream.requests) == (400, [])
    assert f"`{field}`".encode() in reply.data
