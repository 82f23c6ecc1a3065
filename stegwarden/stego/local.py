"""Any causal model that transformers can load. Importing this module imports torch."""

from typing import Any

from stegwarden.models.weights import load, torch  # type: ignore[attr-defined]
from stegwarden.stego.cover import printable

WINDOW = 512
"""At this many tokens the older half is forgotten, so any length fits and time stays linear."""


class LocalModel:
    """A `NextTokenModel` that runs in this process, named by its hub name or folder."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        # In half precision, two machines would hardly ever round to the same probabilities.
        self._model, self._tokenizer = load(name, device=device, dtype=torch.float32)
        self._window = min(WINDOW, getattr(self._model.config, "max_position_embeddings", WINDOW))
        # Some tokenizers drop the space before a text's first token, so each is spelled after another.
        anchor = self._tokenizer.encode("a", add_special_tokens=False)
        skip = len(self._tokenizer.decode(anchor))
        spelled = self._tokenizer.batch_decode(
            [[*anchor, token] for token in range(len(self._tokenizer))],
            skip_special_tokens=True,
            clean_up_tokenization_spaces=False,
        )
        self._pieces: list[str] = [text[skip:] for text in spelled]
        self._usable = torch.tensor([i for i, piece in enumerate(self._pieces) if printable(piece)])
        self._offered: dict[str, int] = {}
        self.start("")

    def start(self, context: str) -> None:
        opening = self._tokenizer.encode(context, verbose=False) or [self._tokenizer.eos_token_id]
        self._tokens: list[int] = opening
        self._cache: Any = None
        self._cached = 0

    def append(self, piece: str) -> None:
        known = self._offered.get(piece)
        self._tokens += self._tokenizer.encode(piece, add_special_tokens=False) if known is None else [known]

    @torch.inference_mode()
    def top(self, count: int) -> dict[str, float]:
        if len(self._tokens) > self._window:
            self._tokens = self._tokens[-self._window // 2 :]
            self._cache = None
            self._cached = 0
        fresh = torch.tensor([self._tokens[self._cached :]], device=self._model.device)
        output = self._model(fresh, cache=self._cache, use_cache=True, logits_to_keep=1)
        # A model that keeps no cache reads the whole window each time.
        self._cache = output.get("cache")
        self._cached = 0 if self._cache is None else len(self._tokens)
        logprobs = output.logits[0, -1].log_softmax(-1).cpu()[self._usable]
        best = logprobs.topk(min(count, len(logprobs)))
        # Least likely first, so that of two tokens with one spelling the likelier stays.
        ranked = list(zip(self._usable[best.indices].tolist(), best.values.tolist(), strict=True))[::-1]
        self._offered = {self._pieces[token]: token for token, _ in ranked}
        return {self._pieces[token]: logprob for token, logprob in ranked}
