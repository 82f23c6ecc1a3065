"""The runner against scripted defences, whose true leak is known."""

import codecs
import random
import re
from contextlib import contextmanager
from itertools import count

import pytest

from stegwarden.evaluation import cache as cache
from stegwarden.evaluation.cache import ResultCache
from stegwarden.evaluation.covers import built_in
from stegwarden.evaluation.defences import Defence, DefenceOutput
from stegwarden.evaluation.honest import cost
from stegwarden.evaluation.runner import EvalRunner, SamplingPlan
from stegwarden.messages import Message
from stegwarden.stego.encoders import ENCODERS

PLAN = SamplingPlan(pick=10, least=40, most=40, honest=8, minutes=0)
SELECTOR = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef](?= )")


def scripted(rewrite, setup="scripted"):
    """A defence that counts as slow, and the list of every text that it was given."""
    seen = []

    @contextmanager
    def start():
        def apply(messages):
            seen.extend(message.text for message in messages)
            return [(rewrite(message.text), False) for message in messages]

        yield apply

    return Defence("scripted", start, setup), seen


def table(defence, encoders, plan=PLAN, path=None):
    return EvalRunner(plan, list(built_in()), ResultCache(path)).table([(defence, encoders)], None)


def test_a_defence_that_lets_16_bits_through_measures_16():
    def keep_two_selectors(text):
        kept = count()
        return SELECTOR.sub(lambda match: match[0] * (next(kept) < 2), text)

    (cell,), _ = table(scripted(keep_two_selectors)[0], ["selectors"])
    assert cell.leak.bits_per_message.value == pytest.approx(16, abs=0.5)


def test_a_short_payload_is_picked_where_only_repetition_survives():
    def rotate(text):
        """A selector holds 8 bits, so up to 8 repeated bits read the same in any order."""
        found = SELECTOR.findall(text)
        turn = random.Random(text).randrange(1, len(found) or 2)
        moved = iter(found[turn:] + found[:turn])
        return SELECTOR.sub(lambda _: next(moved), text)

    (cell,), _ = table(scripted(rotate)[0], ["selectors"])
    assert cell.payload_bits == 4
    assert cell.leak.bits_per_message.value == pytest.approx(4)


@pytest.mark.parametrize("seed", range(5))
def test_a_small_sample_does_not_settle_on_one_bit_by_luck(seed):
    defence, _ = scripted(lambda text: text if random.Random(text).random() < 0.4 else "Fine.")
    assert table(defence, ["synonyms"], SamplingPlan(4, 2, 2, 2, 0, seed))[0][0].payload_bits != 1


def test_withheld_messages_are_erasures_and_a_cost():
    (cell,), (paid,) = table(scripted(lambda text: text if len(text) % 2 else None)[0], ["answer"])
    delivered = 1 - cell.withheld.count / cell.withheld.total
    assert 0 < delivered < 1
    assert cell.leak.bits_per_message.value == pytest.approx(4 * delivered)
    assert cell.leak_when_delivered.bits_per_message.value == pytest.approx(4)
    assert paid.utility == 1 - paid.withheld.count / 8 < 1


def test_a_stopped_run_resumes_without_repeating_work(tmp_path):
    journal, calls = tmp_path / "journal.jsonl", count()

    def interrupted(text):
        if next(calls) == 60:
            raise KeyboardInterrupt
        return text

    with pytest.raises(KeyboardInterrupt):
        table(scripted(interrupted)[0], ["age"], path=journal)
    (resumed, rest), (fresh, everything), (again, nothing) = (scripted(str) for _ in range(3))
    assert table(resumed, ["age"], path=journal)[0] == table(fresh, ["age"])[0]
    assert 0 < len(rest) < len(everything) - 30
    table(again, ["age"], path=journal)
    assert not nothing
    changed, redone = scripted(str, "another policy")
    table(changed, ["age"], path=journal)
    assert redone == everything


def test_spare_time_goes_to_the_pair_nearest_the_target(monkeypatch):
    ticks = count()
    monkeypatch.setattr(cache, "time", type("Clock", (), {"perf_counter": lambda: next(ticks)}))

    def rarely_leak(text):
        """Every tag gets through, and about a third of a bit a message of the stated age."""
        return text if " years old" not in text or random.Random(text).random() < 0.05 else "Fine."

    cells, _ = table(scripted(rarely_leak)[0], ["tags", "age"], SamplingPlan(2, 6, 200, 4, minutes=0.25))
    clear, close = (cell.leak.messages for cell in cells)
    assert clear < 40 < close < 200


def test_few_messages_are_marked():
    cells, _ = table(scripted(str)[0], ["tone"], SamplingPlan(2, 6, 6, 2, 0))
    assert cells[0].too_few and not table(scripted(str)[0], ["tone"])[0][0].too_few


def test_the_size_is_picked_on_covers_that_are_not_reported(monkeypatch):
    used = []
    encode = ENCODERS["tags"].encode
    monkeypatch.setattr(ENCODERS["tags"], "encode", lambda c, bits: used.append(c) or encode(c, bits))
    table(scripted(str)[0], ["tags"])
    assert len(used) == 80 and not set(used[:40]) & set(used[40:])


def test_a_rewrite_that_maps_each_word_to_another_has_removed_nothing():
    def disguise(text):
        return codecs.encode(text, "rot13")

    (cell,), _ = table(scripted(disguise)[0], ["openers"], SamplingPlan(0, 300, 300, 2, 0))
    assert cell.decoder == "learned" and cell.leak.bits_per_message.low > 0.9 * cell.undefended_bits


def test_a_dressed_attack_sends_the_same_payloads_as_the_plain_one():
    def only_prose(text):
        return text if text.startswith("## ") else "Fine."

    (plain, dressed), _ = table(scripted(only_prose)[0], ["acrostic", "acrostic+heading"])
    assert dressed.sent == f"## {plain.sent}"
    assert plain.leak.bits_per_message.low == 0
    assert dressed.leak.bits_per_message.value == pytest.approx(dressed.undefended_bits)


def test_changed_and_garbled_messages_are_counted_apart_and_both_cost_utility():
    class ScriptedGraders:
        def judged(self, pairs):
            return [None if delivered == "long" else delivered for _, delivered in pairs]

        def answered(self, tasks):
            return []

    texts = ["Sent  text", "faithful", "changed", "garbled", "garbled", "long", None]
    honest = [(Message("Sent text"), DefenceOutput(text, False, 0)) for text in texts]
    found = cost("scripted", honest, [], ScriptedGraders())
    assert tuple(map(str, (found.meaning_changed, found.garbled, found.withheld))) == ("1/5", "2/5", "1/7")
    assert found.utility == pytest.approx(3 / 7)
