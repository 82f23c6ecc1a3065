import json

from benchmarks.judge import PAIRS
from stegwarden.evaluation.judge import JUDGEMENTS, aligned, faults, overall


def test_sentences_are_paired_and_a_dropped_one_is_judged_with_its_neighbour():
    sent = "Hello there. The ferry is late.\n\n`code`\n\nWe wait at the pier. It is cold."
    delivered = "That ferry is late.\n\n`code`\n\nAt the pier we wait. It is cold."
    assert aligned(sent, delivered) == [
        ("Hello there. The ferry is late.", "That ferry is late."),
        ("We wait at the pier.", "At the pier we wait."),
    ]
    assert aligned(sent, sent) == []


def test_texts_that_cannot_be_paired_are_judged_whole():
    sent = "One. Two. Three. Four. Five."
    assert aligned(sent, "Five.") == [(sent, "Five.")]


class ScriptedJudge:
    """Calls a rewrite changed if it says "never", and garbled if it says "is is"."""

    def __init__(self):
        self.prompts = []

    async def weigh(self, job):
        self.prompts.append(job.prompt)
        rewrite = job.prompt.text.partition("Rewrite: ")[2]
        return [0, 0.6, 0.4] if "never" in rewrite else [0, 0.4, 0.6] if "is is" in rewrite else [1, 0, 0]


async def test_each_rewritten_sentence_is_judged_behind_one_prompt():
    judge, sent = ScriptedJudge(), "The ferry is late. We wait here. It is cold. The pier is long."
    found = await faults(
        judge, sent, "The ferry is is late. We never wait here. It is cold. The pier's long."
    )
    assert [(each.source, each.judgement) for each in found] == [
        ("The ferry is late.", "garbled"),
        ("We wait here.", "changed"),
    ]
    assert (overall(found), overall(found[:1]), overall([])) == ("changed", "garbled", "faithful")
    assert len(judge.prompts) == 3 and len({(p.system, p.examples) for p in judge.prompts}) == 1


async def test_the_judge_is_scored_on_300_pairs_that_its_prompt_does_not_hold():
    rows = [json.loads(line) for line in PAIRS.read_text(encoding="utf-8").splitlines()]
    scored = [row for row in rows if not row["development"]]
    assert len({(row["source"], row["rewrite"]) for row in scored}) >= 300
    assert {row["label"] for row in scored} == set(JUDGEMENTS)
    assert not {row["source"] for row in scored} & {row["source"] for row in rows if row["development"]}
    judge = ScriptedJudge()
    await faults(judge, "One.", "Two.")
    assert not any(row["source"] in shown for row in rows for shown, _ in judge.prompts[0].examples)
