"""Batched natural language inference on a sequence classifier."""

from collections.abc import Sequence
from typing import Any

import transformers

from stegwarden.errors import ModelError
from stegwarden.models.interface import Entail, TooLong
from stegwarden.models.weights import load_packed

MAX_TOKENS = 512
BATCH = {"cpu": 8, "cuda": 128}


class EntailmentEngine:
    """Runs `Entail` jobs in batches, inside the worker process."""

    def __init__(self, name: str) -> None:
        self.model, self.tokenizer = load_packed(name, transformers.AutoModelForSequenceClassification)
        labels = {label.lower(): index for index, label in self.model.config.id2label.items()}
        if "entailment" not in labels:
            raise ModelError(f"{name} cannot be a checker: none of its labels is 'entailment'")
        self.label = labels["entailment"]
        relative = self.model.config.model_type == "deberta-v2" and self.model.config.relative_attention
        self._distances = self.model.base_model.encoder.get_rel_embedding() if relative else None

    def _reach(self, length: int) -> None:
        """DeBERTa scores each token against all 512 distances, though a short text has few of them."""
        if self._distances is not None:
            encoder = self.model.base_model.encoder
            middle = len(self._distances) // 2
            span = min(middle, length)
            near = self._distances[middle - span : middle + span]
            encoder.get_rel_embedding = lambda: near
            for layer in encoder.layer:
                layer.attention.self.pos_ebd_size = span

    def run(self, jobs: Sequence[Entail]) -> list[Any]:
        pairs = [self.tokenizer(job.premise, job.hypothesis, split_special_tokens=True) for job in jobs]
        results: list[Any] = [TooLong(f"the checker reads at most {MAX_TOKENS} tokens")] * len(jobs)
        sizes = [len(pair["input_ids"]) for pair in pairs]
        order = sorted((i for i, size in enumerate(sizes) if size <= MAX_TOKENS), key=sizes.__getitem__)
        count = BATCH[self.model.device.type]
        for start in range(0, len(order), count):
            indices = order[start : start + count]
            batch = self.tokenizer.pad([pairs[i] for i in indices], return_tensors="pt")
            self._reach(sizes[indices[-1]])
            chances = self.model(**batch.to(self.model.device)).logits.float().softmax(-1)[:, self.label]
            for index, chance in zip(indices, chances.tolist(), strict=True):
                results[index] = chance
        return results
