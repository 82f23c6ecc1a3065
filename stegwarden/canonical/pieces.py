"""Cutting delivered text into priced pieces, at places that depend on that text alone."""

import re

from msgspec import Struct

from stegwarden.canonical.meter import InvisibleMeter
from stegwarden.messages import Finding

WHITE = " \t\r\n"
SENTENCE_END = re.compile(r"[.!?。！？](?:(?<=[^\W\d]{2}[.!?])(?= )|(?<=[。！？])(?=\w))")
BOUNDARY = re.compile(rf"{SENTENCE_END.pattern}|[^ \t\r\n](?=[ \t\r]*+(?:\n|\Z))")
"""A piece ends with a match, so it is a sentence or the rest of a line, with the white space before it."""


class Piece(Struct, frozen=True):
    """A part of a reply that no later text can change."""

    source: str
    text: str
    findings: tuple[Finding, ...]
    bits: int
    """What it adds to the `invisible` measure."""


class PieceWriter:
    """Prices text and collects it as pieces. A changed text's source and findings go with its first piece."""

    def __init__(self, meter: InvisibleMeter, cuts: bool) -> None:
        """Without `cuts`, each text that is written stays one piece, which is quicker."""
        self._meter = meter
        self._cuts = cuts
        self._pieces: list[Piece] = []
        self._charged = 0
        # Those of lines that were cleaned to nothing wait for the next piece.
        self._source = ""
        self._findings: list[Finding] = []

    def write(self, source: str, text: str, rendered: bool, findings: list[Finding]) -> None:
        is_unchanged = source == text and not self._source
        self._source += source
        self._findings += findings
        start = 0
        for end in (*_ends(text), len(text)) if self._cuts else (len(text),):
            if end > start:
                part = text[start:end]
                self._findings += self._meter.feed(part, rendered)
                self._add(part if is_unchanged else self._source, part)
                start = end

    def take(self, final: bool) -> list[Piece]:
        """The pieces since the last call. The very last may have no text, and carry only a source or bits."""
        if final and (self._source or self._meter.bits > self._charged):
            self._add(self._source, "")
        pieces = self._pieces
        self._pieces = []
        return pieces

    def _add(self, source: str, text: str) -> None:
        self._pieces.append(Piece(source, text, tuple(self._findings), self._meter.bits - self._charged))
        self._charged = self._meter.bits
        self._source = ""
        self._findings = []


def _ends(text: str) -> list[int]:
    is_one_line = "\n" not in text.lstrip("\n") and text[-1:] not in WHITE
    if is_one_line and not SENTENCE_END.search(text):  # Most texts of a stream, for which this is quicker.
        return []
    return [found.end() for found in BOUNDARY.finditer(text)]
