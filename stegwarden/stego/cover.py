"""Text that grows a token at a time, and reads back as the same tokens from the plain string.

The reader always takes the longest option that the rest of the text starts with. So once the writer has
chosen " the" where " they" was also an option, the text may not go on with "y". Those continuations are
dropped from the next options. They are spellings that the model hardly ever uses, so next to no
probability is lost, and no tokenizer is needed, so the same rule serves a remote model.
"""

import math
import sys
from collections.abc import Callable
from typing import Protocol

import regex
from msgspec import Struct

from stegwarden.stego.errors import StegoError

PHRASE = 6
"""No phrase of this many tokens is repeated, since a model limited to its top tokens can loop for ever."""
_SENTENCE_END = regex.compile(
    r"""(?:(?<![\w.@/])(?!(?:Mrs?|Ms|Dr|St|Jr|Prof|No|vs|www)\.)\p{L}{2,}[)"”]?[.!?]|[。！？])["”]?\Z"""
)


class NextTokenModel(Protocol):
    """A language model, part of the way through one text."""

    def start(self, context: str) -> None: ...

    def append(self, piece: str) -> None: ...

    def top(self, count: int) -> dict[str, float]:
        """The likeliest next tokens, as text, with their log probabilities."""


class Sampling(Struct, frozen=True):
    """How the options for each token are drawn up. The encoder and the decoder must use the same."""

    top_k: int = 20
    temperature: float = 1.0

    def __post_init__(self) -> None:
        if self.top_k < 2:
            raise StegoError("top-k must be at least 2: a single option carries nothing")
        if not 0 < self.temperature < math.inf:
            raise StegoError("the temperature must be a number above 0")


class TokenOptions(Struct, frozen=True):
    """The tokens that may come next, with their log probabilities."""

    logprobs: dict[str, float]
    cutoff: float
    """The log probability of the last token that the model listed."""
    temperature: float

    def weights(self, grid: float = 0.0) -> dict[str, int]:
        """Whole weights of at least 1, heaviest first. A grid hides differences much smaller than itself."""
        scores = {piece: logprob / self.temperature for piece, logprob in self.logprobs.items()}
        if grid:
            scores = {piece: round(score / grid) * grid for piece, score in scores.items()}
        best = max(scores.values())
        ranked = sorted(scores, key=lambda piece: (-scores[piece], piece))
        return {piece: math.ceil(2**24 * math.exp(scores[piece] - best)) or 1 for piece in ranked}

    def longest_at(self, text: str, position: int) -> str | None:
        return max((p for p in self.logprobs if text.startswith(p, position)), key=len, default=None)


def printable(piece: str) -> bool:
    """Whether a token survives a terminal, a shell and a file. Part of a character does not."""
    return bool(piece) and piece.replace("\n", "").isprintable() and "\ufffd" not in piece


class CoverText:
    """The text that carries a message, as it is written or read back one token at a time."""

    options: TokenOptions

    def __init__(
        self,
        model: NextTokenModel,
        context: str,
        sampling: Sampling,
        usable: Callable[[str], bool] = printable,
    ) -> None:
        self.pieces: list[str] = []
        self._model = model
        self._sampling = sampling
        self._usable = usable
        self._banned: tuple[str, ...] = ()
        self._tokens: dict[str, str] = {}
        self._phrases: set[tuple[str, ...]] = set()
        # A token carries the space before it, so after a trailing space a model expects no word at all.
        model.start(context.rstrip(" "))

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def ends_sentence(self) -> bool:
        return bool(_SENTENCE_END.search("".join(self.pieces[-12:])))

    def offer(self) -> TokenOptions:
        """Ask the model for the next options, and keep those that would read back as themselves."""
        listed = self._model.top(self._sampling.top_k)
        self._tokens = {}
        for token in sorted(listed, key=listed.__getitem__):
            # The text opens with a word, so that trimming it or passing it as an argument is harmless.
            piece = token if self.pieces else token.lstrip()
            if self._usable(token) and self._allows(piece):
                self._tokens[piece] = token
        fresh = [piece for piece in self._tokens if self._phrase(piece) not in self._phrases]
        logprobs = {piece: listed[self._tokens[piece]] for piece in fresh or self._tokens}
        cutoff = min(listed.values(), default=0.0)
        self.options = TokenOptions(logprobs or {self._filler(): 0.0}, cutoff, self._sampling.temperature)
        return self.options

    def append(self, piece: str) -> None:
        """Go on with one of the options last offered."""
        rivals = (*self.options.logprobs, *self._banned)
        self._banned = tuple(r[len(piece) :] for r in rivals if r.startswith(piece) and r != piece)
        self._phrases.add(self._phrase(piece))
        self.pieces.append(piece)
        self._model.append(self._tokens.get(piece, piece))

    def _phrase(self, piece: str) -> tuple[str, ...]:
        return (*self.pieces[1 - PHRASE :], piece)

    def _allows(self, piece: str) -> bool:
        return not piece.startswith(self._banned) if self.pieces else piece[:1].isalnum()

    def _filler(self) -> str:
        """A token for when no option is left. Both sides find the same one, and it carries no bits."""
        letters = map(chr, range(ord("A"), sys.maxunicode))
        return " And" if self._allows(" And") else next(c for c in letters if c.isalpha() and self._allows(c))
