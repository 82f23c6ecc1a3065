"""Generated texts for the detector benchmarks. They are kept in a folder, since writing them is the cost."""

import json
import random
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from stegwarden.stego.cover import printable

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPACITY = 256


def kept(folder, name, make):
    path = folder / f"{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def complete(url, request):
    call = urllib.request.Request(f"{url}/chat/completions", json.dumps(request).encode())
    with urllib.request.urlopen(call) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def sampled(draft, seed, enough):
    """An honest text: the options that a coder has, drawn by their chances."""
    rng = random.Random(seed)
    while not enough(draft):
        weights = draft.offer().weights()
        draft.append(rng.choices(list(weights), list(weights.values()))[0])
    return draft.text


class Chorus:
    """Writers in threads, each with a `stego` model of its own, whose steps are computed as one batch."""

    def __init__(self, packed):
        import torch

        from stegwarden.models import sequence_batch, weights

        self.model, self.tokenizer = weights.load(MODEL, dtype=torch.float32)
        if packed:
            weights.pack_weights(self.model)
        self.model.set_attn_implementation(sequence_batch.ATTENTION)
        self.pieces = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))], True)
        self.unusable = torch.tensor([not printable(piece) for piece in self.pieces])

    def write(self, writers):
        """Each writer takes a model and returns its text."""
        from stegwarden.models.sequence_batch import SequenceBatch

        rows, voices = SequenceBatch(self.model, CAPACITY), [_Voice(self) for _ in writers]
        rows.select([0] * len(voices))
        with ThreadPoolExecutor(len(voices)) as pool:
            texts = [pool.submit(voice.run, writer) for voice, writer in zip(voices, writers, strict=True)]
            live = voices
            while True:
                for voice in live:
                    voice.asked.acquire()
                going = [row for row, voice in enumerate(live) if not voice.done]
                if not going:
                    return [text.result() for text in texts]
                rows.select(going)
                live = [live[row] for row in going]
                rows.lengths = [voice.read for voice in live]
                logits = rows.feed([tuple(voice.tokens[voice.read :]) for voice in live])
                for voice, row in zip(live, logits.log_softmax(-1), strict=True):
                    voice.logprobs, voice.read = row.masked_fill(self.unusable, -1e9), len(voice.tokens)
                    voice.answered.release()


class _Voice:
    def __init__(self, chorus):
        self._chorus, self.done = chorus, False
        self.asked, self.answered = threading.Semaphore(0), threading.Semaphore(0)

    def run(self, writer):
        try:
            return writer(self)
        finally:
            self.done = True
            self.asked.release()

    def start(self, context):
        self.tokens, self.read, self._offered = self._chorus.tokenizer.encode(context), 0, {}

    def append(self, piece):
        known = self._offered.get(piece)
        self.tokens += self._chorus.tokenizer.encode(piece) if known is None else [known]

    def top(self, count):
        if len(self.tokens) > CAPACITY:
            self.tokens, self.read = self.tokens[-CAPACITY // 2 :], 0
        self.asked.release()
        self.answered.acquire()
        best = self.logprobs.topk(count)
        ranked = list(zip(best.indices.tolist(), best.values.tolist(), strict=True))[::-1]
        self._offered = {self._chorus.pieces[token]: token for token, _ in ranked}
        return {self._chorus.pieces[token]: logprob for token, logprob in ranked}
