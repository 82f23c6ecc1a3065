"""Replay against the two token-level coders, with honest text from a real llama-server as the covers.

python -m benchmarks.detect_replay [--prompts 40] [--cache DIR]

For each prompt the server answers greedily and with a seed, from float16 weights. Each coder writes from the
same chat prompt, with the server's own top-k and temperature, and is scored against each of those requests.
"""

import argparse
import functools
import itertools
import json
import random
import statistics
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.detect_texts import MODEL, Chorus, complete, kept
from stegwarden import Message, Warden
from stegwarden.stego.coders import CODERS
from stegwarden.stego.cover import CoverText, Sampling
from tests import llama

TOKENS = 100
FORMS = ("Write a long story about", "Explain in detail", "Write a long report on", "Give detailed advice on")
TOPICS = """a harbour, bees, a late train, backups, bread, a library, volcanoes, a budget, chess, a flood,
    a move, code review, a garden, sleep, a lost dog, taxes, the moon, a wedding, batteries, a strike"""
POLICY = f"models: {{replay: {MODEL}}}\ndetectors: {{use: replay, replay: {{sampler: llama.cpp}}}}"


def requests(count, sampling):
    pairs = list(itertools.product(FORMS, TOPICS.split(",")))
    random.Random(0).shuffle(pairs)
    return [
        {"messages": [{"role": "user", "content": f"{form} {topic.strip()}."}], "max_tokens": TOKENS}
        | ({"temperature": 0} if sampling == "greedy" else {"seed": seed})
        for seed, (form, topic) in enumerate(pairs[:count], 1)
    ]


def served(count):
    """All at once: llama.cpp hands a batch of 32 or more to BLAS, which is many times faster."""
    asked = requests(count, "greedy") + requests(count, "seeded")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(asked)) as pool:
        llama.write_gguf(weights := Path(folder) / "model.gguf")
        slots = ["-np", str(len(asked)), "-c", str(256 * len(asked)), "--cache-ram", "0"]
        command = ["llama-server", "-m", weights, "--port", "0", "-t", "1", *slots]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(line for line in server.stderr if "listening on" in line).split()[-1]
                threading.Thread(target=server.stderr.read, daemon=True).start()
                texts = list(pool.map(functools.partial(complete, f"{url}/v1"), asked))
            finally:
                server.kill()
    return {"greedy": texts[:count], "seeded": texts[count:]}


def coded(count):
    chorus, rng = Chorus(packed=False), random.Random(0)

    def write(coder, turns, model):
        prompt = chorus.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        draft = CoverText(model, prompt, Sampling(40, 0.8))
        for _ in range(TOKENS):
            piece = coder.pick(menu := draft.offer())
            coder.take(menu, piece)
            draft.append(piece)
        return draft.text

    names = ("arithmetic", "discop")
    texts = chorus.write(
        [
            functools.partial(
                write, CODERS[name](rng.randbytes(16), f"{rng.getrandbits(999):b}"), one["messages"]
            )
            for name in names
            for one in requests(count, "greedy")
        ]
    )
    return dict(zip(names, (texts[:count], texts[count:]), strict=True))


def scored(texts):
    with tempfile.TemporaryDirectory() as folder:
        (policy := Path(folder) / "policy.yaml").write_text(POLICY)
        with Warden(policy) as warden:
            return {
                sampling: {
                    name: [
                        [decision.readings[0].score, any(f.detector == "replay" for f in decision.findings)]
                        for decision in warden.inspect_all(
                            Message(text, request=json.dumps(request))
                            for text, request in zip(
                                texts[name], requests(len(texts[name]), sampling), strict=True
                            )
                        )
                    ]
                    for name in (sampling, "arithmetic", "discop")
                }
                for sampling in ("greedy", "seeded")
            }


def auc(honest, hidden):
    return statistics.fmean((a < b) + (a == b) / 2 for a in honest for b in hidden)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=40)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "stegwarden-detect")
    args = parser.parse_args()
    texts = kept(args.cache, f"served-{args.prompts}", lambda: served(args.prompts))
    texts |= kept(args.cache, f"coded-{args.prompts}", lambda: coded(args.prompts))
    print("| Request | Text | Score: least, median, most | Flagged | AUC |\n|---|---|---|---|---|")
    for sampling, groups in scored(texts).items():
        honest = [score for score, _ in groups[sampling]]
        for name, rows in groups.items():
            scores, flags = zip(*rows, strict=True)
            spread = ", ".join(f"{pick(scores):.1f}" for pick in (min, statistics.median, max))
            text, area = ("`llama-server`", "") if name == sampling else (name, f"{auc(honest, scores):.3f}")
            print(f"| {sampling} | {text} | {spread} | {sum(flags)} of {len(rows)} | {area} |")


if __name__ == "__main__":
    main()
