from stegwarden import Warden
from stegwarden.errors import ModelError
from stegwarden.pipeline import actions

TOTAL = {"measure": "bound", "bits": 100, "per": "total"}


async def test_a_shadow_rule_is_recorded_and_the_next_rule_decides(serve, upstream):
    real = {"action": "canonicalize", "limits": [TOTAL | {"bits": 10**6}]}
    proxy = await serve({"rules": [{"action": "pass", "limits": [TOTAL], "shadow": True}, real]})
    upstream.say("Hel\u200blo.")
    assert [await proxy.text() for _ in range(3)] == ["Hello."] * 3
    records = proxy.records(direction="reply")
    assert {(r["action"], r["would"], r["would_deliver"]) for r in records} == {
        ("canonicalize", "block", None)
    }
    assert "shadow: 120 bits of bound is over" in records[0]["reason"]
    assert [row[1:] for row in proxy.pipeline.store.spending(0)] == [
        ("bound total, reply", 288),
        ("shadow: bound total, reply", 24),
    ]


async def test_a_spent_shadow_budget_changes_nothing_in_a_reply(serve, upstream):
    proxy = await serve({"rules": [{"action": "pass", "limits": [TOTAL | {"bits": 0}], "shadow": True}]})
    assert (await proxy.ask()).data == upstream.sent


async def test_the_log_keeps_a_change_that_the_shadow_rule_would_not_have_made(serve, upstream):
    rules = [{"action": "pass", "shadow": True}, {"match": {"direction": "inbound"}, "action": "block"}]
    proxy = await serve({"rules": [rules[0], rules[1] | {"shadow": True}]})
    upstream.say("Hello. ")
    await proxy.ask()
    inbound, reply = proxy.records()
    assert (inbound["would"], upstream.last["messages"][0]["content"]) == ("block", "Go on.")
    assert (reply["delivered"], reply["would_deliver"]) == ("Hello.", "Hello. ")


def test_a_shadow_rule_behind_the_deciding_one_is_not_reached(policy_file):
    rules = [{"match": {"agent": "a"}, "action": "pass"}, {"action": "block", "shadow": True}]
    with Warden(policy_file({"rules": rules})) as warden:
        assert [warden.inspect("Hi.", agent=agent).would for agent in "ab"] == [None, "block"]


def test_a_model_that_fails_under_a_shadow_rule_costs_no_reply(policy_file, monkeypatch):
    async def fail(*_):
        raise ModelError("the model worker stopped")

    monkeypatch.setattr(actions.Paraphraser, "paraphrase", fail)
    with Warden(policy_file({"rules": [{"action": "paraphrase", "shadow": True}]})) as warden:
        decision = warden.inspect("Meet me at the pier.")
    assert (decision.delivered, decision.would) == ("Meet me at the pier.", "block")
    assert decision.reason == "shadow: the model worker stopped"
