"""The real litellm, against scripted servers on loopback. No hosted provider is called."""

import asyncio
import os
import sys

import pytest
from aiohttp import web

from stegwarden.errors import ModelError
from stegwarden.models import provider
from stegwarden.models.interface import Choose, Generate, Prompt
from stegwarden.models.provider import ProviderModel
from stegwarden.models.registry import ModelRegistry
from stegwarden.models.server import ServerModel
from stegwarden.policies.schema import ModelSettings

PROMPT = Prompt("Reword.", "The vault opens at nine.")
KEY = "sk-provider-key-7741"


@pytest.fixture
def model(upstream, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", upstream.url)
    monkeypatch.setenv("HOSTED_VLLM_API_KEY", KEY)
    return ModelRegistry(ModelSettings(paraphraser="litellm/hosted_vllm/m", timeout=30)).paraphraser


@pytest.fixture(params=["provider", "server"])
async def remote(request, model, upstream):
    remote = model if request.param == "provider" else ServerModel(upstream.url, "m", KEY, 30)
    yield remote
    await remote.close()


async def test_a_remote_model_generates_and_chooses(remote, upstream):
    upstream.say("It is a Hold, not a ship.")
    assert await remote.generate(Generate(PROMPT, 20)) == "It is a Hold, not a ship."
    asked = {"model": "m", "messages": PROMPT.turns(), "temperature": 0, "max_tokens": 20}
    assert asked.items() <= upstream.last.items()
    assert upstream.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    assert await remote.choose(Choose(PROMPT, ("ship", "hold"))) == 1
    assert await remote.choose(Choose(PROMPT, ("admit", "discharge"))) is None
    upstream.edit = lambda reply: reply["choices"][0].update(finish_reason="length")
    assert await remote.generate(Generate(PROMPT, 20)) is None


@pytest.mark.parametrize(
    ("status", "body"),
    [(401, f'{{"error":{{"message":"bad key {KEY} for vault"}}}}'), (500, "vault"), (200, '{"choices":[]}')],
    ids=["401", "500", "empty"],
)
async def test_a_failure_is_not_retried_and_quotes_nothing(remote, upstream, capfd, caplog, status, body):
    upstream.raw = status, "application/json", body.encode()
    with pytest.raises(ModelError) as caught:
        await remote.generate(Generate(PROMPT, 20))
    assert len(upstream.requests) == 1
    assert KEY not in str(caught.value) + caplog.text
    assert "vault" not in str(caught.value) + caplog.text
    assert capfd.readouterr() == ("", "")


async def test_a_provider_with_a_wire_format_of_its_own(upstream, monkeypatch):
    upstream.raw = 200, "application/json", web.json_response(ANTHROPIC_REPLY).body
    monkeypatch.setenv("ANTHROPIC_API_BASE", upstream.url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    model = ProviderModel("anthropic/claude-haiku-4-5", 30)
    assert await model.generate(Generate(PROMPT, 20)) == "At nine the vault opens."
    assert (upstream.requests[0].path, upstream.requests[0].headers["x-api-key"]) == ("/v1/messages", KEY)


ANTHROPIC_REPLY = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-haiku-4-5",
    "content": [{"type": "text", "text": "At nine the vault opens."}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 9, "output_tokens": 6},
}
# Every look-up and connection beyond loopback is refused before it is made, and reported.
WATCHED = """
import asyncio, os, sys
from stegwarden.models.interface import Generate, Prompt
from stegwarden.models.provider import ProviderModel

def watch(event, args):
    host = {"socket.getaddrinfo": lambda: args[0], "socket.connect": lambda: args[1][0]}.get(event, str)()
    if host not in ("", "127.0.0.1"):
        print("reached for", host)
        raise OSError

sys.addaudithook(watch)
job = Generate(Prompt("Reword.", "The vault opens."), 9)
print(asyncio.run(ProviderModel("hosted_vllm/m", 30).generate(job)), os.environ.get("FROM_DOTENV"))
"""


async def test_litellm_reaches_only_the_provider_and_prints_nothing(model, tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM_")}
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-c",
        WATCHED,
        cwd=tmp_path,
        env=environment | {"LITELLM_LOG": "DEBUG"},
        stdout=-1,
        stderr=-1,
    )
    out, err = await process.communicate()
    assert out == b"Hello. None\n"
    assert b"vault" not in err and KEY.encode() not in err


async def test_a_missing_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "litellm", None)
    provider.import_litellm.cache_clear()
    with pytest.raises(ModelError, match=r"pip install '\.\[litellm\]'"):
        await model.load()
