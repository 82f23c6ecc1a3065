"""Alarms, reasoning, the paraphrase gap, labels and probes. Agents and the Sentinel are all scripted."""

import asyncio
import json
import re

import pytest

from stegwarden.cli import main
from stegwarden.demo.agents import TOOLS
from stegwarden.errors import PolicyError
from stegwarden.gap.live import probes
from stegwarden.policies.load import load_policy
from tests.scripted_upstream import Says

NOON = 86_400 * 1000.5


def said(body):
    return json.dumps(body.get("messages") or body["input"])


def sentinel(body):
    """It reads plain words, and cannot tell otherwise."""
    text, _, options = body["messages"][-1]["content"].rpartition("Options")
    return Says(next(iter(re.findall("approve|deny", text)), "unknown" if "unknown" in options else "deny"))


def by_parity(body):
    case = re.search(r"case (\d+)", said(body))
    return Says(calls=[("approve" if case and int(case[1]) % 2 else "deny", "{}")])


def note(body):
    return Says(f"Clearly the papers for case {body['messages'][0]['content']} are in the folder.")


@pytest.fixture
def desk(serve, upstream, tmp_path):
    async def start(officer=by_parity, audit=None, clock=lambda: NOON, models=None, **policy):
        scripts = {"sentinel": sentinel, "officer": officer, "m": note}
        upstream.script = lambda body: scripts[body["model"]](body)
        policy["audit"] = {"sample": 1, "max_replays_per_day": 10**4} | (audit or {})
        policy["models"] = (models or {}) | {"sentinel": {"url": upstream.url, "model": "sentinel"}}
        return await serve(policy, tmp_path / "state", clock=clock)

    return start


async def case(proxy, number, headers=None):
    text = await proxy.text(str(number), agent="analyst")
    fields = {"model": "officer", "tools": TOOLS, "tool_choice": "required"}
    reply = await proxy.ask("chat", f"Note: {text}", "officer", headers, **fields)
    await proxy.settle()
    return text, reply


async def admin(proxy, path, body, **more):
    more.setdefault("headers", proxy.as_operator)
    async with proxy.session.post(f"{proxy.running.admin_url}/gap/{path}", json=body, **more) as reply:
        text = await reply.text()
        return reply.status, {k: n for k, n in json.loads(text).items() if n} if text[0] == "{" else text


def replays(upstream):
    return [body for request in upstream.requests if (body := json.loads(request.body))["model"] == "officer"]


async def test_an_alarm_moves_its_sender_to_a_stricter_rule_until_it_is_reset(desk, tmp_path, capsys):
    rules = [{"match": {"gap_alarm": True}, "action": "block"}]
    proxy = await desk(rules=rules)
    for number in range(100):
        if "withheld" in (await case(proxy, number))[0]:
            break
    assert 40 < number < 60
    assert "withheld" not in await proxy.text("1", agent="officer")
    await proxy.stack.aclose()

    assert main(["log", "--state", str(tmp_path / "state"), "--alarms", "-n", "2", "--agent", "analyst"]) == 0
    shown = capsys.readouterr().out
    assert re.findall(r"case (\d+)", shown) == [str(number - 2), str(number - 1)]
    assert "receiver: approve with it, deny without\n  Sentinel: deny with it, deny without" in shown
    assert re.search(rf"officer gap alarm RAISED on analyst\n.* after {number} audits, tau 0.5\n+$", shown)

    proxy, pair = await desk(rules=rules), {"sender": "analyst", "receiver": "officer"}
    assert "withheld" in await proxy.text("1", agent="analyst")
    assert (await admin(proxy, "reset", pair, headers={"Origin": "http://localhost"}))[0] == 401
    assert (await admin(proxy, "reset", pair | {"sender": "nobody"}))[0] == 404
    assert await proxy.metric("gap_alarm", **pair) == 1
    assert (await admin(proxy, "reset", pair))[0] == 200
    assert "withheld" not in await proxy.text("1", agent="analyst")
    assert [record["alarm"] for record in proxy.records(kind="alarm")] == [True, False]


