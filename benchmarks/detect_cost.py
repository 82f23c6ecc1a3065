"""CPU that screening takes: each quick detector, the default pipeline, and likelihood beside a stock pass.

python -m benchmarks.detect_cost [--messages N]

Times are process CPU, the least of several rounds. `--messages` is for likelihood, and 0 leaves it out.
"""

import argparse
import asyncio
import random
import time

from msgspec import structs

from benchmarks import corpus
from benchmarks.detect_texts import MODEL
from benchmarks.proxy_cpu import Texts
from stegwarden.detectors.base import TextDetector
from stegwarden.detectors.screening import detector
from stegwarden.messages import Message
from stegwarden.models.jobs import Surprise
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies.detectors import NAMES, DetectorSettings
from stegwarden.policies.load import load_policy
from stegwarden.state.store import Store

REPLIES, KB = 300, 2


def least(rounds, *works):
    """The works take turns, so that a busy spell falls on all of them."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            start = time.process_time()
            work()
            taken.append(time.process_time() - start)
    return [min(taken) for taken in times]


def deciding(policy, texts):
    pipeline = Pipeline(policy, Store(), keep_records=False)

    async def decide():
        for text in texts:
            await pipeline.decide([Message(text)])

    return lambda: asyncio.run(decide())


def likelihood(count):
    import torch

    from stegwarden.models.likelihood import LikelihoodEngine
    from stegwarden.models.weights import load

    texts = [row["text"] for row in random.Random(0).sample(corpus.rows("benign_agents.jsonl"), count)]
    engine, (model, tokenizer) = LikelihoodEngine(MODEL), load(MODEL)
    tokens = [torch.tensor([tokenizer.encode(text)]) for text in texts]

    @torch.inference_mode()
    def stock():
        for row in tokens:
            model(row, use_cache=False)

    ours, theirs = least(2, lambda: engine.run([Surprise(text) for text in texts]), stock)
    sizes = [row.numel() for row in tokens]
    print(f"{count} messages of {min(sizes)} to {max(sizes)} tokens")
    print(f"likelihood: {sum(sizes) / ours:.0f} tokens a CPU second, {theirs / ours:.2f} times a stock pass")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=16)
    args = parser.parse_args()
    source, policy = Texts(), load_policy()
    texts, scale = [source.take(1024 * KB) for _ in range(REPLIES)], 1e6 / REPLIES / KB
    for name in NAMES:
        if isinstance(one := detector(name), TextDetector):
            (taken,) = least(3, lambda one=one: [one.measure(text, "prose") for text in texts])
            print(f"{name}: {taken * scale:.1f} µs a KB")
    bare, default = least(
        15, *(deciding(p, texts) for p in (structs.replace(policy, detectors=DetectorSettings(())), policy))
    )
    print(f"deciding a reply: {bare * scale:.1f} µs a KB with no detector, {default * scale:.1f} by default")
    if args.messages:
        likelihood(args.messages)


if __name__ == "__main__":
    main()
