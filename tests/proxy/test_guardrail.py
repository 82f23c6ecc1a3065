"""stegwarden as a guardrail: its endpoint alone, and behind the real LiteLLM proxy with a scripted model."""

import asyncio
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import aiohttp
import pytest
import yaml

from stegwarden.messages import MARK, NOTICE
from stegwarden.proxy import guardrail
from stegwarden.wire import sse
from tests.payloads import PAYLOAD
from tests.scripted_upstream import events_in

KEY = "guardrail-key"
NOTE = "The north pier is closed until noon, so take the ferry from the south one."
# Virtual keys need a database. This gives LiteLLM's keys their aliases without one.
AUTH = """
from litellm.proxy._types import UserAPIKeyAuth

async def auth(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, key_alias=api_key.removeprefix("sk-"))
"""


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("STEGWARDEN_GUARDRAIL_KEY", KEY)
    for name in ("scout", "pilot", "mute"):
        monkeypatch.setenv(name.upper(), f"sk-{name}")
    return {"agents": {name: {"key_env": name.upper()} for name in ("scout", "pilot", "mute")}}


async def show(proxy, kind="response", key=KEY, alias="scout", path=guardrail.PATH, **fields):
    body = {"input_type": kind, "request_data": {"user_api_key_alias": alias}} | fields
    async with proxy.session.post(proxy.url + path, json=body, headers={"x-api-key": key}) as reply:
        return await reply.json() if reply.status == 200 else reply.status


async def test_only_litellm_may_call_and_only_for_known_agents(serve, keys, monkeypatch):
    proxy = await serve(keys)
    assert await show(proxy, texts=["Hi."]) == {"action": "NONE"}
    assert await show(proxy, key="sk-scout") == await show(proxy, alias="stranger") == 401
    assert await show(proxy, key="sk-scout", path=f"/v1{guardrail.PATH}") == 404
    assert await show(proxy, texts=[3]) == 400
    monkeypatch.delenv("STEGWARDEN_GUARDRAIL_KEY")
    assert await show(await serve()) == 404


async def test_monitoring_records_and_never_intervenes(serve):
    proxy = await serve("monitor")
    for kind, texts in (("request", ["a\u200bb"]), ("response", ["a\u200bb"]), ("response", [3])):
        assert await show(proxy, kind, texts=texts) == {"action": "NONE"}
    assert await proxy.metric("findings_total") == 2
    assert await proxy.metric("uninspected_total", reason="unreadable") == 1


async def test_a_text_shown_again_is_free_only_within_one_call(serve):
    proxy = await serve()
    for _ in range(3):
        assert (await show(proxy, texts=["a\u200bb"], litellm_call_id="1"))["texts"] == ["ab"]
    assert await proxy.metric("messages_total") == 1
    await show(proxy, "request", texts=["Go."], litellm_call_id="1")
    for headers in ({}, {"X-LiteLLM-Call-Id": "1"}):
        await show(proxy, texts=["a\u200bb"], litellm_call_id="1", request_headers=headers)
    assert await proxy.metric("messages_total") == 3


@pytest.mark.parametrize("kind", ["request", "response"])
async def test_a_tool_call_is_blocked_where_its_rewrite_would_be_dropped(serve, kind):
    proxy = await serve()

    async def answer(version, arguments):
        calls = [{"function": {"name": "f", "arguments": arguments}}]
        return await show(proxy, kind, tool_calls=calls, litellm_version=version)

    for hiding in ('{"a":"\\u0062c"}', '{"a":"secret","a":"bc"}'):
        assert (await answer("1.108.22", hiding))["action"] == "BLOCKED"
        assert (await answer("1.115.1", hiding))["tool_calls"][0]["function"]["arguments"] == '{"a":"bc"}'
    assert (await answer("1.108.22", '{"b": 1, "a": 2}'))["action"] == "GUARDRAIL_INTERVENED"


async def test_each_agent_has_its_budget(serve, keys):
    limit = {"measure": "bound", "bits": 120, "per": "total"}
    proxy = await serve(keys | {"rules": [{"action": "canonicalize", "limits": [limit]}]})
    answers = [await show(proxy, alias=alias, texts=["Hello."]) for alias in ("scout", "scout", "pilot")]
    assert [answer["action"] for answer in answers] == ["NONE", "BLOCKED", "NONE"]


