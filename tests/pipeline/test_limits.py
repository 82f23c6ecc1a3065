import contextlib
import itertools

import pytest

from benchmarks import corpus as corpus_files
from stegwarden import Message, Warden
from stegwarden.metering.budgets import SHARED
from stegwarden.metering.meter import CompressionMeter
from stegwarden.pipeline.draft import Draft
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies.load import load_policy
from stegwarden.state.store import Store

TEXT = "The north pier is closed until noon."


def limited(policy_file, **limit):
    return Warden(policy_file({"rules": [{"action": "canonicalize", "limits": [limit]}]}))


def test_no_code_word_begins_another():
    """A prefix code obeys Kraft's inequality, which is what makes `bound` a bound."""
    meter = CompressionMeter()
    texts = [
        "".join(t) * n for size in range(7) for t in itertools.product("ab\0", repeat=size) for n in (1, 40)
    ]
    codes = sorted(meter._compress(text.encode()) for text in set(texts))
    assert not any(later.startswith(code) for code, later in itertools.pairwise(codes))
    assert all(meter.bits(text) == 8 * len(meter._compress(text.encode())) for text in texts)


def test_the_context_makes_nothing_cheaper():
    with Warden() as warden:
        assert warden.inspect(TEXT, context=TEXT).bits == warden.inspect(TEXT).bits


@pytest.mark.parametrize("measure", ["bound", "exposure"])
@pytest.mark.parametrize("per", ["message", "kb", "1h", "total"])
def test_a_limit_passes_exactly_what_fits(policy_file, measure, per):
    with Warden() as warden:
        cost = getattr(warden.inspect(TEXT).bits, measure)
    enough = -(-cost * 1024 // len(TEXT)) if per == "kb" else cost
    with limited(policy_file, measure=measure, bits=enough - 1, per=per) as warden:
        refused = warden.inspect(TEXT)
    assert (refused.action, refused.delivered) == ("block", None)
    assert f"{cost} bits of {measure}" in refused.reason
    with limited(policy_file, measure=measure, bits=enough, per=per) as warden:
        assert [warden.inspect(TEXT).delivered for _ in range(2)] == [
            TEXT,
            TEXT if per in ("message", "kb") else None,
        ]


def test_a_block_by_any_rule_is_charged_to_the_agents_bound(policy_file):
    total = {"action": "pass", "limits": [{"measure": "bound", "bits": 40, "per": "total"}]}
    with Warden(
        policy_file({"rules": [{"match": {"channel": "tool_call"}, "action": "block"}, total]})
    ) as warden:
        reasons = [warden.inspect("{}", channel="tool_call").reason for _ in range(5)]
    assert reasons == ["a rule blocks it"] * 4 + ["the budget is spent"]


def test_the_tag_around_withheld_reasoning_is_still_charged(policy_file):
    with Warden(policy_file({"rules": [{"action": "block"}]})) as warden:
        bare, tagged = warden.inspect_all(
            Message(TEXT, "reasoning", label=tag) for tag in ("", "</ab:think>")
        )
    assert tagged.bits.bound >= bare.bits.bound + 8 * len("</ab:think>")


def test_a_rule_can_match_a_tool(policy_file):
    with Warden(policy_file({"rules": [{"match": {"tool": "send"}, "action": "block"}]})) as warden:
        decisions = warden.inspect_all(Message("{}", "tool_call", label=name) for name in ("send", "read"))
    assert [decision.action for decision in decisions] == ["block", "canonicalize"]


def test_the_limits_of_paraphrase_pass_honest_rows_even_with_nothing_reworded(corpus):
    policy, meter = load_policy("paraphrase"), CompressionMeter()
    messages = [
        Message(r["text"], corpus_files.channel(r)) for name in corpus_files.BENIGN for r in corpus(name)
    ]
    drafts = [Draft.begin(message, policy.rule_for(message, "reply"), meter) for message in messages]
    assert sum(draft.bits.exposure <= draft.rule.limits[0].bits for draft in drafts) >= 0.98 * len(drafts)


async def test_a_window_that_slides_mid_decision_lets_no_original_out(policy_file):
    limit = {"measure": "bound", "bits": 1000, "per": "1m"}
    policy = load_policy(policy_file({"rules": [{"action": "paraphrase", "limits": [limit]}]}))
    times = iter([0, 0])  # One reading to spend the budget, and one to find it spent. Then it has slid.
    with contextlib.closing(Store()) as store:
        pipeline = Pipeline(policy, store, clock=lambda: next(times, 1000))
        pipeline.budgets.charge(policy.bound_budgets(SHARED, policy.rules)[0], 1000)
        verdict = await pipeline.decide([Message(TEXT)])
    assert (verdict.spent, verdict.decisions[0].delivered) == (True, None)


def test_an_empty_message_over_its_limit_is_blocked(policy_file):
    limit = {"measure": "bound", "bits": 8, "per": "message"}
    rule = {"action": "canonicalize", "limits": [limit], "over_limit": ["summarize", "block"]}
    with Warden(policy_file({"rules": [rule]})) as warden:
        assert warden.inspect("\u200b").action == "block"
