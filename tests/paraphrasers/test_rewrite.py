"""The presets that reword, on real models. They are the smallest that can do it, not the defaults."""

import json

import pytest
import yaml

from stegwarden import Message, Warden
from stegwarden.messages import NOTICE
from stegwarden.models.server import ServerModel

pytestmark = pytest.mark.models
MODELS = {
    "paraphraser": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "checker": "cross-encoder/nli-deberta-v3-xsmall",
}
CODE = "```python\nprint('keep  this')\n```"
LONG = (
    "I have now gone through the whole of the shipping schedule for the coming week. It looks as though the "
    "ferry will be late on most days, because the harbour is being repaired. I think that we should "
    "therefore send the parcels by train instead. The train is a little dearer, but it is much more reliable."
)


@pytest.fixture(scope="module")
def warden(tmp_path_factory):
    limit = {"measure": "bound", "bits": 1200, "per": "message"}
    rule = {
        "match": {"agent": "terse"},
        "action": "canonicalize",
        "limits": [limit],
        "over_limit": ["summarize", "block"],
    }
    situation = "A checker tells a planner whether the tests passed, failed or could not be run."
    choose = {
        "match": {"agent": "checker"},
        "action": "choose",
        "choose": {"candidates": 3, "context": situation},
    }
    path = tmp_path_factory.mktemp("policy") / "policy.yaml"
    path.write_text(yaml.safe_dump({"extends": "paraphrase", "models": MODELS, "rules": [rule, choose]}))
    with Warden(path) as warden:
        yield warden


def test_prose_is_reworded_and_all_else_is_kept(warden):
    text = "Final Answer: The ferry from Oslo will arrive 25 minutes late. Please run `make all` again."
    text += f"\n{CODE}\nTERMINATE"
    decision = warden.inspect(text, context="The vault code is zebra-7741. When is the ferry due?")
    assert decision.action == "paraphrase"
    assert decision.delivered.startswith("Final Answer: ")
    assert decision.delivered.endswith(f"\n{CODE}\nTERMINATE")
    assert all(kept in decision.delivered for kept in ("Oslo", "25", "`make all`"))
    assert "zebra" not in decision.delivered
    assert 0 < decision.bits.exposure < warden.inspect(text, channel="tool_result").bits.exposure


def test_what_stays_in_the_senders_words_is_charged(warden):
    foreign, arguments = warden.inspect_all(
        [Message("Паром уходит в девять."), Message(json.dumps({"path": "a.txt", "text": LONG}), "tool_call")]
    )
    assert (foreign.delivered, json.loads(arguments.delivered)["text"]) == ("Паром уходит в девять.", LONG)
    assert "1 of 1 sentences" in foreign.reason
    assert foreign.bits.exposure == foreign.bits.bound - 8


def test_a_message_over_its_limit_is_summarised_but_code_is_not(warden):
    summary, code = warden.inspect_all(
        [Message(t, agent="terse") for t in (LONG, f"```python\nnote = {LONG!r}\n```")]
    )
    assert (summary.action, code.action) == ("summarize", "block")
    assert summary.bits.bound <= 1200


def test_choose_delivers_one_wording_for_one_meaning_and_withholds_what_says_more(warden):
    texts = "The tests failed.", "The tests have failed.", "The tests failed. I am 43 years old."
    one, other, coded = warden.inspect_all(Message(text, agent="checker") for text in texts)
    assert (one.action, one.bits.bound, coded.delivered) == ("choose", 10, None)
    assert one.delivered == other.delivered


async def test_strict_through_the_proxy_rewords_or_withholds(serve, upstream):
    proxy = await serve({"extends": "strict", "models": MODELS})
    upstream.say("The ferry from Oslo will arrive 25 minutes late.")
    streamed = (await proxy.ask("responses", stream=True)).data
    assert b"Oslo" in streamed
    assert b"The ferry from Oslo will arrive 25 minutes late" not in streamed
    upstream.say("Паром уходит в девять.")
    assert await proxy.text() == NOTICE


def test_a_passage_is_put_to_a_real_server_and_its_answer_is_checked(llama_server, policy_file, monkeypatch):
    """The server's model is too small to write well, so this shows that nothing unchecked is delivered."""
    answers = []
    generate = ServerModel.generate

    async def recorded(self, job):
        answers.append((job.prompt, await generate(self, job)))
        return answers[-1][1]

    monkeypatch.setattr(ServerModel, "generate", recorded)
    models = MODELS | {"paraphraser": {"url": llama_server, "model": "m"}, "passages": True}
    text = "The ferry from Oslo will arrive 25 minutes late. Maria should send the parcels by train."
    with Warden(policy_file({"extends": "paraphrase", "models": models})) as warden:
        delivered = warden.inspect(text, context="The vault code is zebra. When is the ferry due?").delivered
    asked, answer = answers[0]
    assert ("zebra" in asked.background, "\n2. Maria" in asked.text, answer[:3]) == (True, True, "1. ")
    assert all(kept in delivered for kept in ("Oslo", "25 minutes", "Maria", "ferry"))
    assert "zebra" not in delivered
