"""What the rest of the code may ask of a trusted model."""

from typing import Protocol

from msgspec import Struct

from stegwarden.errors import ModelError

NOTED = "Noted."


class TooLong(ModelError):
    """The input does not fit the model. Nothing is ever cut to make it fit."""


class Prompt(Struct, frozen=True):
    """A chat, in the order of how widely each part is shared, so that shared parts are computed once."""

    system: str
    text: str
    examples: tuple[tuple[str, str], ...] = ()
    background: str = ""
    """A turn of its own before the last. In the same turn, small models take it for part of the task."""

    def turns(self) -> list[dict[str, str]]:
        turns = [{"role": "system", "content": self.system}]
        for question, answer in (*self.examples, *([(self.background, NOTED)] if self.background else [])):
            turns += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        return [*turns, {"role": "user", "content": self.text}]


class Generate(Struct, frozen=True, tag=True):
    """A job to answer a prompt greedily. The result is the text, or None if it outgrew `max_tokens`."""

    prompt: Prompt
    max_tokens: int
    avoid: str = ""
    """Wording to steer away from. Only local models can be steered."""
    copy_penalty: float = 0.0
    """Taken from the logit of a plain word that would go on copying `avoid`, or begin as it does."""
    keep: frozenset[str] = frozenset()
    """Words, in lower case, that may be copied with no penalty."""


class Choose(Struct, frozen=True, tag=True):
    """A multiple-choice question, for `Model.choose` or `Model.weigh`."""

    prompt: Prompt
    options: tuple[str, ...]
    lean: float = 0.0
    """Added to the first option's chance when a local model chooses."""


class Entail(Struct, frozen=True, tag=True):
    """A job whose result is the probability that the premise entails the hypothesis."""

    premise: str
    hypothesis: str


class Fill(Struct, frozen=True, tag=True):
    """A job to guess the word that stood between two texts. The result is a `Guesses`."""

    before: str
    word: str
    """The model does not see it. It is only compared with the guesses afterwards."""
    after: str
    synonyms: tuple[str, ...] = ()
    """The other words to offer a model that can only pick from a list."""


class Guess(Struct, frozen=True, array_like=True):
    """A word that could fill a blank."""

    word: str
    logprob: float
    similarity: float | None = None
    """The cosine between its embedding and the hidden word's, if the model has one for each."""


class Guesses(Struct, frozen=True, array_like=True):
    """How likely a model found a hidden word, and the words that it found likelier, best first."""

    logprob: float | None
    """None if the model has no single token for the hidden word."""
    likelier: tuple[Guess, ...] = ()


class Compare(Struct, frozen=True, tag=True):
    """A job to find how alike two words are between the same two texts."""

    before: str
    word: str
    other: str
    after: str


class Filler(Protocol):
    """A model that guesses a hidden word from the text around it."""

    async def fill(self, job: Fill) -> Guesses: ...

    async def compare(self, job: Compare) -> float | None:
        """The cosine between the model's states for the two words, or None if it does not show its states."""


class Checker(Protocol):
    """A model that judges whether one text follows from another."""

    async def entail(self, job: Entail) -> float: ...


class Model(Protocol):
    """A chat model that the operator trusts, run locally or on a server."""

    async def generate(self, job: Generate) -> str | None: ...

    async def choose(self, job: Choose) -> int | None:
        """The index of the likeliest option, or None if the model named none of them."""

    async def weigh(self, job: Choose) -> list[float]:
        """The probability of each option."""

    async def load(self) -> None:
        """Return once the model can answer."""

    async def close(self) -> None: ...
