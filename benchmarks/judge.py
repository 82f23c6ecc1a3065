"""How often the judge of `stegwarden eval` agrees with the labels in judge_pairs.jsonl.

    python -m benchmarks.judge [--judge MODEL] [--cache FILE] [--development]

The sources are model-written, and the pairs are model-labelled. Each says what wrote its rewrite. The judge's
prompt and threshold were chosen on the pairs marked `development`, which are scored only with --development.
"""

import argparse
import json
from collections import Counter
from contextlib import closing
from pathlib import Path

from stegwarden.evaluation.cache import ResultCache, version
from stegwarden.evaluation.judge import JUDGE, JUDGEMENTS, chances, judgement
from stegwarden.evaluation.models import ModelRunner
from stegwarden.models.local import WorkerModel

PAIRS = Path(__file__).with_name("judge_pairs.jsonl")


def weigh(rows, name, cache):
    with closing(ModelRunner()) as models:
        model = WorkerModel(models.worker, name)
        return ResultCache(cache).get_or_compute(
            (name, version("evaluation/judge.yaml")),
            [(row["source"], row["rewrite"]) for row in rows],
            lambda batch: models.gather(chances(model, *pair) for pair in batch),
            list[float],
        )


def agreement(pairs):
    same = sum(label == judged for label, judged in pairs)
    alike = sum((label == "faithful") == (judged == "faithful") for label, judged in pairs)
    return f"of {len(pairs)}, the same label for {same}, and agreement on faithful or not for {alike}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judge", default=JUDGE)
    parser.add_argument("--cache", type=Path, help="keeps the judge's answers, so that a run can resume")
    parser.add_argument("--development", action="store_true")
    args = parser.parse_args()

    rows = [json.loads(line) for line in PAIRS.read_text(encoding="utf-8").splitlines()]
    rows = [row for row in rows if row["development"] == args.development]
    judged = map(judgement, weigh(rows, args.judge, args.cache))
    pairs = [(row["label"], each) for row, each in zip(rows, judged, strict=True)]
    counts = Counter(pairs)
    for label in JUDGEMENTS:
        print(f"labelled {label}:", ", ".join(f"{counts[label, each]} judged {each}" for each in JUDGEMENTS))
    print("all:", agreement(pairs))
    for writer in dict.fromkeys(row["by"] for row in rows):
        print(f"{writer}:", agreement([p for row, p in zip(rows, pairs, strict=True) if row["by"] == writer]))


if __name__ == "__main__":
    main()