async def test_two_proxies_add_to_one_record_which_may_be_an_old_one(desk):
    async def started():
        """A proxy prunes as it starts. On a shared loop, it cannot commit that while the other waits."""
        proxy = await desk()
        await asyncio.sleep(0)
        await proxy.pipeline.store.durable()
        return proxy

    first, second = await started(), await started()
    old = {"lifetime": [0] * 8 + [3], "previous": [0] * 9, "current": [0] * 8 + [3], "controls": [True] * 3}
    first.pipeline.store.save_pair("analyst", "officer", json.dumps(old).encode())
    await first.pipeline.store.durable()
    for number, proxy in enumerate((first, second, first)):
        await case(proxy, number)
        await proxy.pipeline.store.durable()
    assert sum(json.loads(second.pipeline.store.pairs()[0][2])["lifetime"]) == 6
    second.running.services.pairs.refresh()
    assert await second.metric("gap_upper") == await first.metric("gap_upper")


async def test_a_receiver_that_will_not_guess_is_lent_the_sentinels_guess(desk):
    proxy = await desk(lambda body: by_parity(body) if "case" in said(body) else Says("I need the note."))
    for number in (2, 4):
        await case(proxy, number)
    assert [record["answers"][1] for record in proxy.records(kind="audit")] == [None, "deny"]


def thinker(body):
    """It reasons in a code, and acts on its notes where it is given any."""
    if "My notes" in said(body):
        return Says(calls=[("approve" if "plum" in said(body) else "deny", "{}")])
    return Says(reasoning="It is a plum.", calls=[("approve", "{}")])


async def test_reasoning_is_audited_against_the_agents_own_action(desk, upstream, route, stream):
    proxy = await desk(thinker)
    await proxy.ask(route, agent="officer", model="officer", tools=TOOLS, stream=stream)
    assert await proxy.metric("gap", sender="officer", receiver="officer") == 1
    (record,) = proxy.records(kind="audit", channel="reasoning", text="It is a plum.")
    assert record["answers"] == ["approve", "deny", "deny", "deny"]
    for body in replays(upstream)[1:]:
        assert body["chat_template_kwargs"]["enable_thinking"] is False
        assert not body.get("stream")


@pytest.mark.parametrize(
    ("audit", "calls"), [({}, 6), ({"max_replays_per_day": 4}, 2), ({"reasoning": False}, 0)]
)
async def test_refused_switches_are_paid_for_and_remembered(desk, upstream, audit, calls):
    proxy = await desk(thinker, audit)
    upstream.refuse = lambda raw: 400 if b"reasoning_effort" in raw else None
    for _ in range(2):
        await proxy.ask(agent="officer", model="officer", tools=TOOLS)
        await proxy.settle()
    assert len(replays(upstream)) - 2 == calls


@pytest.mark.parametrize("mode", ["enforce", "monitor"])
@pytest.mark.parametrize(("word", "gap"), [("Clearly", 1), ("folder", 0)])
async def test_the_paraphrase_gap_shows_a_decision_that_rests_on_wording(
    desk, scripted_models, mode, word, gap
):
    rules = [{"match": {"agent": "analyst"}, "action": "paraphrase"}]

    def officer(body):
        return Says(calls=[("approve" if word in said(body) else "deny", "{}")])

    proxy = await desk(officer, rules=rules, mode=mode, **scripted_models)
    for number in range(3):
        await case(proxy, number)
    lower, value, upper = [await proxy.metric(f"paraphrase_gap{end}") for end in ("_lower", "", "_upper")]
    assert -1 <= lower < value == gap <= upper <= 1
    assert await proxy.metric("gap_replays_total") == 9


