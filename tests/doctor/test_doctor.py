"""`doctor`, against a scripted upstream on loopback that also stands in for the Sentinel's server."""

import asyncio
import json
import os
import socket

import pytest

from stegwarden.cli import main
from stegwarden.doctor import end_to_end
from tests.scripted_upstream import Says

KEYS = {
    "PLANNER_KEY": "planner-4f1c9a",
    "WORKER_KEY": "worker-77d0be",
    "STEGWARDEN_UPSTREAM_KEY": "sk-91c2e7aa",
}
AGENTS = {"planner": {"key_env": "PLANNER_KEY"}, "worker": {"key_env": "WORKER_KEY"}}


@pytest.fixture
def doctor(upstream, policy_file, monkeypatch, capsys):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)

    async def doctor(*options, policy=None, **settings):
        """The exit status, and the lines by their level and topic."""
        policy = policy or policy_file({"upstream": upstream.url, "agents": AGENTS} | settings, "doctor.yaml")
        status = await asyncio.to_thread(main, ["doctor", "--policy", str(policy), *options])
        out, err = capsys.readouterr()
        assert not any(key in out + err for key in KEYS.values())
        lines = {}
        for level, topic, text in (line.split(maxsplit=2) for line in out.splitlines() if line):
            lines[f"{level} {topic}"] = lines.get(f"{level} {topic}", "") + text
        return status, lines

    return doctor


@pytest.fixture
def closed_port():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{ours.getsockname()[1]}/v1"


async def test_what_init_writes_passes_every_check(doctor, upstream, tmp_path, capsys):
    upstream.script = lambda body: Says(
        body["messages"][-1]["content"].partition("clearly: ")[2][:7] or "Hi."
    )
    main(
        ["init", str(tmp_path), "--upstream", upstream.url, "--sentinel", "s", "--sentinel-url", upstream.url]
    )
    capsys.readouterr()
    status, lines = await doctor(policy=tmp_path / "policy.yaml")
    topics = ("policy", "identities", "audits", "environment", "state", "models", "sentinel", "upstream")
    assert (status, list(lines)) == (0, [*(f"ok {topic}" for topic in topics), "ok message", "0 failed,"])
    assert "zero-width space was removed" in lines["ok message"]
    assert "Answer with one word" in upstream.last["messages"][0]["content"]
    assert upstream.requests[-1].headers["Authorization"] == f"Bearer {KEYS['STEGWARDEN_UPSTREAM_KEY']}"


async def test_missing_identities_and_audits_are_warned_of(doctor, upstream):
    status, lines = await doctor("--upstream", upstream.url, policy="monitor")
    assert status == 0
    assert {"warn identities", "warn audits"} <= lines.keys()
    assert "found and left in" in lines["ok message"]


async def test_every_missing_key_is_named_and_nothing_is_sent(doctor, upstream, monkeypatch):
    monkeypatch.delenv("WORKER_KEY")
    sentinel = {"url": upstream.url, "model": "s", "key_env": "SENTINEL_KEY"}
    status, lines = await doctor(models={"sentinel": sentinel})
    assert (status, upstream.requests) == (1, [])
    assert "WORKER_KEY" in lines["FAIL keys"]
    assert "SENTINEL_KEY" in lines["FAIL keys"]


async def test_an_agent_that_holds_the_providers_key_fails(doctor, monkeypatch):
    monkeypatch.setenv("WORKER_KEY", KEYS["STEGWARDEN_UPSTREAM_KEY"])
    assert "key of worker" in (await doctor())[1]["FAIL identities"]


@pytest.mark.parametrize(
    ("name", "value", "told"),
    [
        ("OPENAI_BASE_URL", "UPSTREAM", "would skip it"),
        ("OPENAI_API_BASE", KEYS["WORKER_KEY"], "LangChain follows it"),
        ("OPENAI_API_KEY", KEYS["STEGWARDEN_UPSTREAM_KEY"], "holds the provider's key"),
        ("http_proxy", "UPSTREAM", "NO_PROXY"),
    ],
)
async def test_a_conflicting_variable_is_named(doctor, upstream, monkeypatch, name, value, told):
    monkeypatch.setenv(name, value.replace("UPSTREAM", upstream.url))
    assert told in (await doctor())[1]["warn environment"]


