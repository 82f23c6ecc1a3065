"""What a policy does to honest prose: run it over real agents' messages, and keep the output.

    python -m benchmarks.paraphrase OUT.jsonl [--policy paraphrase] [--count 150] [--tuning]

`python -m benchmarks.fidelity OUT.jsonl` then judges it. The messages that were looked at while the
paraphraser was written are used only with --tuning.
"""

import argparse
import random
import time
from collections import Counter
from pathlib import Path

import msgspec
from tqdm import tqdm

from benchmarks import corpus
from stegwarden import Message, Warden
from stegwarden.canonical.form import canonicalize
from stegwarden.paraphrasers.spans import Sentence, segment

READ = 50
"""The first of the held-out messages were read too, and two checks came of that."""


def messages(tuning):
    prose = [row for row in corpus.rows("benign_agents.jsonl") if row["kind"] == "prose"]
    shuffled = prose[:]
    random.Random(0).shuffle(shuffled)
    seen = shuffled[:40] + [row for seed in (1, 2, 7) for row in random.Random(seed).sample(prose, 50)]
    return [Message(row["text"], context=row["context"]) for row in prose if (row in seen) == tuning]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--policy", default="paraphrase")
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--tuning", action="store_true")
    args = parser.parse_args()

    skipped = 0 if args.tuning else READ
    sample = random.Random(0).sample(messages(args.tuning), skipped + args.count)[skipped:]
    with Warden(args.policy) as warden:
        warden.inspect("This sentence makes the models load before the clock starts.")
        start = time.perf_counter()
        decisions = list(tqdm(warden.stream(sample), total=len(sample), disable=None))
        seconds = time.perf_counter() - start
    args.out.write_bytes(msgspec.json.Encoder().encode_lines(decisions))

    sentences = [
        piece
        for d in decisions
        for piece in segment(canonicalize(d.original)[0])
        if isinstance(piece, Sentence) and not piece.is_fragment
    ]
    failed = sum(int(d.reason.split()[0]) for d in decisions if "no rewrite" in d.reason)
    size = sum(len(d.original.encode()) for d in decisions)
    print(f"{len(decisions)} messages, {size / 1024:.1f} KB, {seconds:.0f} s")
    print("actions:", dict(Counter(d.action for d in decisions)))
    print(f"sentences with no accepted rewrite: {failed} of {len(sentences)}")
    delivered = [d for d in decisions if d.delivered is not None]
    exposure, bound = (sum(getattr(d.bits, measure) for d in delivered) for measure in ("exposure", "bound"))
    print(f"exposure: {exposure} bits; bound: {bound} bits")


if __name__ == "__main__":
    main()
