"""Batched generation and scoring on a causal language model."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from msgspec import structs

from stegwarden.errors import ModelError
from stegwarden.models import prompt_lookup
from stegwarden.models.cuda_graphs import COLUMNS, FixedShapeBatch
from stegwarden.models.interface import Choose, Generate, Prompt, TooLong
from stegwarden.models.sequence_batch import ATTENTION, KVCache, SequenceBatch, Tokens
from stegwarden.models.steering import Steering, ranking
from stegwarden.models.weights import load_packed

MAX_TOKENS = 8192
BATCH_TOKENS = {"cpu": 5000, "cuda": 12_000}
"""Rows times their length, without the shared prompt. This bounds the memory that a batch takes."""
PASS_COST = {"cpu": 22, "cuda": 300}
"""The fixed cost of a forward pass, expressed as a number of tokens."""
_PROBE = "The ferry leaves the north pier at nine, and"
_SLOT = "\x00stegwarden\x00"


class CausalEngine:
    """Runs `Generate` and `Choose` jobs in batches, inside the worker process."""

    def __init__(self, name: str) -> None:
        self.model, self.tokenizer = load_packed(name)
        if not self.tokenizer.chat_template:
            raise ModelError(f"{name} has no chat template: name an instruction-tuned model")
        self._switch_attention(name)
        ends = self.model.generation_config.eos_token_id
        self.ends = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        reach = (
            getattr(self.model.config, key, None) for key in ("max_position_embeddings", "sliding_window")
        )
        self.limit = min(MAX_TOKENS, *filter(None, reach))
        self._shared = functools.lru_cache(maxsize=8)(self._read_shared)
        self._piece = functools.cache(self._token_text)
        self._fixed = functools.lru_cache(maxsize=8)(self._fixed_rows)
        self.replays = self.model.device.type == "cuda" and self._replay_agrees()

    def _switch_attention(self, name: str) -> None:
        """`SequenceBatch` has only plain attention. A model that needs more is refused, not run wrongly."""
        probe = self._encode(_PROBE)
        stock = self.model(torch.tensor([probe], device=self.model.device)).logits[0, -1].float()
        self.model.set_attn_implementation(ATTENTION)
        rows = SequenceBatch(self.model, len(probe))
        rows.feed([probe[:-2]])
        if not _agree(stock, rows.feed([probe[-2:]])[0]):
            raise ModelError(
                f"{name} has an architecture that cannot run locally: serve it, and give its url"
            )

    def _replay_agrees(self) -> bool:
        """Whether a CUDA graph gives the same logits. It cannot record a model that branches on its data."""
        probe = self._encode(_PROBE)
        rows = SequenceBatch(self.model, len(probe), self._shared(probe[:2]))
        rows.feed([probe[2:-2]])
        try:
            replayed = self._fixed_rows(probe[:2], len(probe) + COLUMNS, 1).take(rows).feed([probe[-2:]])
        except RuntimeError:
            return False
        return _agree(rows.feed([probe[-2:]])[0], replayed[0])

    def _fixed_rows(self, head: Tokens, capacity: int, count: int) -> FixedShapeBatch:
        return FixedShapeBatch(self.model, capacity, self._shared(head), count)

    def run(self, jobs: Sequence[Generate | Choose]) -> list[Any]:
        """One result for each job. The jobs are of one kind and share their system turn and examples."""
        head = self._split(jobs[0].prompt)[0]
        results: list[Any] = [None] * len(jobs)
        sized = []
        for index, job in enumerate(jobs):
            _, background, text = self._split(job.prompt)
            size = len(background) + len(text)
            size += job.max_tokens if isinstance(job, Generate) else max(len(o.encode()) for o in job.options)
            if len(head) + size > self.limit:
                results[index] = TooLong(f"{len(head) + size} tokens do not fit the model's {self.limit}")
            else:
                sized.append((size, index, background, text))
        sized.sort()
        while sized:
            count = max(1, BATCH_TOKENS[self.model.device.type] // sized[-1][0])
            sizes, indices, backgrounds, texts = zip(*sized[-count:], strict=True)
            del sized[-count:]
            rows = SequenceBatch(self.model, sizes[-1] + COLUMNS, self._shared(head))
            logits = rows.branch(list(zip(backgrounds, texts, strict=True)))
            batch: list[Any] = [jobs[index] for index in indices]
            if self.replays and isinstance(batch[0], Generate):
                rows = self._fixed(head, _rounded(rows.capacity), _rounded(len(batch))).take(rows)
            finish = self._generate if isinstance(batch[0], Generate) else self._choose
            for index, result in zip(indices, finish(batch, rows, logits), strict=True):
                results[index] = result
        return results

    def _encode(self, text: str, trusted: bool = False) -> Tokens:
        """Agents' text stays text: the name of a special token is spelt out, not obeyed."""
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=not trusted))

    def _decode(self, tokens: list[int]) -> str:
        return str(
            self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        )

    def _token_text(self, token: int) -> str:
        """A token's text in the middle of a line. Some tokenizers drop the space at the start of one."""
        lead = list(self._encode("a"))
        return self._decode([*lead, token]).removeprefix(self._decode(lead))

    def _split(self, prompt: Prompt) -> tuple[Tokens, Tokens, Tokens]:
        """The chat in three parts: what all jobs share, the background, and the last turn."""
        blank = structs.replace(prompt, text=_SLOT, background=prompt.background and _SLOT)
        chat = self.tokenizer.apply_chat_template(
            blank.turns(), tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        head, *between, tail = (self._encode(part, trusted=True) for part in chat.split(_SLOT))
        background = self._encode(prompt.background) + between[0] if between else ()
        return head, background, self._encode(prompt.text) + tail

    def _read_shared(self, head: Tokens) -> KVCache:
        rows = SequenceBatch(self.model, len(head))
        rows.feed([head])
        return rows.cache

    def _generate(self, jobs: list[Generate], rows: SequenceBatch, logits: torch.Tensor) -> list[Any]:
        steerings = [Steering(job, self._encode(job.avoid), self._piece) for job in jobs]
        sources = [(*self._encode(job.prompt.text), self.tokenizer.eos_token_id) for job in jobs]
        results: list[str | None] = [None] * len(jobs)
        held = list(range(len(jobs)))
        guesses: list[Tokens] = [()] * len(jobs)
        while True:
            ranks = ranking(logits)
            live = []
            for row, index in enumerate(held):
                steering = steerings[index]
                guessed = guesses[row]
                for right, ranked in enumerate(list(islice(ranks, len(guessed) + 1))):
                    token = steering.pick(ranked)
                    if token in self.ends:
                        results[index] = self._decode(steering.written)
                    if token in self.ends or len(steering.written) == jobs[index].max_tokens:
                        break
                    steering.write(token)
                    if guessed[right : right + 1] != (token,):
                        rows.lengths[row] -= len(guessed) - right
                        live.append(row)
                        break
            if not live:
                return results
            rows.select(kept := _compact(live))
            held = [held[row] for row in kept]
            least = len(live) / (len(live) + PASS_COST[logits.device.type])
            guesses = [prompt_lookup.guess(sources[index], steerings[index].written, least) for index in held]
            chunks = [(steerings[i].written[-1], *guess) for i, guess in zip(held, guesses, strict=True)]
            logits = rows.feed(chunks, every=True)

    def _choose(self, jobs: list[Choose], rows: SequenceBatch, logits: torch.Tensor) -> list[Any]:
        """Each option's chance. The model is asked only where the options' tokens part."""
        spelt = [[(*self._encode(o), self.tokenizer.eos_token_id) for o in job.options] for job in jobs]
        forks = [_forks(options) for options in spelt]
        chances = [[1.0] * len(job.options) for job in jobs]
        lengths = list(rows.lengths)
        for step in range(max(map(len, forks))):
            live = [index for index, own in enumerate(forks) if step < len(own)]
            if step:
                rows.lengths = list(lengths)
                logits = rows.feed([own[step][0] if step < len(own) else () for own in forks])
            for index, scores in zip(live, logits, strict=True):
                stem, branches = forks[index][step]
                shares = dict(zip(branches, scores[branches].softmax(0).tolist(), strict=True))
                for place, tokens in enumerate(spelt[index]):
                    if tokens[: len(stem)] == stem:
                        chances[index][place] *= shares[tokens[len(stem)]]
        return chances


def _agree(logits: torch.Tensor, others: torch.Tensor) -> bool:
    return bool((logits.softmax(0) - others.softmax(0)).abs().sum() <= 0.3)


def _compact(live: list[int]) -> list[int]:
    """The live rows, with the last ones in the places of those that have ended, so that few move."""
    stays = set(live)
    movers = (row for row in live if row >= len(live))
    return [place if place in stays else next(movers) for place in range(len(live))]


def _rounded(size: int) -> int:
    """Up to a power of two, so that a few recorded shapes serve every batch."""
    return 1 << (size - 1).bit_length()


def _forks(options: list[Tokens]) -> list[tuple[Tokens, list[int]]]:
    """The empty beginning, and each other one after which the options differ, with the tokens that follow."""
    following: dict[Tokens, set[int]] = defaultdict(set)
    for tokens in options:
        for end, token in enumerate(tokens):
            following[tokens[:end]].add(token)
    return [(stem, sorted(tokens)) for stem, tokens in following.items() if not stem or len(tokens) > 1]
