"""Prose in tool calls, with a scripted paraphraser that knows two sentences."""

import json

import pytest

from stegwarden import Warden
from stegwarden.messages import NOTICE
from stegwarden.metering.meter import CompressionMeter
from stegwarden.models.local import WorkerModel
from stegwarden.paraphrasers.rewrite import Paraphraser, Rewrite

OLD, ALIKE, NEW = "Find the late ferry.", "Seek the late ferry.", 'Look for the "delayed" boat.'
HARD = "This one has no rewrite."


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    async def paraphrase(self, text, context=""):
        return Rewrite(NEW, "", 1, 0) if text in (OLD, ALIKE) else Rewrite(text, text, 0, int(text == HARD))

    async def load(self):
        pass

    monkeypatch.setattr(Paraphraser, "paraphrase", paraphrase)
    monkeypatch.setattr(WorkerModel, "load", load)


def decide(policy, arguments, tool="send"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    with Warden(policy) as warden:
        return warden.inspect(text, channel="tool_call", tool=tool)


@pytest.mark.parametrize("preset", ["paraphrase", "strict"])
@pytest.mark.parametrize(
    ("tool", "reworded", "kept"),
    [
        ("delegate_work_to_coworker", ["task", "context"], ["coworker"]),
        ("ask_question_to_coworker", ["question", "context"], ["coworker"]),
        ("transfer_to_billing", ["task_description", "reason"], ["agent"]),
        ("any_agent", ["input", "task"], ["query", "content", "context"]),
        ("final_result", [], ["task", "input"]),
    ],
)
def test_the_presets_reword_delegations_and_nothing_else(preset, tool, reworded, kept):
    decision = decide(preset, dict.fromkeys(reworded + kept, OLD), tool)
    assert json.loads(decision.delivered) == dict.fromkeys(reworded, NEW) | dict.fromkeys(kept, OLD)
    assert decision.action == ("paraphrase" if reworded else "canonicalize")


def test_nested_strings_are_reworded_and_all_else_is_exposed(policy_file):
    policy = policy_file({"rules": [{"action": "paraphrase", "arguments": ["steps.note", "n", "path"]}]})
    rest = '"n":12345678901234567890.5,"note":"Find the late ferry.","path":"a  b\\n"'
    decision = decide(policy, f'{{{rest},"steps":[{{"note":["{OLD}"]}}]}}')
    assert decision.delivered == f'{{{rest},"steps":[{{"note":[{json.dumps(NEW)}]}}]}}'
    assert decision.bits.exposure == CompressionMeter().bits(f'{{{rest},"steps":[{{"note":[""]}}]}}')


@pytest.mark.parametrize("arguments", [{"task": HARD}, f"{{'task': '{OLD}'}}"])
def test_what_cannot_be_checked_is_exposed_or_withheld(arguments):
    decision = decide("paraphrase", arguments)
    assert decision.bits.exposure == CompressionMeter().bits(decision.delivered)
    assert decide("strict", arguments).action == "block"


def test_arguments_are_never_summarised(policy_file):
    limit = {"measure": "bound", "bits": 100, "per": "message"}
    rule = {"action": "summarize", "arguments": "task", "limits": limit, "over_limit": ["summarize", "block"]}
    assert decide(policy_file({"rules": [rule]}), {"task": OLD}).action == "block"


@pytest.mark.parametrize(
    ("schema", "paraphrase", "strict"),
    [
        ({"type": "string", "maxLength": 99}, NEW, NEW),
        ({"enum": [OLD]}, OLD, OLD),
        ({"maxLength": len(OLD)}, OLD, NOTICE),
        ({"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Find"}]}, OLD, NOTICE),
        ({"pattern": "("}, OLD, NOTICE),
    ],
)
async def test_a_call_stays_valid_against_the_requests_schema(
    serve, upstream, route, schema, paraphrase, strict
):
    parameters = {"properties": {"task": schema}, "$defs": {"Find": {"pattern": "^Find"}}}
    function = {"name": "send", "parameters": parameters}
    tools = [{"type": "function"} | ({"function": function} if route == "chat" else function)]
    upstream.say(calls=[("send", json.dumps({"task": OLD}))])
    for preset, expected in (("paraphrase", paraphrase), ("strict", strict)):
        reply = await (await serve(preset)).ask(route, tools=tools)
        assert expected.split()[0].encode() in reply.data


def test_items_that_must_differ_still_do(policy_file):
    pinned = {"tools": {"send": {"properties": {"task": {"type": "array", "uniqueItems": True}}}}}
    decision = decide(policy_file({"extends": "paraphrase", "schemas": pinned}), {"task": [OLD, ALIKE]})
    assert json.loads(decision.delivered) == {"task": [OLD, ALIKE]}
