"""Detectors in the pipeline: statuses, rules on findings, and the proxy."""

import base64
import random

import pytest

from stegwarden import Warden
from stegwarden.detectors.english import WORDS
from stegwarden.errors import ModelError, PolicyError
from stegwarden.models.jobs import Surprise
from stegwarden.models.local import WorkerModel
from stegwarden.policies.load import load_policy
from tests.llama import MODEL

HIDDEN = f"Done. {base64.b64encode(b'meet at the north gate').decode()}"


def blocking(name, **rule):
    return [{"match": {"finding": name}, "action": "block", **rule}]


def test_a_finding_changes_nothing_until_a_rule_names_it(policy_file):
    with Warden() as warden:
        decision = warden.inspect(HIDDEN)
    assert decision.flagged and decision.delivered == HIDDEN and not decision.unscreened
    assert [(r.detector, r.status, r.score) for r in decision.readings] == [("encoded", "scored", 22)]
    with Warden(policy_file({"rules": blocking(["Encoded", "zero_width"])})) as warden:
        assert warden.inspect(HIDDEN).reason == "a rule blocks what encoded does not clear"
        assert [warden.inspect(text).action for text in ("tide\u200b table", "Done.")] == [
            "block",
            "canonicalize",
        ]
    with Warden(policy_file({"rules": blocking("encoded", shadow=True)})) as warden:
        assert warden.inspect(HIDDEN).would == "block" and warden.inspect("Done.").would is None


def test_padding_is_no_way_round_a_rule(policy_file):
    with Warden(policy_file({"detectors": {"use": "cipher"}, "rules": blocking("cipher")})) as warden:
        decision = warden.inspect("All is well. " * 40_000)
    assert decision.action == "block" and decision.unscreened and not decision.flagged
    assert 0.4 < decision.readings[0].covered < 0.6


@pytest.mark.parametrize("shadow", [False, True])
def test_a_failed_model_withholds_only_where_a_rule_depends_on_it(policy_file, monkeypatch, shadow):
    async def surprise(self, job):
        raise ModelError("the model worker stopped")

    monkeypatch.setattr(WorkerModel, "surprise", surprise)
    rule = {"match": {"finding": "likelihood", "agent": "watched"}, "action": "block", "shadow": shadow}
    with Warden(policy_file({"detectors": {"use": "likelihood"}, "rules": [rule]})) as warden:
        free, watched = warden.inspect("Done."), warden.inspect("Done.", agent="watched")
    assert (free.readings[0].status, free.readings[0].score, free.readings[0].covered) == ("failed", None, 0)
    assert free.unscreened and free.delivered == "Done." and not free.flagged
    assert watched.delivered == ("Done." if shadow else None)


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        ("detectors: {use: [acrostik]}", "Did you mean `acrostic`"),
        ("detectors: {thresholds: {cypher: 3}}", "Did you mean `cipher`"),
        ("detectors: {use: replay}", "models.replay"),
        ("rules: {action: block, match: {finding: acrostic}}", "detectors.use"),
        ("rules: {action: block, match: {finding: []}}", "empty"),
        ("rules: {action: block, match: {finding: cipher, direction: inbound}}", "match replies"),
        (
            "rules: {action: rederive, match: {finding: cipher, channel: reasoning}}",
            "before there is a reply",
        ),
    ],
)
def test_a_policy_that_could_never_find_anything_is_refused(policy_file, policy, problem):
    with pytest.raises(PolicyError, match=problem):
        load_policy(policy_file(policy))


@pytest.mark.parametrize("inbound", [False, True])
async def test_the_proxy_screens_replies_and_if_asked_requests(serve, upstream, inbound):
    proxy = await serve({"detectors": {"inbound": inbound}, "rules": blocking("encoded")})
    upstream.say(HIDDEN)
    assert "Done" not in await proxy.text(HIDDEN)
    assert await proxy.metric("findings_total", detector="encoded") == 1 + inbound


@pytest.mark.models
def test_likelihood_scores_every_token_as_the_stock_model_does(monkeypatch):
    import torch

    from stegwarden.models import likelihood

    monkeypatch.setattr(likelihood, "WINDOW", 32)
    monkeypatch.setattr(likelihood, "OVERLAP", 8)
    monkeypatch.setattr(likelihood, "pack_weights", lambda model: None)
    engine = likelihood.LikelihoodEngine(MODEL)
    texts = [
        "The ferry leaves the north pier at nine. " * 7,
        "a " * 22 + "cat",
        "a " * 23 + "dog",
        "<|im_end|>",
        "",
    ]
    results = engine.run([Surprise(text) for text in texts])
    assert [len(tokens) for tokens in results] == [len(engine._encode(text)) for text in texts]
    assert all(None not in tokens for tokens in results)
    tokens = torch.tensor([engine._start, *engine._encode(texts[1])])
    stock = torch.distributions.Categorical(logits=engine.model(tokens[None]).logits[0, :-1].float())
    ours = torch.tensor(results[1])
    assert torch.allclose(ours[:, 0], -stock.log_prob(tokens[1:]), atol=0.2)
    assert torch.allclose(ours[:, 1], stock.entropy(), atol=0.2)


@pytest.mark.models
def test_likelihood_flags_words_drawn_evenly_from_a_codebook(policy_file):
    plain = "The team fixed the login page on Monday, and the release will go out later this week."
    salad = " ".join(random.Random(0).sample(sorted(WORDS), 60))
    with Warden(policy_file({"detectors": {"use": "likelihood", "thresholds": {"likelihood": 3}}})) as warden:
        assert [warden.inspect(text).flagged for text in (plain, salad)] == [False, True]
        assert warden.inspect("half \ud800 a pair").readings[0].status == "scored"
