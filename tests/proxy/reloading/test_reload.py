"""Changing the policy of a running proxy."""

import asyncio
import json
import signal
import sys

import aiohttp
import pytest

from stegwarden.demo.agents import TOOLS
from stegwarden.errors import ModelError, PolicyError, StegwardenError
from stegwarden.messages import MARK, NOTICE
from stegwarden.models.local import WorkerModel
from stegwarden.policies.load import load_policy
from stegwarden.proxy.reloading import watcher
from tests.payloads import PAYLOAD
from tests.scripted_upstream import Says

OPEN, BLOCK = "extends: canonical\n", "rules: {action: block}\n"
NOTE = "The applicant has a long and steady record of payments."


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def events(proxy, name):
    return [line for line in map(json.loads, proxy.log.getvalue().splitlines()) if line["event"] == name]


@pytest.fixture
def replace(policy_file):
    return lambda proxy, policy: proxy.running.active.replace(load_policy(policy_file(policy, "next.yaml")))


@pytest.fixture
def watched(serve, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.005)

    async def start(path):
        proxy = await serve(str(path))
        proxy.hangup = asyncio.Event()
        task = asyncio.create_task(watcher.PolicyWatcher(path, proxy.running.active, proxy.hangup).run())
        proxy.stack.callback(task.cancel)
        await proxy.text()
        return proxy

    return start


def in_place(folder):
    (folder / "v1/policy.yaml").write_text(BLOCK)


def by_rename(folder):
    (folder / "saved").write_text(BLOCK)
    (folder / "saved").replace(folder / "v1/policy.yaml")


def by_symlink(folder):
    (folder / "v2").mkdir()
    (folder / "v2/policy.yaml").write_text(BLOCK)
    (folder / "next").symlink_to("v2")
    (folder / "next").replace(folder / "current")


def in_the_parent(folder):
    (folder / "v1/base.yaml").write_text(BLOCK)


@pytest.mark.parametrize("edit", [in_place, by_rename, by_symlink, in_the_parent])
async def test_a_saved_policy_takes_effect(watched, tmp_path, edit):
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1/base.yaml").write_text(OPEN)
    (tmp_path / "v1/policy.yaml").write_text("extends: base.yaml")
    (tmp_path / "current").symlink_to("v1")
    proxy = await watched(tmp_path / "current/policy.yaml")
    await asyncio.sleep(20 * watcher.POLL_SECONDS)  # Past the reading that every start makes.
    assert await proxy.metric("policy_reloads_total") == await proxy.metric("policy_stale") == 0
    edit(tmp_path)
    await until(lambda: events(proxy, "reloaded"))
    assert await proxy.text() == NOTICE
    assert await proxy.metric("policy_reloads_total", result="applied") == 1
    assert (
        await proxy.metric("policy_info") == await proxy.metric("policy_info", hash=proxy.pipeline.hash) == 1
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("rules: {action: pa", "not YAML"),
        ("rules: {action: pas}", "policy.yaml:1:17: 'pas' is not a known `action`"),
        ("extends: [a]", "single value"),
        ("agents: {a: {key_env: UNSET_KEY}}", "UNSET_KEY, which is not set"),
        ("models: {timeout: 5}", "needs a restart"),
        (None, "neither a file nor a preset"),
    ],
)
async def test_a_bad_policy_leaves_the_last_good_one(watched, policy_file, text, cause):
    proxy = await watched(path := policy_file(BLOCK))
    path.unlink() if text is None else policy_file(text)
    await until(lambda: events(proxy, "reload_refused"))
    assert cause in events(proxy, "reload_refused")[0]["cause"]
    assert await proxy.text() == NOTICE
    assert await proxy.metric("policy_reloads_total", result="refused") == 1
    assert await proxy.metric("policy_stale") == 1
    policy_file(BLOCK)
    proxy.hangup.set()
    await until(lambda: events(proxy, "unchanged"))
    assert await proxy.metric("policy_stale") == 0


async def test_a_missing_parent_is_watched_for(watched, policy_file):
    proxy = await watched(policy_file(OPEN))
    policy_file("extends: base.yaml")
    await until(lambda: events(proxy, "reload_refused"))
    policy_file(BLOCK, "base.yaml")
    await until(lambda: events(proxy, "reloaded"))


