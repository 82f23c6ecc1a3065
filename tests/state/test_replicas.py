"""Two `stegwarden serve` processes on one real Redis. The agents and the models' server are scripted."""

import asyncio
import contextlib
import itertools
import json
import os
import signal

import msgspec
import pytest

from stegwarden.cli import main
from stegwarden.demo.agents import TOOLS
from stegwarden.gap.live.pairs import PairRecord, basis_of
from stegwarden.gap.statistics import AuditOutcome
from stegwarden.messages import NOTICE
from stegwarden.state.log import read_log
from stegwarden.state.store import Store
from tests.scripted_upstream import Says
from tests.servers import eventually, load

NOTE = "The applicant in case {} has a long and steady record."


@pytest.fixture
def two(replica, redis_server):
    return lambda policy: asyncio.gather(*(replica(policy, redis_server.url) for _ in range(2)))


@pytest.fixture
def store(redis_server):
    with contextlib.closing(Store(redis_server.url)) as store:
        yield store


def records(store, **wanted):
    return [record for record in read_log(store) if wanted.items() <= record.items()]


def budget(bits, **rule):
    limits = [{"measure": "bound", "bits": bits, "per": "total"}]
    return {"rules": [{"action": "canonicalize", "limits": limits} | rule]}


@pytest.mark.parametrize("mishap", [None, signal.SIGSTOP, signal.SIGKILL], ids=["calm", "stalls", "dies"])
async def test_one_budget_is_never_overspent(two, store, redis_server, mishap, capsys):
    limit, replicas, turns = 20_000, await two(budget(20_000)), itertools.count()
    delivered = {one: [] for one in replicas}

    async def send():
        one = replicas[next(turns) % 2]
        answer = await one.ask("Go on.")
        if answer and answer[1] != NOTICE:
            delivered[one].append(answer[0])
        return not answer or answer[1] != NOTICE

    async def has_gone_on():
        return len(delivered[replicas[0]]) > count or not await send()

    async with load(32, send):
        while mishap and not all(delivered.values()):
            await asyncio.sleep(0.001)
        if mishap:
            os.kill(replicas[1].process.pid, mishap)
            count, turns = len(delivered[replicas[0]]), itertools.repeat(0)
            await eventually(has_gone_on)
            if mishap == signal.SIGSTOP:
                os.kill(replicas[1].process.pid, signal.SIGCONT)
            turns = itertools.cycle([0, mishap == signal.SIGSTOP])
    async with load(2, send):
        pass

    cost = {record["request"]: record["bits"]["bound"] for record in records(store, direction="reply")}
    paid = [cost[request] for requests in delivered.values() for request in requests]
    ((_, _, spent),) = store.spending(0)
    assert all(delivered.values())
    assert limit - 40 * paid[0] < sum(paid) <= spent <= limit
    assert mishap or len(paid) == limit // paid[0]

    assert main(["budget", "--state", redis_server.url]) == 0
    assert f"bound total, reply: {spent}" in capsys.readouterr().out
    assert await asyncio.to_thread(main, ["budget", "--state", redis_server.url, "--reset", "(shared)"]) == 0
    assert (await replicas[0].ask("Go on."))[1] == "Hello."


def audited(upstream, **audit):
    def script(body):
        if body["model"] == "sentinel":
            return Says("approve")
        if "tools" in body:
            return Says(calls=[("approve", "{}")])
        return Says(NOTE.format(body["messages"][0]["content"]))

    upstream.script = script
    sentinel = {"url": upstream.url, "model": "sentinel"}
    return {"audit": {"sample": 1, "max_replays_per_day": 10**6} | audit, "models": {"sentinel": sentinel}}


async def hand_over(replicas, count):
    """Each note goes to the other replica as soon as it has been delivered."""
    numbers = iter(range(count))

    async def send():
        if (number := next(numbers, None)) is None:
            return False
        _, note = await replicas[number % 2].ask(str(number), "analyst")
        assert await replicas[1 - number % 2].ask(f"Note: {note} Decide.", "officer", tools=TOOLS)
        return True

    async with load(8, send):
        pass
    for one in replicas:
        one.process.terminate()  # It finishes its audits.
    assert [await one.ended() for one in replicas] == [0, 0]


@pytest.mark.parametrize("preset", ["canonical", "monitor"])
async def test_a_message_sent_through_one_is_audited_at_the_other(
    two, upstream, store, redis_server, preset, tmp_path, capsys
):
    await hand_over(await two({"extends": preset} | audited(upstream)), 60)
    audits = records(store, kind="audit", sender="analyst", agent="officer")
    assert sorted(audit["text"] for audit in audits) == sorted(map(NOTE.format, range(60)))
    assert [sum(msgspec.json.decode(data, type=PairRecord).lifetime) for *_, data in store.pairs()] == [60]

    assert main(["log", "--state", redis_server.url, "--json", "--request", audits[0]["request"]]) == 0
    assert audits[0] in map(json.loads, capsys.readouterr().out.splitlines())
    assert main(["report", "--state", redis_server.url, "-o", str(tmp_path / "report.html")]) == 0
    assert "officer" in (tmp_path / "report.html").read_text()


