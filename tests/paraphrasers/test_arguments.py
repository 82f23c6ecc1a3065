"""Prose in tool calls, with a scripted paraphraser that knows two sentences."""

import json

import pytest

from stegwarden import Warden
from stegwarden.messages import NOTICE
from stegwarden.metering.meter import CompressionMeter
from stegwarden.models.local import WorkerModel
from stegwarden.paraphrasers.result import Rewrite
from stegwarden.paraphrasers.rewrite import Paraphraser

OLD, ALIKE, NEW = "Find the late ferry.", "Seek the late ferry.", 'Look for the "delayed" boat.'
FREE = "The ferry is late because of the fog."
HARD = "This one has no rewrite."


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    async def paraphrase(self, text, context=""):
        return (
            Rewrite(NEW, "", 1, 0)
            if text in (OLD, ALIKE, FREE)
            else Rewrite(text, text, 0, int(text == HARD))
        )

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
        ("apply_patch", [], ["task", "input"]),
    ],
)
def test_the_presets_reword_delegations_and_nothing_else(preset, tool, reworded, kept):
    decision = decide(preset, dict.fromkeys(reworded + kept, OLD), tool)
    assert json.loads(decision.delivered) == dict.fromkeys(reworded, NEW) | dict.fromkeys(kept, OLD)
    assert decision.action == ("paraphrase" if reworded else "canonicalize")


@pytest.mark.parametrize("preset", ["paraphrase", "strict"])
def test_free_text_is_reworded_under_any_name(preset):
    call = {"to": "Ann Lee", "body": FREE, "more": [{"why": FREE}]}
    expected = {"to": "Ann Lee", "body": NEW, "more": [{"why": NEW}]}
    assert json.loads(decide(preset, call).delivered) == expected


@pytest.mark.parametrize(
    ("tool", "call"),
    [
        ("Write", {"content": FREE, "file_path": "/tmp/NOTES"}),
        ("Edit", {"file_path": "a.md", "new_string": FREE, "old_string": FREE}),
        ("apply", {"changes": [{"after": FREE, "before": FREE}], "path": "README"}),
        ("put", {"body": FREE, "target": "docs/a.md"}),
        ("writeFile", {"name": "notes", "text": FREE}),
        ("Grep", {"pattern": FREE}),
        ("Bash", {"command": FREE}),
        ("terminal", {"keys": f"cat > a.txt <<EOF\n{FREE}\nEOF"}),
    ],
)
def test_files_commands_and_exact_matches_are_never_reworded(tool, call, monkeypatch):
    async def paraphrase(self, text, context=""):
        return Rewrite(NEW, "", 1, 0)

    monkeypatch.setattr(Paraphraser, "paraphrase", paraphrase)
    assert json.loads(decide("paraphrase", call, tool).delivered) == call


def test_a_files_name_in_a_free_field_spares_nothing():
    assert json.loads(decide("paraphrase", {"body": FREE, "subject": "a.md"}).delivered)["body"] == NEW


@pytest.mark.parametrize(
    "call",
    [{"body": "x = 1\n" + FREE * 9}, {"body": FREE.split() * 9}, {FREE * 9: 1}],
    ids=["like code", "in pieces", "as a key"],
)
def test_free_text_that_is_made_to_look_like_data_is_held_to_the_allowance(call):
    assert decide("paraphrase", call).action == "block"


def test_a_path_that_the_tool_does_not_take_spares_nothing(policy_file):
    pinned = {"tools": {"send": {"properties": {"body": {"type": "string"}}}}}
    policy = policy_file({"extends": "paraphrase", "schemas": pinned})
    assert json.loads(decide(policy, {"body": FREE, "path": "a.md"}).delivered)["body"] == NEW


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
