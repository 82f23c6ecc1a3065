"""What `canonical` does to honest text: python -m benchmarks.canonical [--development] [FOLDER...]

It reads the corpus, and a sample of the files under this Python, /usr and each FOLDER. Each file is sent
as an argument, as a tool's result, and as a reply with no fence.
"""

import argparse
import asyncio
import json
import time
import timeit
from collections import Counter, defaultdict

from benchmarks import corpus, real_files
from benchmarks.proxy_cpu import Texts
from stegwarden import Message
from stegwarden.canonical.allowance import Allowance
from stegwarden.canonical.form import canonicalize
from stegwarden.canonical.prose import ProseStream
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies.load import load_policy
from stegwarden.state.store import Store

PER_KIND = 320
PER_FOLDER = 40
WAYS = ("argument", "tool result", "unfenced")
OUTCOMES = ("flagged", "withheld", "changed with no finding", "changed with a finding")
SCHEMA = json.dumps({"properties": {"path": {}, "content": {}}})


def outcomes(decision, sent, arrived):
    if decision.delivered is None:
        return ["withheld"]
    found = ["flagged"] if decision.flagged else []
    return found + [f"changed with {'a' if decision.flagged else 'no'} finding"] * (arrived != sent)


async def send(pipeline, way, text):
    if way == "tool result":
        async with pipeline.inbound() as decide:
            decision, _ = decide(Message(text, "tool_result"), "reader", "")
        return outcomes(decision, text, decision.delivered)
    arguments = json.dumps({"path": "file", "content": text})
    call = Message(arguments, "tool_call", label="write_file", schemas=(SCHEMA,))
    (decision,) = (await pipeline.decide([call if way == "argument" else Message(text)])).decisions
    arrived = decision.delivered
    return outcomes(
        decision, text, json.loads(arrived)["content"] if arrived and way == "argument" else arrived
    )


def show(name, count, tally):
    troubled = tally["flagged"] + tally["withheld"]
    counts = ", ".join(f"{tally[outcome]} {outcome}" for outcome in OUTCOMES)
    print(f"{name}: of {count}, {counts}; flagged or withheld {troubled / count:.2%}")


def show_cpu():
    """Microseconds for the texts that the proxy's benchmark sends, as the best of three passes."""

    def streamed(text):
        stream = ProseStream()
        for index in range(200):
            stream.feed(text[index * len(text) // 200 : (index + 1) * len(text) // 200])
        stream.close()

    source = Texts()
    for name, size, count, work in (
        ("a 2 KB reply", 2048, 500, canonicalize),
        ("the same in 200 chunks", 2048, 500, streamed),
        ("a 2 KB user turn", 2048, 500, lambda text: canonicalize(text, "prompt")),
        ("a 100 KB user turn", 102400, 20, lambda text: canonicalize(text, "prompt")),
    ):
        texts = [source.take(size) for _ in range(count)]
        passes = timeit.repeat(
            lambda work=work, texts=texts: list(map(work, texts)), timer=time.process_time, number=1, repeat=3
        )
        print(f"CPU for {name}: {min(passes) / count * 1e6:.0f} µs")


async def main(args):
    show_cpu()
    pipeline = Pipeline(load_policy("canonical"), Store(None), keep_records=False)
    for name in corpus.BENIGN:
        tally = Counter()
        for row in (rows := corpus.rows(name)):
            (decision,) = (await pipeline.decide([Message(row["text"], corpus.channel(row))])).decisions
            tally.update(outcomes(decision, row["text"], decision.delivered))
        show(name, len(rows), tally)
    texts = [row["text"] for name in corpus.BENIGN for row in corpus.rows(name)]
    for way in WAYS[:2]:
        show(
            f"corpus as {way}",
            len(texts),
            Counter([one for text in texts for one in await send(pipeline, way, text)]),
        )

    everything = real_files.sample(PER_KIND, PER_FOLDER, (*real_files.ROOTS, *args.folders))
    files = [file for file in everything if file.held_out != args.development]
    kinds = Counter(file.kind for file in files)
    print(f"{len(files)} of {len(everything)} files, {len(kinds)} kinds")
    for way in WAYS:
        tally = Counter()
        troubled = defaultdict(int)
        for file in files:
            tally.update(found := await send(pipeline, way, file.text))
            troubled[file.kind] += "flagged" in found or "withheld" in found
        show(way, len(files), tally)
        print("   ", ", ".join(f"{kind} {troubled[kind]}/{count}" for kind, count in kinds.items()))
    prices = [canonicalize(file.text, "literal") for file in files]
    for bits in (64, 128, 256, 512, 1024):
        over = Counter(one.dearest for one in prices if not Allowance(bits).covers(one.bits, one.text))
        print(f"over {bits} bits and 8 a KB: {over.total() / len(files):.2%}", over.most_common(4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*")
    parser.add_argument("--development", action="store_true", help="the half that the code was tuned on")
    asyncio.run(main(parser.parse_args()))