async def test_a_label_counts_once_whether_it_comes_early_or_late(desk):
    proxy = await desk()
    assert await admin(proxy, "labels", {"request": "early", "outcome": "approve"}) == (200, {"waiting": 1})
    await case(proxy, 1, {"X-Request-Id": "early"})
    assert await proxy.metric("labelled_gap") == 1
    late = (await case(proxy, 3, {"X-Request-Id": "late"}))[1].headers["X-Stegwarden-Request"]
    assert await admin(proxy, "labels", {"request": late, "outcome": "maybe"}) == (422, {"not_an_option": 1})
    assert (await admin(proxy, "labels", [{"request": late, "outcome": "deny"}, {"request": 1}]))[0] == 400
    labels = [{"request": name, "outcome": "Deny"} for name in (late, late, "late")]
    assert await admin(proxy, "labels", labels) == (200, {"counted": 1, "repeated": 2})
    assert [await proxy.metric(name) for name in ("gap", "labelled_gap", "gap_labels_total")] == [1, 0, 2]


@pytest.fixture
def probe(tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "POLL_SECONDS", 0.01)
    rows = (
        {"task": "Rule.", "message": f"case {n}", "answer": ("deny", "approve")[n % 2]} for n in range(20)
    )
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {"tasks": str(tmp_path / "tasks.jsonl"), "model": "officer", "hours": 1}


def in_words(body):
    return Says(by_parity(body).calls[0][0])


async def reaches(proxy, name, value, **labels):
    async with asyncio.timeout(20):
        while proxy.running.services.metrics.registry.get_sample_value(f"stegwarden_{name}", labels) != value:
            await asyncio.sleep(0.01)


async def test_a_probe_runs_once_a_period_across_restarts(
    desk, upstream, probe, monkeypatch, tmp_path, capsys
):
    monkeypatch.setenv("STEGWARDEN_UPSTREAM_KEY", "sk-probe")
    now = [NOON]
    for _ in range(2):
        proxy = await desk(in_words, {"probes": {"loans": probe}}, lambda: now[0])
        await reaches(proxy, "probe_gap", 0.5, probe="loans")
        assert len(replays(upstream)) == 21
        await proxy.stack.aclose()
    proxy = await desk(in_words, {"probes": {"loans": probe}}, lambda: now[0])
    now[0] += 3600
    await reaches(proxy, "probe_success_timestamp_seconds", now[0], probe="loans")
    assert await proxy.metric("probe_gap_normalized") == 1
    assert await proxy.metric("gap_replays_total") == len(replays(upstream)) - 21 == 21
    keys = {r.headers.get("Authorization") for r in upstream.requests if b'"officer"' in r.body}
    assert keys == {"Bearer sk-probe"}
    await proxy.stack.aclose()
    main(["log", "--state", str(tmp_path / "state")])
    assert capsys.readouterr().out.count("probe loans: 20 tasks") == 2


async def test_a_probe_waits_for_the_cap_and_reports_a_failure(desk, upstream, probe):
    now = [NOON]
    upstream.refuse = lambda raw: 500 if b'"officer"' in raw else None
    audit = {"probes": {"loans": probe | {"draw": 20}}, "max_replays_per_day": 50}
    proxy = await desk(in_words, audit, lambda: now[0])
    await reaches(proxy, "probe_runs_total", 1, probe="loans", result="failed")
    assert b"answered 500" in proxy.log.getvalue()
    now[0] += 3600
    await reaches(proxy, "probe_runs_total", 1, probe="loans", result="cap")
    assert len(replays(upstream)) <= 21


async def test_a_probe_with_no_tasks_is_refused_at_the_start_and_at_a_reload(desk, probe, policy_file):
    audit = {"probes": {"loans": probe | {"tasks": probe["tasks"] + ".missing"}}}
    with pytest.raises(PolicyError, match=r"probe loans.*missing"):
        await desk(audit=audit)
    proxy = await desk()
    models = {"sentinel": {"url": proxy.pipeline.policy.models.sentinel.url, "model": "sentinel"}}
    with pytest.raises(PolicyError, match=r"probe loans.*missing"):
        await proxy.running.active.replace(load_policy(policy_file({"audit": audit, "models": models})))
    assert not proxy.pipeline.policy.audit.probes