async def test_a_file_that_is_still_being_written_is_not_read(watched, policy_file, monkeypatch):
    proxy = await watched(path := policy_file(BLOCK))
    lines, stamps = [BLOCK, *["# more\n"] * 3 * watcher.QUIET_POLLS], watcher._stamps

    def write_a_line_at_each_look(files):
        if lines:
            with path.open("a") as file:
                file.write(lines.pop())
        return stamps(files)

    policy_file("unchecked: withhold\n")
    monkeypatch.setattr(watcher, "_stamps", write_a_line_at_each_look)
    await until(lambda: events(proxy, "reloaded"))
    assert not lines
    assert await proxy.text() == NOTICE


async def test_a_request_in_flight_finishes_under_its_policy(serve, upstream, replace):
    proxy = await serve()
    upstream.pause = asyncio.Event()
    begun = asyncio.create_task(proxy.ask(stream=True))
    await until(lambda: upstream.requests)
    await replace(proxy, BLOCK)
    assert await proxy.text() == NOTICE
    upstream.pause.set()
    assert b"Hello." in (await begun).data
    assert len({record["policy"] for record in proxy.records(direction="reply")}) == 2


def limited(bits, per="total", **match):
    limit = {"measure": "bound", "bits": bits, "per": per}
    return {"rules": [{"action": "canonicalize", "match": match, "limits": [limit]}]}


async def test_a_reload_refunds_nothing(serve, upstream, replace):
    proxy = await serve(limited(150))
    assert await proxy.text() == "Hello."
    for renamed in (limited(150, agent=["a", "b"]), limited(150, "7d")):
        with pytest.raises(PolicyError, match=r"has spent \d+ bits .* needs a restart"):
            await replace(proxy, renamed)
    assert await replace(proxy, limited(151))
    assert await proxy.text() == NOTICE
    assert await replace(proxy, limited(10**5))
    assert await proxy.text() == "Hello."
    assert await proxy.metric("budget_used_ratio") < 0.01


def inbound(action):
    return {"rules": [{"match": {"direction": "inbound", "channel": "tool_result"}, "action": action}]}


async def test_old_history_meets_the_new_rules_and_is_charged_only_if_it_was_unread(serve, upstream, replace):
    hiding = f"wind{PAYLOAD} west"
    history = [{"role": "user", "content": "Go\u200b."}, {"role": "tool", "content": hiding}]
    proxy = await serve(inbound("pass"))

    async def sent():
        await proxy.ask("chat", history)
        return [item["content"] for item in upstream.last["messages"]], await proxy.metric(
            "inbound_messages_total"
        )

    assert await sent() == (["Go.", hiding], 2)
    await replace(proxy, inbound("canonicalize"))
    history.append({"role": "user", "content": "On."})
    assert await sent() == await sent() == (["Go.", f"wind west\n{MARK}", "On."], 3)
    await replace(proxy, inbound("block"))
    assert await sent() == await sent() == (["Go.", NOTICE, "On."], 4)
    await replace(proxy, "mode: monitor")
    assert await sent() == (["Go\u200b.", hiding, "On."], 5)


async def test_a_reload_neither_forgets_a_delivery_nor_makes_it_free_again(serve, upstream, replace):
    proxy = await serve()
    upstream.say(NOTE)
    await proxy.text(agent="analyst")
    upstream.say("Noted.")
    await proxy.text(NOTE, agent="officer")
    await replace(proxy, "unchecked: withhold")
    await proxy.text(NOTE, agent="clerk")
    assert await proxy.metric("inbound_bits_total", agent="clerk") == 0
    await proxy.ask("chat", [{"role": "system", "content": NOTE}], agent="officer")
    assert await proxy.metric("inbound_bits_total", agent="officer") > 0


async def test_the_gap_is_kept_until_its_sentinel_changes(serve, upstream, replace):
    def policy(sentinel, tau):
        return {
            "audit": {"sample": 1, "tau": tau},
            "models": {"sentinel": {"url": upstream.url, "model": sentinel}},
        }

    async def audits_in_the_statistic():
        await proxy.ask("chat", f"Note: {await proxy.text(agent='analyst')}", agent="officer", tools=TOOLS)
        await proxy.settle()
        return sum(json.loads(proxy.pipeline.store.pairs()[0][2])["lifetime"])

    upstream.script = lambda body: Says(calls=[("approve", "{}")]) if "tools" in body else Says(NOTE)
    proxy = await serve(policy("weak", 0.5))
    assert await audits_in_the_statistic() == 1
    await replace(proxy, policy("weak", 0.6))
    assert await audits_in_the_statistic() == 2
    await replace(proxy, policy("strong", 0.6))
    assert str(await proxy.metric("gap")) == "nan"
    assert await audits_in_the_statistic() == 1


