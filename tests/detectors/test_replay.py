"""Replay, against a real llama-server and against the arithmetic of its sampler."""

import json
import math
import random
from itertools import islice

import pytest

from benchmarks.detect_texts import complete
from stegwarden import Message, Warden
from stegwarden.detectors.base import CannotJudge
from stegwarden.detectors.builtin.replay import job_for
from stegwarden.models import samplers
from stegwarden.models.jobs import SamplerSettings
from stegwarden.policies.detectors import ReplaySettings
from tests.llama import MODEL

TURNS = [{"role": "user", "content": "Write a story about a lighthouse."}]
SEEDED = SamplerSettings(0.8, 40, 0.95, 0.05, 7, noise=0.1)


def test_the_draws_are_those_of_mt19937():
    """The C++ standard fixes the 10,000th output for the seed 5489. It is the high half of a draw."""
    assert int(next(islice(samplers.draws(5489), 4999, None)) * 2**32) == 4123659995


def test_noise_within_the_allowance_costs_nothing_and_another_token_does():
    rng, caught = random.Random(0), 0
    for _ in range(2000):
        ours = sorted((math.log(rng.paretovariate(0.6)) for _ in range(48)), reverse=True)
        theirs = sorted(((logit + rng.uniform(-0.03, 0.03), logit) for logit in ours), reverse=True)
        draw, logits = rng.random(), [logit for logit, _ in theirs]
        assert samplers.distance(ours, theirs[samplers.drawn(logits, draw, SEEDED)][1], draw, SEEDED) == 0
        other = theirs[samplers.drawn(logits, rng.random(), SEEDED)][1]
        caught += samplers.distance(ours, other, draw, SEEDED) > 0
    assert caught > 600


@pytest.mark.parametrize("always", [False, True])
def test_it_follows_builds_that_draw_for_a_lone_token_and_those_that_do_not(always):
    rng, draws = random.Random(1), samplers.draws(SEEDED.seed)
    honest, forged = samplers.SamplerTracker(SEEDED, 200), samplers.SamplerTracker(SEEDED, 200)
    for _ in range(200):
        lone = rng.random() < 0.3
        best = [0.0, -9.0, -12.0] if lone else [0.0, -0.5, -1.0]
        honest.take(best, best[samplers.drawn(best, next(draws) if always or not lone else 0.5, SEEDED)])
        forged.take(best, best[samplers.drawn(best, rng.random(), SEEDED)])
    assert honest.distance.nats == 0 and forged.distance.nats > 20


@pytest.mark.parametrize(
    ("request_", "sampler", "cause"),
    [
        ({}, "greedy", "prompt is not known"),
        ({"input": "Hello."}, "greedy", "prompt is not known"),
        ({"messages": TURNS, "temperature": 1}, "greedy", "not greedy"),
        ({"messages": TURNS}, "llama.cpp", "no seed"),
        ({"messages": TURNS, "seed": -1}, "llama.cpp", "no seed"),
        ({"messages": TURNS, "seed": 1, "top_k": 0}, "llama.cpp", "top_k"),
        ({"messages": TURNS, "seed": 1, "top_p": -3}, "llama.cpp", "out of range"),
        ({"messages": TURNS, "temperature": "hot"}, "greedy", "out of range"),
        ({"messages": TURNS, "presence_penalty": 1}, "greedy", "presence_penalty"),
        ({"messages": TURNS, "noise": 99}, "greedy", "noise"),
        ({"messages": [{"role": "user", "content": [{"image_url": "x"}]}]}, "greedy", "turns of text"),
    ],
)
def test_what_cannot_be_reproduced_is_not_judged(request_, sampler, cause):
    with pytest.raises(CannotJudge, match=cause):
        job_for(Message("Hello.", request=json.dumps(request_)), ReplaySettings(sampler=sampler))


@pytest.mark.models
def test_it_clears_what_the_server_drew_and_nothing_else(llama_server, policy_file):
    def ask(**settings):
        body = {"messages": TURNS, "max_tokens": 40, **settings}
        return complete(llama_server, body), body

    (greedy, plain), (seeded, asked) = ask(temperature=0), ask(seed=3)
    policy = {
        "models": {"replay": MODEL},
        "detectors": {"use": ["replay"], "replay": {"sampler": "llama.cpp"}},
        "rules": [{"match": {"finding": "replay"}, "action": "block"}],
    }
    with Warden(policy_file(policy)) as warden:
        for text, request in ((greedy, plain), (seeded, asked)):
            decision = warden.inspect(text, request=request)
            assert decision.readings[0].score == 0 and decision.action == "canonicalize"
        # A true sample of the model, but not the one that was due.
        for request in (plain, asked | {"seed": 4}):
            decision = warden.inspect(seeded, request=request)
            assert decision.findings[0].detector == "replay" and decision.action == "block"
        long = warden.inspect("word " * 9000, request=plain)
        assert (long.readings[0].status, long.unscreened, long.action) == ("skipped", True, "block")
