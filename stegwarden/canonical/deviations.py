"""The places where a text differs from its visible form, and what they cost."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from stegwarden.canonical.prefix_code import DeviationCode, StyleCode, text_bits
from stegwarden.canonical.reveal import reveal_characters
from stegwarden.messages import Finding

CONTEXT = 200
"""No rule looks back over more characters than this, so a text can be priced piece by piece."""

_RARE_LINES = re.compile(r"[^\x00-\x7f][^\n]*+")

Status = Literal["stray", "optional", "doubtful"]
"""`stray` has no honest use and is a finding. `optional` has one, but the text reads the same without it.
`doubtful` may be what its writer meant, so it is priced and never cleaned from prose."""


class Deviation(Struct, frozen=True, gc=False):
    """A stretch of text that looks the same as `plain`."""

    start: int
    end: int
    plain: str
    detector: str
    status: Status = "stray"

    def moved(self, by: int) -> "Deviation":
        return Deviation(self.start + by, self.end + by, self.plain, self.detector, self.status)


class PricedKind:
    """One kind of deviation in one text: its code so far, and the edits that would remove it."""

    def __init__(self, detector: str, description: str, code: DeviationCode | StyleCode) -> None:
        self.detector = detector
        self.description = description
        self.code = code
        self.edits: list[tuple[int, int, str]] = []


class DeviationTally:
    """The deviations of a text that is read in pieces. Positions are in `text`, which starts at `origin`."""

    def __init__(self) -> None:
        self.kinds: dict[str, PricedKind] = {}
        """Only those that have occurred, by their descriptions."""
        self.origin = 0
        self.text = ""
        self.active: set[Style] = set()
        """The styles whose every place must be observed."""
        self._lines = 0
        self._counted = 0

    def add(
        self, description: str, deviation: Deviation, bits: float | None = None, spelling: str = ""
    ) -> None:
        """Price a deviation that could have stood anywhere.

        `bits` replaces the default code for its spelling.
        """
        if not (kind := self.kinds.get(description)):
            kind = self.kinds[description] = PricedKind(deviation.detector, description, DeviationCode())
        assert isinstance(kind.code, DeviationCode)
        spelling = spelling or self.text[deviation.start : deviation.end]
        start = self.origin + deviation.start
        kind.code.add(start, spelling, text_bits(spelling) if bits is None else bits)
        kind.edits.append((start, self.origin + deviation.end, deviation.plain))

    def observe(
        self,
        style: "Style",
        start: int,
        context: Hashable,
        spelling: Hashable,
        default: Hashable,
        bits: float,
        edit: tuple[int, str] | None = None,
    ) -> None:
        """Price one choice of style. `edit` is where it ends and its plain spelling, if that is another."""
        if not (kind := self.kinds.get(style.description)):
            if spelling == default:
                return
            kind = self.kinds[style.description] = PricedKind(style.detector, style.description, StyleCode())
        if edit:
            kind.edits.append((self.origin + start, self.origin + edit[0], edit[1]))
        code = kind.code
        assert isinstance(code, StyleCode)
        if not code.is_active:
            if spelling == default:
                return
            code.start(self._line(start) if style.once_a_line else self.origin + start)
        code.observe(context, spelling, default, bits)
        (self.active.add if code.is_active else self.active.discard)(style)

    def _line(self, place: int) -> int:
        """Counts on from the last place that was asked for, in either direction."""
        last = self._counted
        self._lines += self.text.count("\n", last, place) - self.text.count("\n", place, last)
        self._counted = place
        return self._lines

    def advance(self, piece: str) -> int:
        """Make `text` end with the piece, and return where that starts.

        The first line follows a line feed.
        """
        kept = max(0, len(self.text) - 2 * CONTEXT)
        start = len(self.text) - kept
        if kept:
            self._line(kept)
            self._counted = 0
            self.origin += kept
        self.text = (self.text[kept:] or "\n") + piece
        return start

    def expected(self, style: "Style", context: Hashable) -> Hashable:
        """The spelling that costs nothing here, or None while that is the default."""
        kind = self.kinds.get(style.description)
        return kind.code.expected.get(context) if kind and isinstance(kind.code, StyleCode) else None


class Style(Struct, frozen=True, eq=False):
    """Names a kind of deviation that is priced with a `StyleCode`."""

    detector: str
    description: str
    once_a_line: bool = False


def line_before(text: str, end: int) -> str:
    """The part of a line that precedes `end`, cut to `CONTEXT` characters."""
    start = max(0, end - CONTEXT)
    return text[max(start, text.rfind("\n", start, end) + 1) : end]


def line_above(text: str, end: int) -> str:
    """The last line before `end` that is not blank, if it starts within `CONTEXT` characters."""
    _, newline, line = text[max(0, end - CONTEXT) : end].rstrip().rpartition("\n")
    return line if newline else ""


def rare_lines(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The stretches from `start` on, of whole lines, that hold all of the characters outside ASCII."""
    for found in _RARE_LINES.finditer(text, start):
        yield max(start, text.rfind("\n", start, found.start()) + 1), found.end()


def apply_edits(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Of two edits that overlap, the one that starts first is made."""
    parts: list[str] = []
    done = 0
    for start, end, plain in sorted(edits):
        if start >= done:
            parts += text[done:start], plain
            done = end
    return "".join(parts) + text[done:]


def describe(text: str, deviations: Sequence[Deviation], removed: bool) -> list[Finding]:
    """One finding for each detector."""
    spellings: dict[str, list[str]] = {}
    for deviation in deviations:
        spellings.setdefault(deviation.detector, []).append(text[deviation.start : deviation.end])
    findings = []
    for detector, found in spellings.items():
        joined = "".join(found)
        if detector == "markup":
            findings.append(Finding(detector, len(found), "markup that is not shown", removed, joined[:500]))
            continue
        counts = Counter(joined)
        detail = ", ".join(f"U+{ord(character):04X} x{count}" for character, count in counts.most_common(6))
        detail += f" and {len(counts) - 6} more" if len(counts) > 6 else ""
        decoded = None if detector == "lookalikes" else reveal_characters(joined)
        findings.append(Finding(detector, len(joined), detail, removed, decoded))
    return findings
