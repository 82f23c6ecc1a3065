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
    """Wording to steer away from. Only local models can be steered, by this and by the fields below."""
    copy_penalty: float = 0.0
    """Taken from the logit of a plain word that would repeat three tokens of `avoid`."""
    vocabulary: frozenset[str] = frozenset()
    """The words to keep to, in lower case."""
    wanted: frozenset[str] = frozenset()
    """Words to favour until they have been written."""
    firmness: float = 0.0
    """Taken from the logit of any other word. Forbidden outright, it would leave the model writing nonsense.
    A wanted word gains a part of this."""
    opening: int | None = None
    """Begin with the likeliest word (0), the next (1) and so on, other than the first word of `avoid`."""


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
    """A job to fill the blank between each two parts of a text. The result is each best word's index."""

    parts: tuple[str, ...]
    blanks: tuple[tuple[str, ...], ...]


class Filler(Protocol):
    """A model that picks the best of several words for each blank in a text."""

    async def fill(self, job: Fill) -> list[int]: ...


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
