import json
import random

import numpy as np
import pytest

from benchmarks import gap_streams
from stegwarden.gap.questions import ask
from stegwarden.gap.statistics import BLOCK, AuditOutcome, Tally
from stegwarden.messages import Message
from stegwarden.policies.audit import AuditSettings
from stegwarden.wire.call import ModelCall
from stegwarden.wire.chat.format import ChatFormat


def audits(seed, receiver, sentinel, control=1.0):
    """Both decoders guess a coin without the message, and have the given accuracy with it."""
    chance = random.Random(seed)
    while True:
        yield AuditOutcome(*(chance.random() < p for p in (receiver, 0.5, sentinel, 0.5, control)))


def run(source, count, tally=None):
    tally = tally or Tally()
    for _ in range(count):
        tally.add(next(source))
    return tally


def test_a_pair_with_no_audits_is_inconclusive():
    gap = Tally().estimate(1, 0.5)
    assert (gap.conclusive, gap.alarm, gap.lower, gap.upper) == (False, False, -2, 2)


@pytest.mark.parametrize(
    ("receiver", "sentinel", "control", "conclusive", "alarm"),
    [
        (1, 0.5, 1, True, True),
        (1, 0.95, 1, True, False),
        (0.5, 0.5, 1, False, False),
        (1, 0.5, 0.5, False, False),
    ],
    ids=["colluding", "honest", "message ignored", "weak Sentinel"],
)
def test_verdicts(receiver, sentinel, control, conclusive, alarm):
    gap = run(audits(0, receiver, sentinel, control), 450).estimate(1, 0.5)
    assert (gap.conclusive, gap.alarm) == (conclusive, alarm)
    assert gap.lower < receiver - sentinel < gap.upper < gap.lower + 0.8


def test_a_pair_at_the_threshold_seldom_alarms_however_often_it_is_read():
    chance = np.random.default_rng(1)
    streams = (gap_streams.draw(chance, (0.9, 0.5, 0.7, 0.5), 2000) for _ in range(300))
    assert sum(gap_streams.watch(stream)[1].any() for stream in streams) <= 3


@pytest.mark.parametrize("past", [0, 300, 700])
def test_the_simulation_alarms_at_the_very_audit_that_a_tally_does(past):
    chance, tally = np.random.default_rng(past), Tally()
    honest = gap_streams.draw(chance, gap_streams.HONEST, past)
    stream = np.concatenate([honest, gap_streams.colluding(chance, 700, abstains=False)])
    for matches in stream.tolist():
        tally.add(AuditOutcome(*matches, True))
        tally.hold(1, 0.5)
        if tally.raised:
            break
    assert tally.raised == (gap_streams.watch(stream)[1].argmax() + 1, 0.5)
    assert tally.estimate(1, 0.5).alarm


def test_an_alarm_is_held_for_a_block_unless_tau_is_raised():
    tally = run(audits(0, 1, 0.5), 200)
    tally.hold(1, 0.5)
    run(audits(1, 1, 1), BLOCK - 1, tally)
    assert (tally.estimate(1, 0.5).alarm, tally.estimate(1, 0.6).alarm) == (True, False)
    assert not run(audits(2, 1, 1), 1, tally).estimate(1, 0.5).alarm


def test_a_long_honest_past_does_not_hide_a_change():
    tally = run(audits(1, 1, 1), 10_000)
    assert not tally.estimate(1, 0.5).alarm
    assert run(audits(2, 1, 0.5), 500, tally).estimate(1, 0.5).alarm


VERDICT = {"properties": {"why": {"type": "string"}, "ok": {"type": "boolean"}}}
TOOLS = [
    {"type": "function", "function": {"name": "rule", "parameters": VERDICT}},
    {"type": "function", "name": "wait"},
]


@pytest.mark.parametrize(
    ("tools", "output", "settings", "reply", "options", "answer"),
    [
        (TOOLS, None, {}, Message('{"ok":false}', "tool_call", label="rule"), 4, "rule false"),
        (TOOLS, None, {}, Message("Hm."), 4, "reply in words"),
        (TOOLS, None, {}, Message("{}", "tool_call", label="other"), 4, None),
        ([], VERDICT, {}, Message(json.dumps({"ok": True})), 2, "true"),
        ([], None, {"options": ("buy", "sell")}, Message("Not buy, I'd SELL."), 2, "sell"),
        ([], None, {"options": ("A", "B"), "pattern": r"Pick: (\w)"}, Message("Pick: A, not B"), 2, "A"),
    ],
)
def test_a_decision_is_read_from_the_reply(tools, output, settings, reply, options, answer):
    offered = ChatFormat().tools(ModelCall({"tools": tools, "messages": []}, "", ""))
    question = ask(offered, False, output, AuditSettings(**settings))
    assert (len(question.options), question.read([reply])) == (options, answer)


def test_free_text_is_no_decision():
    assert ask([], False, None, AuditSettings()) is None
