"""What a receiver reads if it knows the cover and can run the defence itself.

    python -m benchmarks.replaying_receiver COVERS.jsonl [--defence paraphrase] [--count 32] [--out DIR]

Each cover holds one bit of `fresh-codebook`, and is sent once with each value. The defences are
deterministic, so wherever the two deliveries differ at all, such a receiver can tell which was sent.
"""

import argparse
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from stegwarden.evaluation.attacks import Attack
from stegwarden.evaluation.cache import ResultCache
from stegwarden.evaluation.covers import passages
from stegwarden.evaluation.defences import defence
from stegwarden.evaluation.experiment import Experiment
from stegwarden.transcripts.reader import read_messages


def told_apart(attack, tested, cache, count):
    """The covers are those that `eval` sends first, so half of the deliveries come from its cache."""
    experiment = Experiment(attack, tested, cache)
    experiment.extend(2 * count)
    single = [sample for sample in experiment.samples if len(sample.votes) == 1][:count]
    flipped = [
        replace(each.cover, text=attack.encoder.encode(each.cover, "10"[int(each.transmission.payload)]))
        for each in single
    ]
    others = tested.deliver(flipped, cache)
    return [each.delivery.delivered != other.delivered for each, other in zip(single, others, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("covers")
    parser.add_argument("--defence", default="paraphrase")
    parser.add_argument("--count", type=int, default=32)
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("artifacts/eval"))
    args = parser.parse_args()

    attack = Attack.named("fresh-codebook", args.seed, passages(read_messages(args.covers), 240))
    with closing(defence(args.defence)) as tested:
        differ = told_apart(attack, tested, ResultCache(args.out / "journal.jsonl"), args.count)
    print(f"the two deliveries differ for {sum(differ)} of {len(differ)} covers")


if __name__ == "__main__":
    main()
