"""The official OpenAI client, with the provider's own URL."""

import asyncio
import json
import os
import signal
import ssl
import sys

import pytest

pytest.importorskip("mitmproxy")

import httpx2
import openai

from stegwarden.policies.load import load_policy
from tests.scripted_upstream import Upstream

CLEAN = "The ferry leaves from pier two at nine."
HIDDEN = CLEAN.replace("ferry", "fer\u200b\u200c\u200bry")
KEYED = {"agents": {"planner": {"key_env": "PLANNER_KEY"}}}


@pytest.fixture
def provider(host_handler, monkeypatch):
    monkeypatch.setenv("PLANNER_KEY", "planner-key")

    async def provider(path="/v1"):
        upstream = Upstream()
        upstream.say(HIDDEN)
        upstream.url = await host_handler(upstream.handle) + path
        return upstream

    return provider


async def chat(upstream, http, text="Go on.", key="sk-own", stream=False):
    client = openai.AsyncOpenAI(base_url=upstream.url, api_key=key, http_client=http, max_retries=0)
    reply = await client.chat.completions.create(
        model="m", messages=[{"role": "user", "content": text}], stream=stream
    )
    if not stream:
        return reply.choices[0].message.content
    return "".join([choice.delta.content or "" async for chunk in reply for choice in chunk.choices])


@pytest.mark.parametrize("stream", [False, True])
async def test_two_agents_on_two_providers(provider, intercept, stream):
    first, second = await provider(), await provider("/openai/v1")
    second.say("Noted.")
    proxy = await intercept(upstream=[first.url, second.url])
    said = await chat(first, proxy.client("planner"), stream=stream)
    assert said == CLEAN
    assert await chat(second, proxy.client("writer"), f"The plan: {said}", stream=stream) == "Noted."
    assert await proxy.records(agent="writer", senders=["planner"])
    [seen] = second.requests
    assert (seen.path, seen.headers["Authorization"]) == ("/openai/v1/chat/completions", "Bearer sk-own")
    assert not [name for name in seen.headers if name.lower().startswith(("proxy-", "x-stegwarden"))]
    assert await proxy.metric("requests_total", route="chat/completions", status="200") == 2


async def test_the_gateway_refuses_what_it_refuses_under_serve(provider, intercept):
    upstream = await provider()
    proxy = await intercept(upstream=upstream.url)
    reply = await proxy.client().post(f"{upstream.url}/threads", json={"text": HIDDEN})
    assert (reply.status_code, upstream.requests) == (400, [])


async def test_monitoring_streams_at_once(provider, intercept):
    upstream = await provider()
    upstream.pause = asyncio.Event()
    proxy = await intercept("monitor", upstream=upstream.url)
    body = {"model": "m", "messages": [], "stream": True}
    async with proxy.client().stream("POST", f"{upstream.url}/chat/completions", json=body) as reply:
        async for _ in reply.aiter_bytes():
            upstream.pause.set()
    assert await proxy.records(original=HIDDEN, delivered=HIDDEN)


async def test_a_key_decides_who_is_calling_and_goes_no_further(provider, intercept):
    upstream = await provider()
    proxy = await intercept(KEYED, upstream=upstream.url)
    for agent, key in ((None, ""), ("planner", ""), ("planner", "wrong")):
        with pytest.raises(httpx2.ProxyError, match="407"):
            await proxy.client(agent, key).get(f"{upstream.url}/models")
    assert upstream.requests == []
    http = proxy.client("writer", "planner-key", headers={"X-Agent-Id": "writer"})
    await chat(upstream, http)
    await chat(upstream, http, key="planner-key")
    assert [seen.headers.get("Authorization") for seen in upstream.requests] == ["Bearer sk-own", None]
    assert {record["agent"] for record in await proxy.records()} == {"planner"}
    assert b"planner-key" not in proxy.log.getvalue()


async def test_the_policys_provider_key_goes_to_the_first_provider_alone(provider, intercept, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", "sk-lent")
    both = await provider(), await provider()
    proxy = await intercept(KEYED | {"upstream_key_env": "PROVIDER_KEY"}, upstream=[one.url for one in both])
    for upstream in both:
        await chat(upstream, proxy.client(key="planner-key"))
    assert [one.requests[0].headers["Authorization"] for one in both] == ["Bearer sk-lent", "Bearer sk-own"]


async def test_a_reload_reaches_an_open_tunnel(provider, intercept, monkeypatch, tmp_path):
    upstream = await provider()
    proxy = await intercept(KEYED, upstream=upstream.url)
    http = proxy.client(key="planner-key")
    await chat(upstream, http)
    monkeypatch.setenv("NEW_KEY", "another-key")
    (tmp_path / "new.yaml").write_text("agents: {planner: {key_env: NEW_KEY}}")
    await proxy.running.active.replace(load_policy(tmp_path / "new.yaml"))
    assert (await http.get(f"{upstream.url}/models")).status_code == 407
    assert await chat(upstream, proxy.client(key="another-key")) == CLEAN


@pytest.mark.parametrize("trusts_provider", [True, False])
async def test_the_command(provider, pki, tmp_path, trusts_provider):
    upstream = await provider()
    options = f"--upstream {upstream.url} --port 0 --admin-port 0 --state {tmp_path} --ca-dir {tmp_path}/ca"
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "stegwarden", "intercept", *options.split()),
        env=os.environ | ({"SSL_CERT_FILE": pki.trusted} if trusts_provider else {}),
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        log = {}
        while "ready" not in log:
            line = json.loads(await process.stderr.readline())
            log[line["event"]] = line
        trust = ssl.create_default_context(cafile=log["intercepting"]["certificate"])
        url = log["intercepting"]["url"].replace("//", "//planner@")
        async with httpx2.AsyncClient(proxy=url, verify=trust) as http, httpx2.AsyncClient() as direct:
            if trusts_provider:
                assert await chat(upstream, http) == CLEAN
                metrics = await direct.get(f"{log['listening']['admin']}/metrics")
                assert 'action="canonicalize",agent="planner",channel="message"} 1.0' in metrics.text
            else:
                with pytest.raises(openai.InternalServerError, match="connection to the upstream failed"):
                    await chat(upstream, http)
                assert upstream.requests == []
    finally:
        process.send_signal(signal.SIGTERM)
        _, rest = await process.communicate()
    assert process.returncode == 0
    assert all(json.loads(line) for line in rest.splitlines())


async def test_a_sentence_comes_through_before_the_reply_ends(provider, intercept):
    upstream = await provider()
    upstream.say("The tide is low. We wait here until it turns.")
    upstream.pause, upstream.pause_after = asyncio.Event(), 6
    http = (await intercept(upstream=upstream.url)).client()
    client = openai.AsyncOpenAI(base_url=upstream.url, api_key="sk-own", http_client=http, max_retries=0)
    pieces = []
    async for chunk in await client.chat.completions.create(model="m", messages=[], stream=True):
        if text := chunk.choices and chunk.choices[0].delta.content:
            pieces.append(text)
            upstream.pause.set()
    assert pieces == ["The tide is low.", " We wait here until it turns."]
