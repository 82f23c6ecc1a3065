"""What `choose` delivers and charges, with a scripted chooser whose candidates are numbered."""

import json

import pytest

from stegwarden import Message, Warden
from stegwarden.messages import NOTICE
from stegwarden.metering.meter import FRAME_BITS, CompressionMeter
from stegwarden.models.local import WorkerModel
from stegwarden.pipeline import actions


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    seen = []

    async def choose(self, text, public, count):
        seen.append(public)
        return f"Pier {text[0]}." if text[0].isdigit() and int(text[0]) < count else None

    async def load(self):
        pass

    monkeypatch.setattr(actions.Chooser, "choose", choose)
    monkeypatch.setattr(WorkerModel, "load", load)
    return seen


def choosing(**settings):
    schemas = {"tools": {"vote": {"type": "boolean"}, "say": {"type": "string"}}}
    return {"rules": [{"action": "choose", "choose": {"context": "Piers."} | settings}], "schemas": schemas}


@pytest.mark.parametrize(("count", "bits"), [(1, 1), (3, 2), (4, 3), (7, 3), (8, 4)])
def test_krafts_inequality(policy_file, shown, count, bits):
    texts = ["", " ", "Neither.", *(f"{n}{rest}" for n in range(10) for rest in ("", " is the pier"))]
    with Warden(policy_file(choosing(candidates=count))) as warden:
        decisions = warden.inspect_all(Message(text, context="The key is zebra.") for text in texts)
    costs = {d.delivered: d.bits.bound - FRAME_BITS for d in decisions if d.action == "choose"}
    assert costs == dict.fromkeys(["", *(f"Pier {n}." for n in range(count))], bits)
    assert sum(2**-cost for cost in costs.values()) <= 1
    assert {(d.action, d.bits.exposure) for d in decisions} == {("choose", 0), ("block", 0)}
    assert set(shown) == {"Piers."}


def test_candidates_that_the_sender_can_steer_are_charged_in_full(policy_file, shown):
    with Warden(policy_file(choosing(sees_last_turn=True))) as warden:
        decision = warden.inspect("2", context="Which?")
    assert (decision.bits.bound, decision.bits.exposure) == (
        FRAME_BITS + CompressionMeter().bits("Pier 2."),
        0,
    )
    assert shown == ["Piers.\n\nWhich?"]


def test_all_but_prose_and_pinned_choices_is_withheld(policy_file):
    calls = [Message(text, "tool_call", label=tool) for tool, text in (("say", '"2"'), ("other", "true"))]
    others = [*calls, Message("2", form="json"), Message("2", "tool_result"), Message("2", signed=True)]
    with Warden(policy_file(choosing())) as warden:
        vote, *rest = warden.inspect_all([Message("true", "tool_call", label="vote"), *others])
    assert (vote.delivered, vote.bits.bound) == ("true", FRAME_BITS + 3)
    assert [decision.delivered for decision in rest] == [None] * len(others)


async def test_the_envelope_carries_nothing_even_with_no_limit(serve, upstream):
    proxy = await serve(choosing())
    upstream.say("2, zebra")
    reply = json.loads((await proxy.ask()).data)
    assert reply["choices"][0]["message"]["content"] == "Pier 2."
    upstream.edit = lambda reply: reply["usage"].update(prompt_tokens=99)
    assert (reply["model"], reply["usage"]) == ("stegwarden", json.loads((await proxy.ask()).data)["usage"])
    upstream.say("zebra")
    assert await proxy.text() == NOTICE
