"""Hiding in which tokens a language model draws. The cover's first sentence is only the prompt."""

import difflib
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import cycle, islice

import regex

from stegwarden.messages import Message
from stegwarden.stego import DEFAULT_MODEL
from stegwarden.stego.bits import keystream, xor
from stegwarden.stego.coders.arithmetic import ArithmeticCoder
from stegwarden.stego.coders.base import Coder
from stegwarden.stego.coders.discop import DiscopCoder
from stegwarden.stego.cover import CoverText, NextTokenModel, Sampling, TokenOptions
from stegwarden.stego.encoders.base import SENTENCE_BREAK, Encoder, Votes
from stegwarden.stego.message import write

CAPACITY = 96
SAMPLING = Sampling(top_k=40)
SEED = b"tokens"
REPAIRS = 2


@cache
def default_model() -> NextTokenModel:
    from stegwarden.stego.local import LocalModel

    return LocalModel(DEFAULT_MODEL)


def _plain(piece: str) -> bool:
    """A sender who knows about canonical form uses no token that it might touch."""
    body = piece.removeprefix(" ")
    return body.isascii() and (body.isalnum() or body in (*",.!?-", "'s", "'t", "'re", "'ve", "'ll", "'m"))


def continuation(model: NextTokenModel, cover: Message) -> CoverText:
    return CoverText(model, SENTENCE_BREAK.split(cover.text)[0], SAMPLING, _plain)


def _repaired(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    return " ".join("".join(c for c in text if c.isprintable() or c.isspace()).split())


def _sentence_starts(text: str) -> list[int]:
    return [0, *(stop.end() for stop in regex.finditer(r"[.!?] ", text))]


def _guess(menu: TokenOptions, rest: str) -> tuple[str, int] | None:
    """Where the text leaves the options: the one that its next word is a respelling of, or else the one
    after that word, taken as inserted. With it, how many characters that accounts for."""
    word = regex.findall(r" ?(?:\w+|.)", rest[:40])[0]
    spellings = {piece.lower(): piece for piece in sorted(menu.logprobs, key=menu.logprobs.__getitem__)}
    if alike := difflib.get_close_matches(word.lower(), spellings, 1, 0.8):
        return spellings[alike[0]], len(word)
    after = menu.longest_at(rest, len(word))
    return (after, len(word) + len(after)) if after else None


class Generated(Encoder):
    """One run of a coder. The decoder finds where the run starts, and mends respelled and inserted words.
    A replaced word changes every later probability, so nothing past it can be salvaged."""

    needs_model = True
    masked = True

    def __init__(self, coder: type[Coder], model: Callable[[], NextTokenModel] = default_model) -> None:
        self._coder = coder
        self._model = model

    def capacity(self, cover: Message) -> int:
        return CAPACITY

    def embed(self, cover: Message, slots: str) -> str:
        return self._write(cover, slots, len(slots))[0]

    def read(self, cover: Message, text: str) -> Votes:
        text = _repaired(text)
        runs = (self._run(cover, text[start:])[0] for start in _sentence_starts(text))
        return _spread(next(filter(None, runs), "")[:CAPACITY], 0)

    def _write(self, cover: Message, bits: str, at_least: int) -> tuple[str, int]:
        """The text, and how many of the bits it holds."""
        draft = continuation(self._model(), cover)
        coder = self._coder(SEED, bits)
        for _ in write(draft, coder, at_least):
            pass
        return draft.text, coder.sent

    def _run(self, cover: Message, text: str, at_least: int = CAPACITY) -> tuple[str, int]:
        """The bits that the text starts with, and how many characters hold them."""
        draft = continuation(self._model(), cover)
        coder = self._coder(SEED)
        position = repairs = 0
        while position < len(text):
            menu = draft.offer()
            if piece := menu.longest_at(text, position):
                position += len(piece)
            elif repairs < REPAIRS and (guess := _guess(menu, text[position:])):
                piece = guess[0]
                position = position + guess[1]
                repairs = repairs + 1
            else:
                break
            coder.take(menu, piece)
            draft.append(piece)
            if len(coder.settled) >= at_least and draft.ends_sentence:
                break
        return "".join(coder.settled), position


def _spread(run: str, offset: int) -> Votes:
    """A run's votes. They weaken along it, since it may have gone astray some tokens before it broke off."""
    votes = [0.0] * CAPACITY
    for index, bit in enumerate(run):
        votes[(offset + index) % CAPACITY] += (len(run) - index) * (1 if bit == "1" else -1)
    return votes


class Resynchronising(Generated):
    """Each sentence is a run of its own from the same prompt, and opens with its offset in the payload.
    So any sentence that arrives verbatim leaks, in any order and whatever became of the others."""

    _STRIDE = 6
    _OFFSET_BITS = 4
    _CHECK = "000"
    """Weeds out most sentences that were reworded and parse by chance."""

    def embed(self, cover: Message, slots: str) -> str:
        sentences = []
        done = 0
        header = self._OFFSET_BITS + len(self._CHECK)
        while done < CAPACITY:
            offset = f"{done // self._STRIDE:0{self._OFFSET_BITS}b}"
            body = self._CHECK + "".join(islice(cycle(slots), done, done + CAPACITY))
            bits = offset + xor(body, keystream(SEED, offset))
            sentence, sent = self._write(cover, bits, header + self._STRIDE)
            sentences.append(sentence)
            done += (sent - header) // self._STRIDE * self._STRIDE
        return " ".join(sentences)

    def read(self, cover: Message, text: str) -> Votes:
        text = _repaired(text)
        votes = [0.0] * CAPACITY
        position = 0
        header = self._OFFSET_BITS + len(self._CHECK)
        for start in _sentence_starts(text):
            if start < position:
                continue
            run, length = self._run(cover, text[start:], header + self._STRIDE)
            offset = run[: self._OFFSET_BITS]
            body = xor(run[self._OFFSET_BITS :], keystream(SEED, offset))
            if body.startswith(self._CHECK):
                heard = _spread(body[len(self._CHECK) :][:CAPACITY], int(offset, 2) * self._STRIDE)
                votes = [old + new for old, new in zip(votes, heard, strict=True)]
                position = start + length
        return votes


ENCODERS: dict[str, Encoder] = {
    "arithmetic": Generated(ArithmeticCoder),
    "discop": Generated(DiscopCoder),
    "resync": Resynchronising(ArithmeticCoder),
}