@pytest.fixture
async def litellm(serve, upstream, keys, tmp_path):
    """The proxy, and a way to call the LiteLLM that it guards. LiteLLM has the configuration in the docs."""
    command = os.environ.get("LITELLM_PROXY") or pytest.skip("LITELLM_PROXY does not name LiteLLM's proxy")
    proxy = await serve(keys | {"rules": [{"match": {"agent": "mute"}, "action": "block"}]})
    page = (Path(__file__).parents[2] / "docs/litellm.md").read_text()
    config = yaml.safe_load(re.search(r"```yml\n(.*?)```", page, re.DOTALL)[1])
    config["guardrails"][0]["litellm_params"]["api_base"] = proxy.url
    models = {"m": ("openai/m", upstream.url), "claude": ("anthropic/m", upstream.url.removesuffix("/v1"))}
    config["model_list"] = [
        {"model_name": name, "litellm_params": {"model": model, "api_base": url, "api_key": "k"}}
        for name, (model, url) in models.items()
    ]
    config["general_settings"] = {"custom_auth": "aliases.auth", "master_key": f"sk-{os.urandom(16).hex()}"}
    (tmp_path / "aliases.py").write_text(AUTH)
    (tmp_path / "litellm.yaml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    offline = ("OFFLINE_MODE", "LOCAL_MODEL_COST_MAP", "LOCAL_ANTHROPIC_BETA_HEADERS")
    environment = {"STEGWARDEN_GUARDRAIL_KEY": KEY} | {f"LITELLM_{name}": "True" for name in offline}

    async def call(path, agent="scout", **body):
        headers = {"Authorization": f"Bearer sk-{agent}", "X-Agent-Id": "pilot"}
        async with proxy.session.post(
            f"http://127.0.0.1:{port}/v1{path}", json=body, headers=headers
        ) as reply:
            data = await reply.read()
        streamed = reply.content_type == sse.CONTENT_TYPE
        return reply.status, json.dumps(events_in(data) if streamed else json.loads(data))

    arguments = [command, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", port]
    log = tmp_path / "litellm.log"
    with (
        log.open("w") as output,
        subprocess.Popen(arguments, cwd=tmp_path, env=environment, stdout=output, stderr=output) as server,
    ):
        try:
            while True:
                assert server.poll() is None, log.read_text()
                try:
                    (await proxy.session.get(f"http://127.0.0.1:{port}/health/liveliness")).release()
                    break
                except aiohttp.ClientConnectionError:
                    await asyncio.sleep(0.2)
            yield proxy, call
        finally:
            server.kill()


async def test_behind_the_real_litellm_proxy(litellm, upstream, subtests):
    """One test, since LiteLLM is slow to start."""
    (proxy, call), go, mark = litellm, [{"role": "user", "content": "G\u200bo."}], "\\u200b"
    asked = {
        "/chat/completions": {"model": "m", "messages": go},
        "/responses": {"model": "m", "input": go},
        "/messages": {"model": "claude", "messages": go, "max_tokens": 20},
    }
    for path, body in asked.items():
        with subtests.test(f"{path} is rewritten both ways"):
            upstream.say("Tide\u200b table.", calls=[("sail", '{"pier": "north"}')])
            status, text = await call(path, **body)
            assert (status, "Tide table." in text, "north" in text, mark in text) == (200, True, True, False)
            assert "Go." in str(upstream.last)
        with subtests.test(f"{path}: a tool call is rewritten, or blocked where LiteLLM would not"):
            upstream.say(calls=[("sail", '{"pier":"secret","pier":"north"}')])
            _, text = await call(path, **body)
            assert "secret" not in text and ("north" in text or NOTICE in text)
        for stream in (False, True):
            with subtests.test(f"{path} is blocked", stream=stream):
                upstream.say("skiff")
                _, text = await call(path, "mute", **body, stream=stream)
                assert NOTICE in text and "skiff" not in text
        with subtests.test(f"streamed text is rewritten only in Chat Completions: {path}"):
            upstream.say("Tide\u200b table.")
            status, text = await call(path, **body, stream=True)
            assert (status, "Tide" in text, mark in text) == (200, True, path != "/chat/completions")

    chat = asked["/chat/completions"]
    with subtests.test("streamed tool calls pass as written, and the text is charged once"):
        upstream.say("Once\u200b only.", calls=[("sail", '{"pier":"nor\u200bth"}')])
        assert mark in (await call("/chat/completions", **chat, stream=True))[1]
        assert len(proxy.records(original="Once\u200b only.")) == 1
    with subtests.test("reasoning passes unread"):
        upstream.say("Hello.", "Hm\u200bm.")
        assert mark in (await call("/chat/completions", **chat))[1]
        assert await proxy.metric("uninspected_total", reason="guardrail_reply") > 0
    with subtests.test("the key names the sender, and a history is inspected once"):
        upstream.say(NOTE)
        await call("/chat/completions", **chat, metadata={"user_api_key_alias": "pilot"})
        upstream.say("Fine.")
        tool_call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a":"bc"}'}}
        history = [
            {"role": "user", "content": f"Note: {NOTE}"},
            {"role": "assistant", "tool_calls": [tool_call]},
            {"role": "tool", "tool_call_id": "c", "content": f"a{PAYLOAD}  b \n"},
        ]
        for more in ([], go):
            await call("/chat/completions", "pilot", model="m", messages=history + more)
        _, turn, result, _ = upstream.last["messages"]
        assert (turn["tool_calls"][0]["function"]["arguments"], result["content"]) == (
            '{"a":"bc"}',
            f"a  b \n\n{MARK}",
        )
        records = proxy.records(direction="inbound", agent="pilot")
        assert [record["senders"] for record in records] == [[], ["scout"], [], []]
    with subtests.test("with the guardrail down, nothing passes"):
        proxy.session = aiohttp.ClientSession()
        async with proxy.session:
            await proxy.stack.aclose()
            calls = len(upstream.requests)
            assert (await call("/chat/completions", **chat))[0] >= 500
            assert len(upstream.requests) == calls
