import json

import pytest

from stegwarden.errors import PolicyError, StegwardenError
from stegwarden.messages import NOTICE
from stegwarden.policies.load import load_policy
from stegwarden.proxy.server import Address, start
from stegwarden.state.store import Store
from stegwarden.telemetry import metrics

KEYED = {
    "agents": {"planner": {"key_env": "A_KEY", "upstream_key_env": "A_UP"}, "coder": {"key_env": "B_KEY"}},
    "rules": [{"action": "canonicalize", "limits": [{"measure": "bound", "bits": 120, "per": "total"}]}],
}


@pytest.fixture
def keys(monkeypatch):
    for name, key in {"A_KEY": "key-of-a", "B_KEY": "key-of-b", "A_UP": "upstream-of-a"}.items():
        monkeypatch.setenv(name, key)


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


async def test_the_path_outranks_the_header(serve, upstream):
    proxy = await serve()
    await proxy.ask(agent="by-path", headers={"X-Agent-Id": "by-header"} | bearer("own"))
    for headers in ({"X-Agent-Id": "by-header"}, {}):
        await proxy.session.post(f"{proxy.url}/v1/chat/completions", json={"messages": []}, headers=headers)
    assert [r["agent"] for r in proxy.records(direction="reply")] == ["by-path", "by-header", "anonymous"]
    assert upstream.requests[0].headers["Authorization"] == "Bearer own"
    assert "X-Agent-Id" not in upstream.requests[0].headers


async def test_a_key_outranks_both_and_has_its_own_budget(serve, upstream, keys, tmp_path):
    proxy = await serve(KEYED, tmp_path / "state")
    texts = [
        await proxy.text(agent="coder", headers=bearer(key)) for key in ("key-of-a", "key-of-a", "key-of-b")
    ]
    assert texts == ["Hello.", NOTICE, "Hello."]
    assert [r["agent"] for r in proxy.records(direction="reply")] == ["planner", "planner", "coder"]
    sent = [request.headers.get("Authorization") for request in upstream.requests]
    assert (sent[0], sent[-1]) == ("Bearer upstream-of-a", None)
    for headers in (bearer("key-of-nobody"), None):
        assert (await proxy.ask(agent="planner", headers=headers)).status == 401
    stored = proxy.log.getvalue() + b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())
    assert b"planner" in stored
    assert b"key-of" not in stored and b"upstream-of" not in stored


@pytest.mark.parametrize("policy", ["monitor", "canonical"])
async def test_the_upstream_key_replaces_the_callers_and_never_comes_back(
    serve, upstream, monkeypatch, policy
):
    monkeypatch.setenv("STEGWARDEN_UPSTREAM_KEY", "sk-operator")
    upstream.raw = 401, "application/json", b'{"error":"bad key sk-operator"}'
    reply = await (await serve(policy)).ask(headers=bearer("anything"))
    assert upstream.requests[0].headers.getall("Authorization") == ["Bearer sk-operator"]
    assert reply.status == 401
    assert b"sk-operator" not in reply.data


async def test_an_upstream_key_is_not_lent_beyond_loopback(upstream, monkeypatch):
    monkeypatch.setenv("STEGWARDEN_UPSTREAM_KEY", "sk-operator")
    with pytest.raises(StegwardenError, match="key_env"):
        await start(load_policy(), upstream.url, Store(), Address("0.0.0.0"), Address()).__aenter__()


async def test_a_missing_or_shared_key_stops_the_start(serve, keys, monkeypatch):
    monkeypatch.setenv("B_KEY", "key-of-a")
    with pytest.raises(PolicyError, match="same key"):
        await serve(KEYED)
    monkeypatch.delenv("B_KEY")
    with pytest.raises(PolicyError, match="B_KEY"):
        await serve(KEYED)


async def test_admin_routes_are_on_the_admin_port_only(serve, upstream):
    proxy = await serve("monitor")
    await proxy.running.ready
    for path in ("/metrics", "/healthz", "/readyz"):
        assert (await proxy.session.get(proxy.running.admin_url + path)).status == 200
        assert (await proxy.session.get(proxy.url + path)).status == 404
    assert upstream.requests == []


async def test_names_are_checked_and_labels_are_bounded(serve, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_AGENTS", 3)
    proxy = await serve()
    assert (await proxy.ask(agent="%1b[31m")).status == 400
    for number in range(5):
        await proxy.ask(agent=f"agent{number}")
    assert await proxy.metric("messages_total", agent="other") == 2


async def test_each_request_is_timed_and_logged_as_json(serve):
    proxy = await serve()
    reply = await proxy.ask()
    line = json.loads(proxy.log.getvalue().splitlines()[-1])
    assert (line["request"], line["status"], line["agent"]) == (
        reply.headers["X-Stegwarden-Request"],
        200,
        "a",
    )
    assert await proxy.metric("request_seconds_count", route="chat/completions") == 1
    assert await proxy.metric("pipeline_seconds_count") == 1
