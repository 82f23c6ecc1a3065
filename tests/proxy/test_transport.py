"""The paths and encodings that real clients use."""

import json

import openai
import pytest
import zstandard

from stegwarden.cli import main
from tests.scripted_upstream import request_in

HISTORY = [{"role": "user", "content": "Hi\u200bgh water?"}]


async def test_a_zstd_body_is_read_and_capped_by_its_real_size(serve, upstream):
    proxy = await serve()
    path, body = request_in("responses", "Hi\u200bgh water?")
    for data, status in ((b" " * 2**27, 413), (json.dumps(body).encode(), 200)):
        assert (
            await proxy.post(path, zstandard.compress(data), headers={"Content-Encoding": "zstd"})
        ).status == status
    assert upstream.last["input"][0]["content"] == "High water?"


@pytest.mark.parametrize("base", ["", "/openai", "/openai/v1"])
async def test_azures_client_reaches_its_deployment(serve, upstream, monkeypatch, base):
    monkeypatch.setenv("STEGWARDEN_UPSTREAM_KEY", "azure-key")
    proxy = await serve(url=upstream.url.removesuffix("/v1") + base)
    upstream.say("At no\u200bon.")
    settings = {"azure_endpoint": f"{proxy.url}/agents/a", "api_key": "mine", "api_version": "2026-01-01"}
    async with openai.AsyncAzureOpenAI(**settings) as client:
        reply = await client.chat.completions.create(model="tides", messages=HISTORY)
        assert reply.choices[0].message.content == "At noon."
        assert (await client.responses.create(model="tides", input=HISTORY)).output_text == "At noon."
    assert [(seen.path, seen.headers["api-key"]) for seen in upstream.requests] == [
        ("/openai/deployments/tides/chat/completions?api-version=2026-01-01", "azure-key"),
        ("/openai/responses?api-version=2026-01-01", "azure-key"),
    ]


async def test_an_unknown_route_never_leaves_the_upstreams_base(serve, upstream):
    proxy = await serve("monitor", url=upstream.url.replace("/v1", "/openai/v1"))
    await proxy.post("/openai/files", {})
    assert upstream.requests[0].path == "/openai/v1/openai/files"


async def test_input_tokens_are_counted_on_what_the_model_would_read(serve, upstream):
    client = (await serve()).client()
    first = await client.responses.create(model="m", input=HISTORY)
    upstream.raw = 200, "application/json", b'{"object":"response.input_tokens","input_tokens":42}'
    counted = await client.responses.input_tokens.count(
        model="m", input="More.", previous_response_id=first.id
    )
    assert counted.input_tokens == 42
    assert (len(upstream.last["input"]), upstream.last["input"][0]["content"]) == (3, "High water?")


async def test_a_refusal_is_in_the_log_under_its_requests_id(serve, tmp_path, capsys):
    proxy = await serve(state=tmp_path / "state")
    reply = await proxy.ask(logprobs=True)
    proxy.records()
    main(["log", f"--state={tmp_path / 'state'}", f"--request={reply.headers['X-Stegwarden-Request']}"])
    shown = capsys.readouterr().out
    assert "refused, status 400, unsupported_by_policy" in shown and "`logprobs`" in shown


async def test_strangers_cannot_fill_the_log_with_refusals(serve, monkeypatch):
    monkeypatch.setenv("A_KEY", "k" * 32)
    proxy = await serve({"extends": "canonical", "agents": {"a": {"key_env": "A_KEY"}}})
    for _ in range(5):
        await proxy.ask()
    assert [record["status"] for record in proxy.records(kind="refusal")] == [401]
