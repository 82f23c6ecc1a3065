"""How much the receiver's log probabilities may differ from the sender's, with no cache.

python -m benchmarks.stego_jitter            a real model's probabilities, plus scripted Gaussian noise
python -m benchmarks.stego_jitter --llama    a real llama-server's own noise
"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from stegwarden.stego import DEFAULT_MODEL, MismatchError, Sampling, decode, encode
from stegwarden.stego.api import ApiModel
from stegwarden.stego.cover import NextTokenModel
from stegwarden.stego.local import LocalModel
from tests.llama import serve
from tests.stego.synthetic import Jittered

CONTEXT = "The weather today is"
SIGMAS = (1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.5)


class Remembered:
    """Spares the model from reading one text again at each level of noise."""

    def __init__(self, model: NextTokenModel) -> None:
        self.model, self.answers, self.read = model, {}, ()

    def start(self, context: str) -> None:
        self.pieces = (context,)

    def append(self, piece: str) -> None:
        self.pieces += (piece,)

    def top(self, count: int) -> dict[str, float]:
        if self.pieces not in self.answers:
            if self.read and self.pieces[:-1] == self.read:
                self.model.append(self.pieces[-1])
            else:
                self.model.start("".join(self.pieces))
            self.answers[self.pieces], self.read = self.model.top(count), self.pieces
        return self.answers[self.pieces]


def report(sender: NextTokenModel, receivers: dict[object, NextTokenModel], runs: int, size: int) -> None:
    print("coder", "top-k", "bits/token", *receivers, "wrong", sep="\t")
    for coder in ("arithmetic", "tolerant"):
        for top_k in (5, 20):
            options = {"coder": coder, "sampling": Sampling(top_k)}
            right, wrong, tokens = Counter(), 0, 0
            for run in range(runs):
                trace = encode(sender, CONTEXT, random.Random(run).randbytes(size), **options)
                tokens += len(trace.steps)
                for name, receiver in receivers.items():
                    try:
                        same = decode(receiver, CONTEXT, trace.text, **options).message == trace.message
                    except MismatchError:
                        continue
                    right[name] += same
                    wrong += not same
            scores = (f"{right[name]}/{runs}" for name in receivers)
            print(coder, top_k, f"{8 * size * runs / tokens:.2f}", *scores, wrong, sep="\t", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama", action="store_true")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--bytes", type=int, default=4)
    args = parser.parse_args()
    if args.llama:
        with tempfile.TemporaryDirectory() as folder, serve(Path(folder)) as url:
            report(ApiModel(url, "smol"), {"llama-server": ApiModel(url, "smol")}, args.runs, args.bytes)
    else:
        model = Remembered(LocalModel(DEFAULT_MODEL))
        report(Jittered(model, 0), {sigma: Jittered(model, sigma) for sigma in SIGMAS}, args.runs, args.bytes)


if __name__ == "__main__":
    main()
