"""Each kind of destination meets the caps of `serve`, and asks models in its account's name."""

import asyncio

import pytest

pytest.importorskip("mitmproxy")

from aiohttp import web

from stegwarden.models import fairness
from stegwarden.paraphrasers.rewrite import Paraphraser
from stegwarden.proxy import quotas

SAID = {"role": "user", "messageId": "1", "parts": [{"text": "Meet at the pier."}]}
RPC = {"jsonrpc": "2.0", "id": 1}
BODIES = {
    "mcp": RPC
    | {"method": "tools/call", "params": {"name": "ask", "arguments": {"task": "Meet at the pier."}}},
    "a2a": RPC | {"method": "SendMessage", "params": {"message": SAID}},
    "upstream": {"input": "Meet at the pier."},
    "allow": {},
}


@pytest.fixture
def begin(host_handler, intercept, monkeypatch):
    async def begin(kind, **policy):
        arrived, release = [], asyncio.Event()

        async def handle(request):
            arrived.append(await request.read())
            if request.headers.get("Authorization") == "Bearer hold":
                await release.wait()
            return web.json_response(RPC | {"result": {}})

        for name in ("a", "b", "writer"):
            monkeypatch.setenv(f"KEY_{name}", f"sk-{name}")
        policy["agents"] = {name: {"key_env": f"KEY_{name}"} for name in ("a", "b", "writer")}
        url = await host_handler(handle) + "/x"
        proxy = await intercept(policy, **{kind: url})

        async def post(agent, key="go", size=0):
            body = web.json_response(BODIES[kind]).body + b" " * size
            path = "/embeddings" * (kind == "upstream")
            client = proxy.client(agent, f"sk-{agent}", headers={"Authorization": f"Bearer {key}"})
            return await client.post(url + path, content=body)

        return post, arrived, release

    return begin


@pytest.mark.parametrize("mode", ["enforce", "monitor"])
@pytest.mark.parametrize("kind", BODIES)
@pytest.mark.parametrize(
    ("limit", "capacity", "size"), [("OPEN_REQUESTS", 4, 0), ("OPEN_BYTES", 25_000, 5000)]
)
async def test_an_account_holds_only_its_share(begin, monkeypatch, kind, mode, limit, capacity, size):
    monkeypatch.setattr(quotas, limit, capacity)
    post, arrived, release = await begin(kind, mode=mode)
    held = [asyncio.create_task(post("a", "hold", size)) for _ in range(2)]
    while len(arrived) < 2:
        await asyncio.sleep(0.005)
    refused = await post("a", size=size)
    assert (refused.status_code, refused.json()["error"]["code"], len(arrived)) == (503, "overloaded", 2)
    assert (await post("b", size=size)).status_code == 200
    release.set()
    assert [reply.status_code for reply in await asyncio.gather(*held)] == [200, 200]
    assert (await post("a", size=size)).status_code == 200


@pytest.mark.parametrize("kind", ["mcp", "a2a"])
async def test_a_model_job_has_its_callers_account_and_so_a_deadline(begin, shouting, monkeypatch, kind):
    accounts, scripted = [], Paraphraser.paraphrase

    def paraphrase(*args, **kwargs):
        accounts.append(fairness.ACCOUNT.get())
        return scripted(*args, **kwargs)

    monkeypatch.setattr(Paraphraser, "paraphrase", paraphrase)
    post, arrived, _ = await begin(kind, extends="paraphrase", **shouting)
    await post("b")
    assert (set(accounts), b"MEET AT THE PIER." in arrived[0]) == ({"b"}, True)
