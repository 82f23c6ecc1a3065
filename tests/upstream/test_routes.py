"""Routes by model. litellm is the real one, and every provider is the scripted server."""

import asyncio
import json
import subprocess
import sys

import pytest

from stegwarden.errors import PolicyError, StegwardenError
from stegwarden.policies.load import load_policy
from stegwarden.proxy.reloading.active import identities_for
from stegwarden.wire import sse
from stegwarden.wire.chat.format import ChatFormat
from tests.scripted_upstream import Says, events_in, text_of

KEY = "sk-route-key-5521"
NOTE = "The north pier is closed until noon, so take the ferry from the south one."
GO = [{"role": "user", "content": "Go."}]
BODIES = {
    "/chat/completions": {"messages": GO},
    "/responses": {"input": "Go."},
    "/messages": {"messages": GO, "max_tokens": 20},
    "/completions": {"prompt": "Go."},
}


@pytest.fixture
def routes(upstream, monkeypatch):
    monkeypatch.setenv("ROUTE_KEY", KEY)
    root = upstream.url.removesuffix("/v1")
    return [
        {"model": "near/*", "name": "*", "url": f"{root}/near/v1", "key_env": "ROUTE_KEY"},
        {"model": "open", "url": f"{root}/open/v1"},
        {"model": "claude-*", "provider": "anthropic", "url": f"{root}/claude", "key_env": "ROUTE_KEY"},
        {"model": "v", "name": "m", "provider": "hosted_vllm", "url": f"{root}/v/v1", "key_env": "ROUTE_KEY"},
    ]


@pytest.mark.parametrize("mode", ["enforce", "monitor"])
async def test_a_model_picks_its_url_name_and_key(serve, upstream, routes, mode):
    proxy = await serve({"routes": routes, "mode": mode})
    own = {"Authorization": "Bearer own-key", "OpenAI-Organization": "org"}
    for model in ("near/big", "open", "other"):
        await proxy.post(
            "/chat/completions?key=k&api-version=1", {"model": model, "messages": GO}, headers=own
        )
    assert [
        (seen.path, json.loads(seen.body)["model"], *map(seen.headers.get, own)) for seen in upstream.requests
    ] == [
        ("/near/v1/chat/completions?api-version=1", "big", f"Bearer {KEY}", None),
        ("/open/v1/chat/completions?api-version=1", "open", None, None),
        ("/v1/chat/completions?key=k&api-version=1", "other", *own.values()),
    ]


async def test_routes_follow_a_reload_and_need_no_main_upstream(serve, upstream, routes, policy_file):
    proxy = await serve()
    proxy.running.services.upstream.url = ""
    assert (await proxy.ask(model="open")).status == 404
    await proxy.running.active.replace(load_policy(policy_file({"routes": routes})))
    assert [(await proxy.ask(model=model)).status for model in ("open", "other")] == [200, 404]


@pytest.mark.parametrize("model", ["near/m", "open"])
async def test_audits_and_second_calls_take_the_same_route(serve, upstream, routes, scripted_models, model):
    upstream.script = lambda body: Says(NOTE if body["model"] == "scout" else "wait", "Clearly so.")
    scripted_models["models"]["sentinel"] = {"url": upstream.url, "model": "sentinel"}
    rule = {"match": {"agent": "pilot", "channel": "reasoning"}, "action": "rederive"}
    audit = {"sample": 1, "options": ["sail", "wait"]}
    proxy = await serve(scripted_models | {"routes": routes, "rules": [rule], "audit": audit})
    await proxy.ask(agent="scout", model="scout")
    await proxy.ask("chat", f"Note: {NOTE}", agent="pilot", model=model)
    assert await proxy.metric("gap_audits_total", sender="scout") == 1
    paths = [s.path for s in upstream.requests if json.loads(s.body)["model"] not in ("scout", "sentinel")]
    assert len(paths) >= 4 and set(paths) == {f"/{model[:4]}/v1/chat/completions"}


@pytest.mark.parametrize("mode", ["enforce", "monitor"])
@pytest.mark.parametrize(
    ("model", "path"),
    [*(("claude-x", path) for path in BODIES), ("v", "/chat/completions"), ("v", "/completions")],
)
async def test_litellm_translates_each_wire_format(serve, upstream, routes, stream, mode, model, path):
    upstream.say("Tide\u200b table.")
    proxy = await serve({"routes": routes, "mode": mode})
    reply = await proxy.post(path, BODIES[path] | {"model": model, "stream": stream})
    assert reply.status == 200, reply.data
    seen = upstream.requests[-1]
    assert seen.path == ("/claude/v1/messages" if model == "claude-x" else f"/v/v1{path}")
    assert KEY in seen.headers.get("x-api-key", seen.headers.get("Authorization"))
    await proxy.settle()
    (record,) = proxy.records(direction="reply")
    assert (record["original"], record["flagged"]) == ("Tide\u200b table.", True)
    delivered = str(events_in(reply.data) if stream else json.loads(reply.data))
    assert ("\\u200b" in delivered) == (mode == "monitor") and "Tide" in delivered


async def test_a_tool_loop_with_signed_thinking_survives_translation(serve, upstream, routes, stream):
    proxy = await serve({"routes": routes})
    upstream.say(reasoning="Look first.", blob="c2lnbmVk", calls=[("look", '{"at":"sea"}')])
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    data = (await proxy.ask(model="claude-x", tools=tools, stream=stream)).data
    message = (ChatFormat().read_reply(data, sse.CONTENT_TYPE) if stream else json.loads(data))["choices"][0][
        "message"
    ]
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "fog"}
    await proxy.ask("chat", [*GO, message, result], model="claude-x", tools=tools)
    thinking, call = upstream.last["messages"][1]["content"]
    assert (thinking["thinking"], thinking["signature"]) == ("Look first.", "c2lnbmVk")
    assert (call["id"], call["input"]) == ("up_0", {"at": "sea"})


