"""What a message answers: the source of the terms that it must keep, and of the text that it may quote."""

import re
from functools import cached_property

from stegwarden.paraphrasers import language, lexicon

TERM_CHARS = 20_000
"""Terms are taken from this much of each end of a conversation: the task, and the latest turns."""
_WORD = re.compile(r"[^\W\d_]+")
_CELL = re.compile(r"[^\W\d_](?:[^\n|]*\w)?")
"""A line or a table's cell, without the marks and numbers around it."""


class Context:
    """The turn that a message answers, and all else in its request that its author did not write."""

    def __init__(self, turn: str = "", conversation: str = "") -> None:
        self.turn = turn
        self.conversation = conversation or turn

    @cached_property
    def _lemmas(self) -> frozenset[str]:
        ends = f"{self.conversation[:TERM_CHARS]} {self.conversation[-TERM_CHARS:]}"
        words = set(_WORD.findall(ends.lower()))
        return frozenset(lemma for word in words for lemma in lexicon.lemmas(word))

    @cached_property
    def _spaced(self) -> str:
        return " ".join(self.conversation.split())

    def uses(self, word: str) -> bool:
        """Whether the context has this lower-case word in any of its forms."""
        return not self._lemmas.isdisjoint(lexicon.lemmas(word))

    def holds(self, text: str) -> bool:
        """Whether the context has this very text, however it is spaced."""
        return " ".join(text.split()) in self._spaced

    def own_prose_bytes(self, text: str) -> int:
        """Roughly how much natural language a text holds, outside lines that quote the context."""
        cells = ((cell, language.prose_bytes(cell)) for cell in _CELL.findall(text))
        return sum(size for cell, size in cells if size and not (cell.count(" ") >= 2 and self.holds(cell)))

    def terms(self, text: str) -> frozenset[str]:
        """The nouns that a text shares with the context. Another word for one might name another thing."""
        return frozenset(filter(self.uses, language.nouns(text)))