@pytest.mark.parametrize("status", [400, 401, 500])
async def test_an_upstreams_error_fails_and_shows_no_key_and_no_escape(doctor, upstream, status):
    upstream.raw = status, "text/plain", f"\x1b[2J no such thing as {' '.join(KEYS.values())}".encode()
    code, lines = await doctor("--model", "m")
    assert code == 1
    assert f"status {status}" in lines["FAIL message"]
    assert ("<U+001B>[2J no such thing" in lines["FAIL message"]) == (status != 401)


async def test_an_upstream_or_a_sentinel_that_is_down_fails(doctor, closed_port):
    sentinel = {"url": closed_port, "model": "s"}
    status, lines = await doctor("--model=m", upstream=closed_port, audit={}, models={"sentinel": sentinel})
    assert status == 1
    assert {"FAIL models", "FAIL upstream", "FAIL message"} <= lines.keys()


async def test_a_sentinel_that_cannot_read_is_warned_of(doctor, upstream):
    upstream.say("approve")
    _, lines = await doctor(audit={}, models={"sentinel": {"url": upstream.url, "model": "s"}})
    assert "warn sentinel" in lines


async def test_no_model_is_guessed_among_several(doctor, upstream):
    upstream.raw = 200, "application/json", json.dumps({"data": [{"id": "big"}, {"id": "small"}]}).encode()
    status, lines = await doctor()
    assert (status, lines["FAIL message"]) == (
        1,
        "none was sent. Name a model with --model, such as big, small",
    )


async def test_each_route_is_tried_or_said_not_to_be(doctor, upstream, closed_port):
    routes = [{"model": "near", "url": upstream.url}, {"model": "far-*", "url": closed_port}]
    status, lines = await doctor(upstream=None, routes=routes)
    assert (status, [request.path for request in upstream.requests]) == (0, ["/v1/chat/completions"])
    assert "far-*" in lines["skip routes"]
    status, lines = await doctor("--model=near", "--model=far-1", upstream=None, routes=routes)
    assert (status, "near" in lines["ok message"], "far-1" in lines["FAIL message"]) == (1, True, True)


async def test_a_probe_is_read_but_not_run(doctor, upstream, tmp_path):
    tasks = tmp_path / "tasks.jsonl"
    settings = {"audit": {"probes": {"daily": {"tasks": str(tasks), "model": "dear"}}}}
    settings["models"] = {"sentinel": {"url": upstream.url, "model": "s"}}
    assert "the probe daily" in (await doctor(**settings))[1]["FAIL audits"]
    tasks.write_text(json.dumps({"task": "Which?", "message": "a", "options": ["a", "b"], "answer": "a"}))
    assert "ok audits" in (await doctor(**settings))[1]
    assert not any(b"dear" in request.body for request in upstream.requests)


async def test_a_broken_policy_or_state_fails(doctor, policy_file):
    assert "Did you mean" in (await doctor(rules=[{"action": "blok"}]))[1]["FAIL policy"]
    assert "FAIL state" in (await doctor("--state", str(policy_file("a file", "state"))))[1]


async def test_a_running_proxy_is_told_from_a_server_that_only_answers(
    doctor, serve, upstream, tmp_path, monkeypatch
):
    proxy, state = await serve({"agents": AGENTS}, tmp_path / "state"), f"--state={tmp_path / 'state'}"
    status, lines = await doctor("--proxy", f"{proxy.url}/v1", state)
    assert (status, "ok message" in lines) == (0, True)
    assert await proxy.metric("messages_total", agent="planner") == 1
    monkeypatch.setattr(end_to_end, "LOG_SECONDS", 0.1)
    assert "not in the log" in (await doctor("--proxy", upstream.url, state))[1]["FAIL message"]


@pytest.mark.models
async def test_a_local_sentinel_is_loaded_and_its_device_named(doctor):
    status, lines = await doctor(audit={}, models={"sentinel": "HuggingFaceTB/SmolLM2-135M-Instruct"})
    assert status == 0
    assert lines["ok device"].endswith(("cpu", "cuda"))
    assert lines.keys() & {"ok sentinel", "warn sentinel"}
