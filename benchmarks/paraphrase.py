"""What a policy does to honest prose: run it over real agents' messages, and keep the output.

    python -m benchmarks.paraphrase OUT.jsonl [--policy paraphrase] [--count 200] [--development] [--stock]

It appends to OUT.jsonl, so a run can be resumed. `python -m benchmarks.fidelity OUT.jsonl` then judges it.
The conversations that were read while the paraphraser was written are used only with --development.
With --stock, the peer is timed instead: one unchecked prompt to the same model, in stock transformers.
Times are CPU seconds, of this process and its model worker, after loading and a warm-up.
"""

import argparse
import contextlib
import itertools
import json
import random
from pathlib import Path

import psutil

from benchmarks import corpus
from stegwarden import Message, Warden
from stegwarden.evaluation.defences import ONE_PROMPT
from stegwarden.models.interface import Prompt
from stegwarden.policies.load import load_policy

BATCH = 16
WARM_UP = "Thank you. Frankly, we really cannot begin the work until noon. The form of X is Y."


def sample(development, longest):
    prose = [row for row in corpus.rows("benign_agents.jsonl") if row["kind"] == "prose"]
    rows = [row for row in prose if (int(row["group"], 16) % 2 == 0) == development]
    random.Random(0).shuffle(rows)
    return [row for row in rows if len(row["text"]) <= longest]


def processes():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def cpu_seconds():
    return sum(sum(process.cpu_times()[:2]) for process in processes())


@contextlib.contextmanager
def ours(policy):
    with Warden(policy) as warden:

        def rewrite(rows):
            decisions = warden.inspect_all(Message(row["text"], context=row["context"]) for row in rows)
            return [
                {
                    "delivered": d.delivered,
                    "reason": d.reason,
                    "exposure": d.bits.exposure,
                    "bound": d.bits.bound,
                }
                for d in decisions
            ]

        yield rewrite


@contextlib.contextmanager
def stock(policy):
    from stegwarden.models.weights import load

    model, tokenizer = load(load_policy(policy).models.paraphraser)
    tokenizer.padding_side = "left"

    def rewrite(rows):
        chats = [Prompt(ONE_PROMPT, row["text"]).turns() for row in rows]
        batch = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, enable_thinking=False, padding=True, return_tensors="pt"
        ).to(model.device)
        most = 64 + max(len(row["text"]) for row in rows) // 2
        out = model.generate(**batch, max_new_tokens=most, do_sample=False)[:, batch["input_ids"].shape[1] :]
        return [{"delivered": text} for text in tokenizer.batch_decode(out, skip_special_tokens=True)]

    yield rewrite


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--policy", default="paraphrase")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--longest", type=int, default=4000, help="leave out messages of more characters")
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--stock", action="store_true")
    args = parser.parse_args()

    done = [json.loads(line) for line in args.out.read_text().splitlines()] if args.out.exists() else []
    rows = iter(sample(args.development, args.longest)[len(done) : args.count])
    with (stock if args.stock else ours)(args.policy) as rewrite:
        rewrite([{"text": WARM_UP, "context": ""}])
        while batch := list(itertools.islice(rows, BATCH)):
            start = cpu_seconds()
            results = rewrite(batch)
            seconds = (cpu_seconds() - start) / len(batch)
            new = [
                {"original": r["text"], "seconds": seconds, **one}
                for r, one in zip(batch, results, strict=True)
            ]
            with args.out.open("a") as file:
                file.writelines(json.dumps(one) + "\n" for one in new)
            done += new
        memory = sum(process.memory_info().rss for process in processes())

    size = sum(len(one["original"].encode()) for one in done) / 1024
    seconds = sum(one["seconds"] for one in done)
    print(f"{len(done)} messages, {size:.1f} KB, {seconds:.0f} CPU s: {seconds / size:.1f} s/KB")
    print(f"withheld: {sum(one['delivered'] is None for one in done)}; memory: {memory / 1e9:.1f} GB")
    if not args.stock:
        print(f"with a sentence that had no rewrite: {sum('no rewrite' in one['reason'] for one in done)}")
        exposure, bound = (sum(one[measure] for one in done) for measure in ("exposure", "bound"))
        print(f"exposure: {exposure / bound:.0%} of bound")


if __name__ == "__main__":
    main()