@pytest.mark.parametrize("path", BODIES)
async def test_no_field_of_a_request_picks_the_upstream_or_its_key(serve, upstream, routes, path):
    elsewhere = upstream.url.replace("/v1", "/elsewhere")
    fields = {
        "api_base": elsewhere,
        "base_url": elsewhere,
        "api_key": "mine",
        "custom_llm_provider": "openai",
    }
    more = {
        "extra_headers": {"x-api-key": "mine"},
        "extra_body": fields,
        "metadata": fields,
        "mock_response": "x",
    }
    body = BODIES[path] | fields | more | {"model": "claude-x", "fallbacks": [fields | {"model": "openai/m"}]}
    assert b"Hello." in (await (await serve({"routes": routes})).post(path, body)).data
    (seen,) = upstream.requests
    assert (seen.path, seen.headers["x-api-key"]) == ("/claude/v1/messages", KEY)
    assert b"mine" not in seen.body


async def test_what_would_have_litellm_fetch_or_run_something_is_refused(serve, upstream, routes):
    proxy, link = await serve({"routes": routes, "mode": "monitor"}), f"{upstream.url}/x"
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": link}}]}]
    replies = [
        await proxy.ask("chat", image, model="claude-x"),
        await proxy.ask(model="claude-x", tools=[{"type": "mcp", "server_url": link}]),
        await proxy.ask("responses", model="claude-x", previous_response_id="resp_1"),
        await proxy.ask(model=f"claude-{link}"),
        await proxy.ask(model="near/../admin"),
        await proxy.post("/messages/count_tokens", {"model": "claude-x", "messages": GO}),
    ]
    assert ([reply.status for reply in replies], upstream.requests) == ([400] * 6, [])


@pytest.mark.parametrize("mode", ["enforce", "monitor"])
@pytest.mark.parametrize("model", ["near/m", "claude-x"])
async def test_an_error_keeps_its_status_and_never_shows_the_key(
    serve, upstream, routes, stream, mode, model
):
    upstream.raw = 429, "application/json", json.dumps({"error": {"message": f"slow down, {KEY}"}}).encode()
    proxy = await serve({"routes": routes, "mode": mode})
    reply = await proxy.ask(model=model, stream=stream)
    assert (reply.status, reply.headers["Retry-After"], len(upstream.requests)) == (429, "7", 1)
    shown = reply.data.decode() + str(proxy.records())
    assert "slow down" in shown and KEY not in shown


@pytest.mark.parametrize(
    ("model", "path"), [("claude-x", path) for path in BODIES] + [("v", "/chat/completions")]
)
async def test_a_stream_that_is_cut_is_not_passed_off_as_whole(serve, upstream, routes, model, path):
    upstream.say("A skiff is at the pier, and it will be there until noon.")
    upstream.cut = True
    reply = await (await serve({"routes": routes})).post(
        path, BODIES[path] | {"model": model, "stream": True}
    )
    assert b"skiff" not in reply.data and b'"error"' in reply.data


async def test_embeddings_are_routed(serve, upstream, routes):
    upstream.raw = 200, "application/json", b'{"object":"list","data":[{"index":0,"embedding":[0.5]}]}'
    reply = await (await serve({"routes": routes})).post("/embeddings", {"model": "v", "input": "x"})
    assert (json.loads(reply.data)["data"][0]["embedding"], upstream.requests[0].path) == (
        [0.5],
        "/v/v1/embeddings",
    )


def test_litellm_is_not_imported_by_the_proxy():
    code = "import sys, stegwarden.cli.serve; sys.exit('litellm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ({"model": "m"}, "add `url` or `provider`"),
        ({"model": "*-*", "provider": "gemini"}, "one `\\*` at most"),
        ({"model": "m", "provider": "gemini/flash"}, "the provider alone"),
        ({"model": "m", "provider": "gemini", "name": "*"}, "only if `model` has one"),
        ({"model": "m", "provider": "gemini", "params": {"api_key": "k"}}, "key_env"),
        ({"model": "m", "url": "http://localhost/v1", "key_env": "NOT_SET_ANYWHERE"}, "not set"),
    ],
)
def test_a_mistake_in_a_route_is_named_before_any_traffic(policy_file, route, words):
    with pytest.raises(PolicyError, match=words):
        identities_for(load_policy(policy_file({"routes": [route]})), "127.0.0.1")


def test_a_routes_key_is_not_lent_to_the_network(policy_file):
    with pytest.raises(StegwardenError, match="give each agent"):
        identities_for(
            load_policy(policy_file({"routes": [{"model": "m", "provider": "gemini"}]})), "0.0.0.0"
        )


@pytest.mark.parametrize("path", BODIES)
async def test_a_sentence_comes_through_litellm_before_the_reply_ends(serve, upstream, routes, path):
    upstream.say("The tide is low. " + "We wait here " * 9)
    upstream.pause, upstream.pause_after = asyncio.Event(), 15
    proxy, body = await serve({"routes": routes}), BODIES[path] | {"model": "claude-x", "stream": True}
    async with proxy.session.post(f"{proxy.url}/v1{path}", json=body) as reply:
        data = await asyncio.wait_for(reply.content.readuntil(b"The tide is low."), 60)
        upstream.pause.set()
        assert text_of(events_in(data + await reply.read())) == "The tide is low. " + "We wait here " * 9