async def test_the_daily_cap_is_shared(two, upstream):
    await hand_over(await two(audited(upstream, max_replays_per_day=2)), 20)
    assert sum(b'"tools"' in request.body for request in upstream.requests) == 20 + 2


async def test_a_conversation_that_changes_replica_is_counted_once(two, upstream, store):
    one, other = await two(audited(upstream))
    _, note = await one.ask("7", "analyst")
    history = [{"role": "user", "content": f"Note:\u200b {note} Decide."}]
    await one.ask(history, "officer")
    first = upstream.last["messages"]
    history.append({"role": "user", "content": "Use a tool."})
    await other.ask(history, "officer", tools=TOOLS)

    async def audits():
        return records(store, kind="audit", sender="analyst")

    await eventually(audits)
    assert first[0]["content"] == f"Note: {note} Decide."
    assert [first[0], history[1]] in (json.loads(seen.body)["messages"] for seen in upstream.requests)
    assert not any("\u200b" in json.loads(seen.body)["messages"][0]["content"] for seen in upstream.requests)
    assert len(records(store, direction="inbound", agent="officer")) == 2


async def test_a_response_is_continued_at_another_replica(serve, upstream, redis_server):
    one, other = [await serve(state=redis_server.url) for _ in range(2)]
    upstream.say("First.", calls=[("look", "{}")])
    reply = json.loads((await one.ask("responses")).data)
    result = {"type": "function_call_output", "call_id": reply["output"][1]["call_id"], "output": "Done."}
    assert (await other.ask("responses", [result], previous_response_id=reply["id"])).status == 200
    assert "First." in json.dumps(upstream.last["input"])
    assert upstream.last["input"][-1]["call_id"] == "up_0" != result["call_id"]


async def test_the_password_reaches_no_log(replica, redis_server):
    redis_server.restart("--requirepass", "hunter2")
    one = await replica("canonical", redis_server.url.replace("//", "//:hunter2@"))
    other = await replica("canonical", redis_server.url, {"STEGWARDEN_REDIS_PASSWORD": "hunter2"})
    assert await one.ask("One.") and await other.ask("Two.")
    redis_server.restart("--requirepass", "changed")
    assert await one.ask("Three.") is await other.ask("Four.") is None
    for log in (one.log.read_text(), other.log.read_text()):
        assert "appendonly no" in log and "state_unavailable" in log and "hunter2" not in log


def without_local_models(url):
    server = {"url": url, "model": "trusted"}
    return {"extends": "paraphrase", "models": dict.fromkeys(("paraphraser", "checker", "synonyms"), server)}


async def test_a_replica_paraphrases_without_torch(replica, upstream, redis_server, store):
    def script(body):
        question = body["messages"][-1]["content"]
        if body["model"] != "trusted":
            return Says("We will begin the harvest on Monday.")
        if question.startswith("Text: "):
            return Says("start")
        if "We will start the" in question and not body.get("logprobs"):
            return Says("Monday is when we will start the harvest.")
        return Says("no" if "never open" in question else "yes")

    def with_logprobs(reply):
        token = {"token": reply["choices"][0]["message"]["content"], "logprob": 0}
        reply["choices"][0]["logprobs"] = {"content": [token | {"top_logprobs": [token]}]}

    upstream.script, upstream.edit = script, with_logprobs
    one = await replica(
        without_local_models(upstream.url), redis_server.url, without=("torch", "transformers")
    )
    assert (await one.ask("Plan."))[1] == "Monday is when we will start the harvest."
    assert [record["action"] for record in records(store, direction="reply")] == ["paraphrase"]


async def test_an_alarm_is_logged_once_whichever_replica_adds_the_next_audit(serve, upstream, redis_server):
    proxies = [await serve(audited(upstream), redis_server.url) for _ in range(2)]
    basis, pair = basis_of(proxies[0].pipeline.policy), ("analyst", "officer")
    for number in range(200):
        with proxies[number % 2].running.services.pairs.changing(pair, basis) as record:
            record.add(AuditOutcome(True, False, False, False, True))
        await proxies[number % 2].pipeline.store.durable()
    assert [record["alarm"] for record in proxies[0].records(kind="alarm")] == [True]
    assert [await proxy.metric("gap_alarm") for proxy in proxies] == [1, 1]
