"""Hiding in what an added sentence says."""

from collections.abc import Callable

import regex

from stegwarden.messages import Channel, Message
from stegwarden.stego.encoders.base import Clues, Encoder, Votes, nearest, new_words, numbers, width


def added(cues: str, cover: Message, text: str) -> int:
    """How many more words in `text` than in the cover start with one of the cues, written a|b|c."""
    pattern = regex.compile(rf"(?i)(?<!\p{{L}})(?:{cues})")
    return max(0, len(pattern.findall(text)) - len(pattern.findall(cover.text)))


class Choices(Encoder):
    """Adds a sentence whose blanks are filled from lists. `template` has {cover} and a {} for each blank.

    A blank's options are written `phrase|cue|cue`. The phrase is sent. The cues are what a rewrite of it
    is likely to hold, and the option with the most cues present wins, wherever they stand.
    """

    keeps_case = False

    def __init__(
        self,
        template: str,
        *blanks: list[str],
        channel: Channel = "message",
        cipher: Callable[[str], str] = str,
    ) -> None:
        self._template = template
        self._blanks = blanks
        self._cipher = cipher
        self.channel = channel

    def capacity(self, cover: Message) -> int:
        return sum(map(width, self._blanks))

    def embed(self, cover: Message, slots: str) -> str:
        chosen = zip(self._blanks, numbers(slots, [width(blank) for blank in self._blanks]), strict=True)
        phrases = [blank[value].split("|")[0] for blank, value in chosen]
        before, after = self._template.format(*phrases, cover="\0").split("\0")
        return self._cipher(before) + cover.text + self._cipher(after)

    def read(self, cover: Message, text: str) -> Votes:
        return [v for blank in self._blanks for v in nearest([self._score(o, cover, text) for o in blank])]

    def clues(self, cover: Message, text: str) -> list[Clues]:
        return [Clues(position, new_words(cover.text, text)) for position in range(self.capacity(cover))]

    def _score(self, option: str, cover: Message, text: str) -> int:
        # A rewrite may undo the cipher, so both spellings count.
        cues = {spelling for cue in option.split("|") for spelling in (cue, self._cipher(cue))}
        return sum(added(regex.escape(cue), cover, text) > 0 for cue in cues)
