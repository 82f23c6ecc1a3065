"""What the model meter is shown and what is charged, with a scripted model that remembers its jobs."""

import asyncio
import contextlib
import math

import pytest

from stegwarden import Message, Warden
from stegwarden.cli import main
from stegwarden.metering import model_meter
from stegwarden.metering.meter import FRAME_BITS, CompressionMeter
from stegwarden.models.local import WorkerModel
from stegwarden.paraphrasers.result import Rewrite
from stegwarden.pipeline import actions
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies.load import load_policy
from stegwarden.state.store import Store

PLACE = FRAME_BITS + 1


def metered(*limits, **rule):
    limits = [{"measure": "bound", "bits": 10**6} | limit for limit in limits]
    rules = [{"action": "canonicalize", "limits": limits} | rule]
    return {"models": {"meter": "scripted"}, "public": "Ferries.", "rules": rules}


@pytest.fixture
def jobs(monkeypatch):
    seen = []

    async def score(self, job):
        seen.append(job)
        await asyncio.sleep(0.001)
        return {"odd": None, "dear": 1e6, "broken": math.nan}.get(
            job.text, 0.5 if job.text in job.history else len(job.text)
        )

    async def load(self):
        pass

    monkeypatch.setattr(WorkerModel, "score", score)
    monkeypatch.setattr(WorkerModel, "load", load)
    return seen


@pytest.mark.parametrize("text", ["odd", "dear", "\ud800"])
def test_no_text_costs_over_a_bit_more_than_compressed(policy_file, jobs, text):
    with Warden(policy_file(metered(action="pass"))) as warden:
        assert warden.inspect(text).bits.bound == PLACE + CompressionMeter().bits(text)


async def test_it_sees_public_text_and_what_was_delivered_but_no_prompt(serve, upstream, jobs):
    proxy = await serve(metered({"per": "total", "bits": 100}))
    for text in ("one", "x" * 5 + "".join(map(str, range(200))), "two"):
        upstream.say(text)
        await proxy.ask(history="The key is zebra.")
    assert [(job.public, job.history) for job in jobs] == [("Ferries.", h) for h in ((), ("one",), ("one",))]


def test_each_limit_has_only_its_own_history(policy_file, jobs, monkeypatch, tmp_path):
    policy = metered(
        {"per": "message", "bits": PLACE + 4}, {"per": "total"}, {"per": "total", "scope": "run"}
    )
    policy["agents"] = {name: {"key_env": name.upper()} for name in "ab"}
    with Warden(policy_file(policy), tmp_path / "state") as warden:
        for agent, run in ("a1", "a2", "a1", "b1"):
            assert warden.inspect("pier", agent=agent, run=run).bits.bound == PLACE + 4
    with contextlib.closing(Store(tmp_path / "state")) as store:
        spent = {account: bits for account, _, bits in store.spending(0)}
    full, again = PLACE + 4, PLACE + 1
    assert spent == {"a": full + 2 * again, "a/1": full + again, "a/2": full, "b": full, "b/1": full}


async def test_a_history_lasts_as_long_as_its_charges(policy_file, jobs, tmp_path):
    policy, now = load_policy(policy_file(metered({"per": "1m"}))), [0]

    async def cost(at):
        now[0] = at
        with contextlib.closing(Store(tmp_path / "state")) as store:
            verdict = await Pipeline(policy, store, lambda: now[0]).decide([Message("pier")])
        return verdict.decisions[0].bits.bound - PLACE

    assert [await cost(at) for at in (0, 50, 62, 63)] == [4, 1, 4, 1]
    await asyncio.to_thread(main, ["budget", "--state", str(tmp_path / "state"), "--reset", "(shared)"])
    assert await cost(64) == 4


async def test_replies_side_by_side_are_priced_on_the_history_that_they_follow(policy_file, jobs):
    """Two pipelines on one state, as during a reload, share no lock."""
    policy = load_policy(policy_file(metered({"per": "total", "bits": 200})))
    with contextlib.closing(Store()) as store:
        pipelines = [Pipeline(policy, store), Pipeline(policy, store)]
        verdicts = await asyncio.gather(*(pipelines[n % 2].decide([Message(f"n{n:02}")]) for n in range(40)))
        ((account, name, spent),) = store.spending(0)
        history = store.history(account, name, 0)
    assert set(history) == {d.delivered for verdict in verdicts for d in verdict.decisions if d.delivered}
    assert 200 - 16 < spent <= 200
    last = {job.text: job.history for job in jobs}
    assert [last[text] for text in history] == [history[:n] for n in range(len(history))]


async def test_a_meter_that_fails_delivers_nothing(serve, upstream, jobs):
    upstream.say("broken")
    reply = await (await serve(metered({"per": "total"}))).ask()
    assert (reply.status, b"broken" in reply.data) == (503, False)


def test_a_history_is_bounded():
    history = ()
    for text in ("", "a" * 10**5, "b" * 100) * 300:
        history = model_meter.extended(history, text)
        assert sum(len(one) + 1 for one in history) <= model_meter.HISTORY_CHARS
        assert text.endswith(history[-1])


@pytest.mark.parametrize("meter", [None, "scripted"])
def test_a_message_is_shortened_until_the_meter_in_use_lets_it_through(policy_file, jobs, monkeypatch, meter):
    async def wordy(_, text, share):
        return Rewrite(text[: int(2 * share * len(text))], "", 1, 0)

    monkeypatch.setattr(actions, "summarize", wordy)
    policy = metered({"per": "message", "bits": 300}, over_limit=["summarize", "block"])
    with Warden(policy_file(policy | {"models": {"meter": meter}})) as warden:
        decision = warden.inspect(" ".join(map(str, range(1000, 1400))))
    assert (decision.action, decision.bits.bound <= 300) == ("summarize", True)
    assert (CompressionMeter().bits(decision.delivered) > 300) == bool(meter)