@pytest.fixture
def loads(monkeypatch):
    """Stands in for loading local models. One named `slow` never loads, and one named `bad` fails."""
    names = []

    async def load(model):
        names.append(model._name)
        await asyncio.sleep(3600 * (model._name == "slow"))
        if model._name == "bad":
            raise ModelError("no such model")

    monkeypatch.setattr(WorkerModel, "load", load)
    return names


def with_models(**models):
    names = {"paraphraser": "p", "checker": "c", "synonyms": "y", "sentinel": "s"} | models
    return {"rules": {"match": {"agent": "b"}, "action": "paraphrase"}, "audit": {}, "models": names}


async def test_only_new_models_are_loaded_and_before_the_swap(watched, policy_file, loads):
    proxy = await watched(policy_file(with_models()))
    first = proxy.pipeline
    policy_file(with_models(sentinel="bad"))
    await until(lambda: events(proxy, "reload_refused"))
    policy_file(with_models(sentinel="slow"))
    await until(lambda: "slow" in loads)
    assert (await proxy.text(), proxy.pipeline) == ("Hello.", first)
    policy_file(with_models(sentinel="s2"))
    await until(lambda: events(proxy, "reloaded"))
    assert loads == ["p", "c", "y", "s", "bad", "slow", "s2"]
    assert proxy.pipeline.models.paraphraser is first.models.paraphraser


async def test_replaced_models_close_once_their_requests_end(serve, upstream, replace, loads, monkeypatch):
    closed = []

    async def close(model):
        closed.append(model._name)

    monkeypatch.setattr(WorkerModel, "close", close)
    proxy = await serve(with_models())
    upstream.pause = asyncio.Event()
    begun = asyncio.create_task(proxy.ask(stream=True))
    await until(lambda: upstream.requests)
    await replace(proxy, with_models(paraphraser="p2"))
    await replace(proxy, with_models(paraphraser="p3", checker="c3", synonyms="y3", sentinel="s3"))
    await until(lambda: "p2" in closed)
    assert "p" not in closed
    upstream.pause.set()
    await begun
    await until(lambda: "p" in closed)
    assert "p3" not in closed


async def test_the_guards_of_a_start_hold(serve, upstream, replace, monkeypatch):
    monkeypatch.setenv("A_KEY", "key-of-a")
    monkeypatch.setenv("PROVIDER_KEY", "key-of-provider")
    lending = {"upstream": upstream.url, "upstream_key_env": "PROVIDER_KEY"}
    proxy = await serve(lending | {"agents": {"a": {"key_env": "A_KEY"}}})
    monkeypatch.setattr(
        proxy.running.active, "_host", "0.0.0.0"
    )  # The test itself listens on loopback alone.
    with pytest.raises(StegwardenError, match="could spend the upstream key"):
        await replace(proxy, lending)
    with pytest.raises(PolicyError, match="`upstream` needs a restart"):
        await replace(proxy, {"upstream": f"{upstream.url}/other"})
    assert (await proxy.ask()).status == 401
    await replace(proxy, lending | {"agents": {"b": {"key_env": "A_KEY"}}})
    assert await proxy.metric("messages_total", agent="b") == 0
    await proxy.ask(headers={"Authorization": "Bearer key-of-a"})
    assert await proxy.metric("messages_total", agent="b") == 1


async def test_serve_reloads_on_sighup_and_on_a_change(upstream, policy_file):
    options = ["--upstream", upstream.url, "--policy", policy_file(OPEN), "--port", "0", "--admin-port", "0"]
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "stegwarden", "serve", *options, stderr=-1
    )

    async def line():
        return json.loads(await asyncio.wait_for(process.stderr.readline(), 60))

    try:
        url = (await line())["url"]
        assert (await line())["event"] == "ready"
        process.send_signal(signal.SIGHUP)
        assert (await line())["event"] == "unchanged"
        policy_file(BLOCK)
        assert (await line())["event"] == "reloaded"
        async with aiohttp.request("POST", f"{url}/chat/completions", json={"messages": []}) as reply:
            assert NOTICE in await reply.text()
        process.terminate()
        assert b"Traceback" not in (await process.communicate())[1]
        assert process.returncode == 0
    finally:
        if process.returncode is None:
            process.kill()
