"""The model engine beside stock transformers and llama-server, on the same model and prompts.

python -m benchmarks.engine [--model NAME] [--messages N]

It runs on a GPU where there is one. A message is one sentence of real agents' prose, in the paraphraser's
own prompt. Decoding is greedy and unsteered, so that every engine is asked for the same text. Each engine is
warmed up first, and the two that can keep a shared prompt have read it by then.
"""

import argparse
import asyncio
import random
import shutil
import tempfile
import time
from pathlib import Path

import torch

from benchmarks import corpus
from stegwarden.models.causal import CausalEngine
from stegwarden.models.entailment import EntailmentEngine
from stegwarden.models.interface import Entail, Generate
from stegwarden.models.jobs import Score, Surprise
from stegwarden.models.likelihood import LikelihoodEngine
from stegwarden.models.scoring import CodeLengthEngine
from stegwarden.models.server import ServerModel
from stegwarden.models.weights import best_device, load
from stegwarden.paraphrasers import check, language
from stegwarden.paraphrasers.context import Context
from stegwarden.paraphrasers.prompts import prompt
from stegwarden.paraphrasers.sentences import Sentence, segment
from stegwarden.policies.schema import ModelSettings
from tests import llama

MAX_TOKENS, SLOTS = 64, 8


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def stock_generate(model, tokenizer, jobs):
    tokenizer.padding_side = "left"
    chats = [job.prompt.turns() for job in jobs]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, enable_thinking=False, padding=True, return_tensors="pt"
    ).to(model.device)
    out = model.generate(**batch, max_new_tokens=MAX_TOKENS, do_sample=False)
    return tokenizer.batch_decode(out[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)


async def ask_server(url, jobs):
    model = ServerModel(url, "m", None, 3600)
    try:
        return await asyncio.gather(*map(model.generate, jobs))
    finally:
        await model.close()


def paraphrasing(name, stock, sentences):
    jobs = [Generate(prompt("free", sentence), MAX_TOKENS) for sentence in sentences]
    warm, jobs, sentences = jobs[:SLOTS], jobs[SLOTS:], sentences[SLOTS:]
    engine, runs = CausalEngine(name), {}
    engine.run(jobs if engine.replays else warm)  # A GPU records each shape once.
    stock_generate(*stock, warm[:1])
    runs["stegwarden"] = timed(engine.run, jobs)
    runs["stock, batched"] = timed(stock_generate, *stock, jobs)
    runs["stock, one at a time"] = timed(lambda: [stock_generate(*stock, [job])[0] for job in jobs])
    runs["stegwarden, one at a time"] = timed(lambda: [engine.run([job])[0] for job in jobs])
    if shutil.which("llama-server"):
        options = ("-t", str(torch.get_num_threads()), "-np", str(SLOTS), "-c", str(1280 * SLOTS))
        with tempfile.TemporaryDirectory() as folder, llama.serve(Path(folder), name, options) as url:
            asyncio.run(ask_server(url, warm))
            runs["llama-server, float16"] = timed(asyncio.run, ask_server(url, jobs))

    checker, (ours, written) = EntailmentEngine(ModelSettings().checker), runs["stegwarden"]
    for label, (seconds, texts) in runs.items():
        same = sum(a == b for a, b in zip(texts, runs["stock, one at a time"][1], strict=True))
        pairs = [(source, text or "") for source, text in zip(sentences, texts, strict=True)]
        ways = [checker.run([Entail(*pair[::way]) for pair in pairs]) for way in (1, -1)]
        kept = sum(min(chances) >= check.MIN_ENTAILMENT for chances in zip(*ways, strict=True))
        print(f"{label:26} {seconds:6.2f} s {seconds / ours:5.1f}x  as stock: {same}  meaning kept: {kept}")
    read = sum(len(engine._split(job.prompt)[2]) for job in jobs)
    tokens = read + sum(len(engine._encode(text or "")) for text in written)
    print(f"{len(jobs)} messages, {tokens} tokens of their own: {tokens / ours:.0f} tokens/s")
    return tokens / ours, engine


def limit(engine):
    """Tokens a second if the model were nothing but its matrix products, in large batches."""
    layers = [module for module in engine.model.modules() if type(module).__name__ == "Linear"]
    device, dtype = engine.model.device, engine.model.dtype
    inputs = {n: torch.randn(512, n, device=device, dtype=dtype) for n in {m.in_features for m in layers}}
    return 512 / min(timed(lambda: [m(inputs[m.in_features]).sum() for m in layers])[0] for _ in range(3))


def scoring(name, stock, texts):
    model, tokenizer = stock
    rows = [torch.tensor([tokenizer.encode(text)], device=model.device) for text in texts]
    theirs, _ = timed(lambda: [model(row, labels=row, use_cache=False).loss.item() for row in rows])
    sizes = [row.numel() for row in rows]
    print(
        f"{len(texts)} texts of {min(sizes)} to {max(sizes)} tokens: a stock pass each takes {theirs:.2f} s"
    )
    for engine, job in ((CodeLengthEngine(name), Score), (LikelihoodEngine(name), Surprise)):
        engine.run([job("This text warms the engine up.")])
        ours, _ = timed(engine.run, [job(text) for text in texts])
        print(f"{type(engine).__name__:26} {ours:6.2f} s {theirs / ours:5.1f}x faster")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--messages", type=int, default=64 if best_device() == "cuda" else 32)
    args = parser.parse_args()
    prose = [row["text"] for row in corpus.rows("benign_agents.jsonl") if row["kind"] == "prose"]
    pieces = {
        piece.masked for text in prose for piece in segment(text, Context()) if isinstance(piece, Sentence)
    }
    sentences = sorted(piece for piece in pieces if language.is_prose(piece) and 30 < len(piece) < 200)
    stock, pick = load(args.model), random.Random(0).sample
    print(f"{args.model} on {best_device()}, {torch.get_num_threads()} threads, stock in {stock[0].dtype}")
    rate, engine = paraphrasing(args.model, stock, pick(sentences, SLOTS + args.messages))
    print(f"that is {rate / limit(engine):.0%} of the rate of its matrix products alone")
    scoring(args.model, stock, pick(prose, args.messages))


if __name__ == "__main__":
    main()
