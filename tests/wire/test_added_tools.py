"""Tools count wherever a request offers them: in `tools`, in an item of its history, or by a field."""

import json

import pytest

from stegwarden.wire import FORMATS
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import decode_fields
from stegwarden.wire.responses.format import ResponsesFormat
from tests.scripted_upstream import request_in


def addition(tool):
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}


PLACES = {
    "additional_tools": (
        "responses",
        lambda t: {"type": "additional_tools", "role": "developer", "tools": [t]},
    ),
    "namespace": (
        "responses",
        lambda t: {"type": "additional_tools", "tools": [{"type": "namespace", "name": "n", "tools": [t]}]},
    ),
    "tool_search_output": ("responses", lambda t: {"type": "tool_search_output", "tools": [t]}),
    "add": ("responses", lambda t: {"type": "configuration_update", "tools": {"add": [{"definition": t}]}}),
    "replace": (
        "responses",
        lambda t: {"type": "configuration_update", "tools": {"replace": [{"definition": t}]}},
    ),
    "tool_addition": ("messages", lambda t: {"role": "system", "content": [addition(t)]}),
    "summary": (
        "messages",
        lambda t: {"role": "assistant", "content": [{"type": "compaction", "tool_changes": [addition(t)]}]},
    ),
    "chat_block": ("chat", lambda t: {"role": "system", "content": [addition(t)]}),
    "chat_message": ("chat", lambda t: {"role": "system", "tools": [t]}),
}
WITHHOLDING = {"unchecked": "withhold", "rules": [{"action": "canonicalize"}]}


def offering(place, tool):
    wire, item = PLACES[place]
    path, body = request_in(wire)
    body[FORMATS[path].history_key].insert(0, item(tool))
    return path, body


@pytest.mark.parametrize("place", PLACES)
async def test_a_provider_tool_in_the_history_is_refused_by_name(serve, upstream, place):
    proxy = await serve(WITHHOLDING)
    path, body = offering(place, {"type": "web_search"})
    for _ in ("new history", "known history"):
        reply = await proxy.post(path, json.dumps(body).encode().replace(b"_tools", b"\\u005ftools"))
        assert (reply.status, upstream.requests) == (400, [])
        assert b"`web_search`" in reply.data


@pytest.mark.parametrize("place", PLACES)
async def test_a_client_tool_in_the_history_is_found_and_allowed(serve, place):
    path, body = offering(place, {"type": "custom", "name": "lookup"})
    call = ModelCall(decode_fields(json.dumps(body).encode()), "id", "a")
    assert [tool.name for tool in FORMATS[path].tools(call)] == ["lookup"]
    assert (await (await serve(WITHHOLDING)).post(path, body)).status == 200


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"multi_agent": {"enabled": True}}, 400),
        ({"multi_agent": {"enabled": False}}, 200),
        ({"tools": [{"type": "tool_search"}]}, 400),
        ({"tools": [{"type": "tool_search", "execution": "client"}]}, 200),
    ],
)
async def test_who_runs_it_decides(serve, fields, status):
    assert (await (await serve(WITHHOLDING)).ask("responses", **fields)).status == status


async def test_known_items_are_not_searched_again(serve, monkeypatch):
    proxy = await serve(WITHHOLDING)
    history = [{"role": "user", "content": f"Turn {number}."} for number in range(50)]
    await proxy.ask("responses", history)
    searched = []
    monkeypatch.setattr(ResponsesFormat, "tools_added_by", lambda _, item: searched.append(item))
    await proxy.ask("responses", [*history, last := {"role": "user", "content": "More."}])
    assert searched == [last]
