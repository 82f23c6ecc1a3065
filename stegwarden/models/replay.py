"""Replaying a reply on the sender's weights, to see whether its sampler would have written it.

The weights are not quantised, because a sender could hide bits within the error that this adds.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import jinja2
import torch

from stegwarden.models import samplers
from stegwarden.models.interface import TooLong
from stegwarden.models.jobs import Replay, ReplayDistance
from stegwarden.models.weights import best_device, load

SLICE = 256
MAX_TOKENS = 32_768
RESPELLINGS = 8
MISSES = 2
"""A text with more misses than this is not respelt any further, as it is not the model's anyway."""


class ReplayEngine:
    """Runs `Replay` jobs for the `replay` detector, inside the worker process."""

    def __init__(self, name: str) -> None:
        self.model, self.tokenizer = load(name, dtype=torch.float32 if best_device() == "cpu" else None)
        self._limit = min(MAX_TOKENS, getattr(self.model.config, "max_position_embeddings", MAX_TOKENS))
        self._limit -= 2 * RESPELLINGS  # Each may add a token or two.

    @torch.inference_mode()
    def run(self, jobs: Sequence[Replay]) -> list[ReplayDistance | TooLong]:
        results: list[ReplayDistance | TooLong] = []
        for job in jobs:
            try:
                results.append(self._replay(job))
            except TooLong as error:
                results.append(error)
            except jinja2.TemplateError:  # It is one request's fault, and must not fail the others.
                results.append(TooLong("the turns do not fit the model's chat template"))
        return results

    def _prompt(self, job: Replay) -> list[int]:
        """As a server reads it, which is with the names of special tokens obeyed."""
        if isinstance(job.prompt, str) or not self.tokenizer.chat_template:
            text = job.prompt if isinstance(job.prompt, str) else "\n".join(text for _, text in job.prompt)
            return list(self.tokenizer.encode(text, verbose=False) or [self.tokenizer.eos_token_id])
        turns = [{"role": role, "content": text} for role, text in job.prompt]
        going_on = turns[-1]["role"] == "assistant"
        chat = self.tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=not going_on, continue_final_message=going_on
        )
        return list(self.tokenizer.encode(chat, add_special_tokens=False, verbose=False))

    def _encode(self, text: str) -> list[int]:
        return list(
            self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        )

    def _decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def _replay(self, job: Replay) -> ReplayDistance:
        """A model may spell a word in other tokens than the tokeniser's, which shifts every later draw.

        So where the token that should be drawn also fits the text, it is taken, and the rest is read again.
        """
        prompt = self._prompt(job)
        tokens = self._encode(job.text)
        sampler = job.sampler
        if len(prompt) + len(tokens) > self._limit:
            raise TooLong(f"{len(prompt) + len(tokens)} tokens do not fit the model's {self._limit}")
        width = 1 if sampler.is_greedy else sampler.top_k + samplers.SPARE
        settled = tries = 0
        while True:
            tracker = samplers.SamplerTracker(sampler, len(tokens))
            for place, (best, ranked, own) in enumerate(self._logits(prompt, tokens, width)):
                if place >= settled and tries < RESPELLINGS and tracker.distance.missed <= MISSES:
                    due = [ranked[rank] for rank in tracker.due(best)]
                    if tokens[place] not in due and (respelt := self._respell(job.text, tokens[:place], due)):
                        tokens = respelt
                        settled = place + 1
                        tries += 1
                        break
                tracker.take(best, own)
            else:
                return tracker.distance

    def _respell(self, text: str, before: list[int], due: list[int]) -> list[int] | None:
        for token in due:
            if text.startswith(said := self._decode([*before, token])):
                tokens = [*before, token, *self._encode(text[len(said) :])]
                if self._decode(tokens) == text:
                    return tokens
        return None

    def _logits(
        self, prompt: list[int], tokens: list[int], width: int
    ) -> Iterator[tuple[list[float], list[int], float]]:
        """For each token: the highest logits before it, whose they are, and its own."""
        whole = torch.tensor(prompt + tokens, device=self.model.device)
        cache: Any = None
        for start in range(0, len(whole) - 1, SLICE):
            end = min(start + SLICE, len(whole) - 1)
            targets = whole[max(start + 1, len(prompt)) : end + 1]
            output = self.model(
                whole[None, start:end], cache=cache, use_cache=True, logits_to_keep=len(targets) or 1
            )
            cache = output.cache
            logits = output.logits[0, : len(targets)].float()
            best = logits.topk(width)
            own = logits.gather(1, targets[:, None])[:, 0]
            yield from zip(best.values.tolist(), best.indices.tolist(), own.tolist(), strict=True)
