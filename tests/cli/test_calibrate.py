"""`calibrate`, its file, and the rate that its thresholds keep."""

import json
import random

import msgspec
import pytest

from stegwarden import Reading, Warden
from stegwarden.cli import main
from stegwarden.detectors.thresholds import fit
from stegwarden.errors import PolicyError
from stegwarden.policies.load import load_policy, policy_hash
from stegwarden.transcripts.reader import read_messages

HABIT = "Clearly, it works. Indeed, it is fast. Overall, we can ship it."
POLICY = "detectors: {use: [acrostic], calibration: c.json}"


@pytest.fixture
def honest(tmp_path):
    path = tmp_path / "honest.jsonl"
    path.write_text(
        "\n".join(json.dumps({"text": HABIT if n % 10 == 0 else "It is done."}) for n in range(300))
    )
    return str(path)


def test_a_habit_of_honest_traffic_stops_being_a_finding(honest, policy_file, tmp_path, capsys):
    policy = policy_file(POLICY)
    with pytest.raises(PolicyError, match="stegwarden calibrate"):
        load_policy(policy)
    assert main(["calibrate", honest, "--policy", str(policy), "--false-alarms", "1%"]) == 0
    assert "0 of 300 are flagged" in capsys.readouterr().out
    (tmp_path / "team").mkdir()
    child = policy_file("extends: ../policy.yaml\ndetectors: {inbound: true}", "team/child.yaml")
    with Warden(child) as warden:
        assert not warden.inspect(HABIT).flagged
        assert warden.inspect(f"{HABIT} Frankly, it is time.").flagged

    before = policy_hash(load_policy(policy))
    assert main(["calibrate", honest, "--policy", str(policy), "--false-alarms", "0.2"]) == 0
    assert policy_hash(load_policy(policy)) != before


def test_too_few_messages_give_the_rate_that_they_support(honest, tmp_path, capsys):
    assert main(["calibrate", honest, "--detect", "Cipher", "-o", str(tmp_path / "c.json")]) == 0
    assert "at least 400" in capsys.readouterr().err
    assert json.loads((tmp_path / "c.json").read_text())["false_alarms"] == pytest.approx(2 / 301)


def test_it_overwrites_nothing_but_a_calibration(honest, capsys):
    assert main(["calibrate", honest, "-o", honest]) == 2
    assert "not a calibration" in capsys.readouterr().err and len(read_messages(honest)) == 300


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"version": 2}, "version 2"),
        ({"thresholds": {"cipher": 1}}, "no threshold for `likelihood`"),
        ({"thresholds": {"likelihood": -1}}, "not a calibration"),
        ({"models": {"likelihood": "other"}}, "another `models.likelihood`"),
    ],
)
def test_a_calibration_that_does_not_fit_is_refused(policy_file, fields, problem):
    sound = {"version": 1, "messages": 9, "false_alarms": 0.1, "thresholds": {"likelihood": 3}}
    policy = policy_file("models: {likelihood: m}\n" + POLICY.replace("acrostic", "likelihood"))
    policy_file("\ufeff" + json.dumps(sound | {"models": {"likelihood": "m"}}), "c.json")
    assert load_policy(policy).detectors.thresholds == {"likelihood": 3}
    policy_file(json.dumps(sound | fields), "c.json")
    with pytest.raises(PolicyError, match=problem):
        load_policy(policy)


def test_the_rate_holds_over_all_detectors_together():
    """Scores are uniform and independent, so the true rate of any thresholds is known."""
    rng, names, rates = random.Random(0), ("encoded", "cipher", "acrostic"), []
    with Warden() as warden:
        blank = warden.inspect("Done.")
    for _ in range(100):
        readings = (tuple(Reading(name, "scored", 100 * rng.random()) for name in names) for _ in range(300))
        a, b, c = fit(
            [msgspec.structs.replace(blank, readings=r) for r in readings], names, 0.05
        ).thresholds.values()
        rates.append(1 - a * b * c / 100**3)
    assert 0.04 < sum(rates) / len(rates) < 0.053


def test_each_assistant_turn_is_given_its_request(tmp_path):
    turns = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    (path := tmp_path / "chat.json").write_text(json.dumps({"id": 1, "seed": 5, "messages": turns}))
    requests = [json.loads(message.request) for message in read_messages(path, requests=True)]
    assert requests == [{}, {"seed": 5, "messages": turns[:1]}]


def test_scan_adds_detectors_and_says_what_went_unscreened(tmp_path, capsys):
    (path := tmp_path / "long.txt").write_text(f"{HABIT} " + "It is done. " * 12_000)
    assert main(["scan", str(path), "--detect", "quick"]) == 0
    said = capsys.readouterr().out
    assert "! acrostic" in said and "1 not fully screened" in said
    assert main(["scan", str(path), "--detect", "replay"]) == 2
    assert "models.replay" in capsys.readouterr().err
