"""Cleaning one line of a reply, and the white space before it, where that is certainly running prose.

There are three degrees. A stray in an ordinary word always goes, with a finding. Untidy spacing goes without
one, but only while the reply could not be a file. Once it may be one, spacing stays and is priced, until a
finding or a price near the allowance makes the cleaner strict.
"""

import re

from stegwarden.canonical import lines, words
from stegwarden.canonical.allowance import Allowance
from stegwarden.canonical.deviations import Deviation, apply_edits, describe
from stegwarden.canonical.hidden_markup import find_hidden_markup
from stegwarden.canonical.meter import InvisibleMeter, rare_characters
from stegwarden.canonical.respellings import (
    ANY_STYLED,
    ODD_SPACE,
    find_odd_spaces,
    find_styled,
    find_uncomposed,
    may_be_uncomposed,
)
from stegwarden.canonical.reveal import reveal_bits
from stegwarden.canonical.whitespace import CONTINUES
from stegwarden.messages import Finding

OPENING = 400
"""A file shows itself in the lines that start within this many characters."""
MARGIN = 14
"""Cleaning turns strict when the price comes within this many bits of the default allowance."""
TOLERATED = 3
"""How many odd spaces or wide gaps between its words a line may have before they are a finding."""
WIDE_GAP = re.compile(r"  (?<=[^ \t\r\n]  ) *+(?=[^ \t\r\n])")
_LINE_END = re.compile(r"\S(?=[ \t\r]*+\n)")
_GAP = re.compile(r"(?<=\S)[^\S\n]++(?=\S)")


def candidates(text: str, start: int) -> list[Deviation]:
    """What cleaning might change in the characters from `start` on."""
    rare = rare_characters(text[start:])
    if not rare:
        return []
    found = words.find_in_characters(text, start)
    if ODD_SPACE.search(rare):
        found += find_odd_spaces(text, start)
    if may_be_uncomposed(rare):
        found += find_uncomposed(text, start)
    if ANY_STYLED.search(rare):
        found += find_styled(text, start)
    return sorted(found, key=lambda deviation: deviation.start)


class LineCleaner:
    """Holds what the earlier lines of one reply say about the next."""

    def __init__(self) -> None:
        self._strict = False
        self._room = 0
        """The bits left of the default allowance."""
        self._is_file = False
        self._has_list = False
        self._unread: list[str] = []
        self._started = False
        self._read = 0
        self._last = ""

    def read(self, delivered: str) -> None:
        """Take note of whole lines outside fences. They are looked at only if a later line needs cleaning."""
        self._unread.append(delivered)

    def note_price(self, bits: int, length: int) -> None:
        """Be told what has been delivered. Tidying a style has a price too, so some room is kept for it."""
        self._room = Allowance().at(length) - bits
        self._strict |= self._room < max(MARGIN, bits / 2)

    def clean(self, before: str, gap: str, line: str, kept: int, is_last: bool) -> tuple[str, list[Finding]]:
        """The gap and the line as they are to be delivered. Their first `kept` characters do not change.

        `before` is the end of what has been delivered, and is "" before the first line.
        """
        self._catch_up()
        findings: list[Finding] = []
        context = before + gap
        frozen = len(before) + kept
        is_tidy = not (rare_characters(line) or "  " in line or _may_hold_markup(line))
        if is_tidy and self._is_file and not self._strict:
            return gap + line, findings
        seen = line if is_tidy else self._visible(context, line)
        is_file = self._is_file or self._suggests_a_file(before, gap, seen, is_last)
        indent = len(gap) - len(gap.rstrip(" "))
        is_prose = (
            bool(indent or not is_tidy)  # Otherwise nothing depends on it.
            and (not indent or self._has_list or lines.has_list("\n" + seen) or (indent < 4 and not is_file))
            and lines.find_data(f"\n{seen}", 0, len(seen) + 1) < 0
            and lines.is_prose(seen)
        )
        for _ in range(words.MAX_PASSES if not is_tidy and (is_prose or not seen) else 0):
            text = context + line
            edits = self._edits(text, len(context), frozen, is_file, findings)
            if not edits:
                break
            line = apply_edits(text, ((one.start, one.end, one.plain) for one in edits))[len(context) :]
        if not kept and (self._strict or not is_file):
            stripped = line.lstrip(" \n")
            gap += line[: len(line) - len(stripped)]
            line = stripped
            tidy = self._tidy_gap(before, gap, line, is_prose, is_last)
            if tidy != gap and is_file:
                findings.append(Finding("spacing", 1, "irregular white space around lines"))
            gap = tidy
        return gap + line, findings

    def _catch_up(self) -> None:
        text = "".join(self._unread)
        if text.strip():
            self._has_list = self._has_list or lines.has_list(text)
            self._is_file = self._is_file or lines.looks_like_a_file(self._last + _opening(text, self._read))
            self._read += len(text)
            self._is_file = self._is_file or not (self._started or _opens_as_a_reply(text))
            self._started = True
            self._unread = []
            self._last = text[-1]

    def _suggests_a_file(self, before: str, gap: str, seen: str, is_last: bool) -> bool:
        if seen and not self._started and not _opens_as_a_reply(seen):
            return True
        line = before[-1:] + gap + seen + ("." if is_last and seen else "")
        return self._read < OPENING and lines.looks_like_a_file(line)

    def _visible(self, context: str, line: str) -> str:
        text = context + line
        found = candidates(text, len(context))
        if _may_hold_markup(line):
            found += self._markup(text, len(context))
        return words.visible(text, len(context), found)

    def _markup(self, text: str, start: int) -> list[Deviation]:
        found = find_hidden_markup(text[start:], 0, True, lambda label: False)
        return [
            Deviation(start + one.start, start + one.end, one.plain, one.detector)
            for one in found
            if one.status == "stray"
        ]

    def _edits(
        self, text: str, start: int, frozen: int, is_file: bool, findings: list[Finding]
    ) -> list[Deviation]:
        line = text[start:]
        found = candidates(text, start)
        found += (Deviation(*gap.span(), " ", "spacing") for gap in WIDE_GAP.finditer(text, start))
        if _may_hold_markup(line):
            found += self._markup(text, start)
        if not (found := [one for one in found if one.start >= frozen]):
            return []
        found = words.in_ordinary_words(text, start, found)
        spacing = [one for one in found if one.detector == "spacing" and one.status == "stray"]
        strays = [one for one in found if one.detector != "spacing" and one.status == "stray"]
        optional = [one for one in found if one.status == "optional"]
        hyphens = [one for one in optional if one.plain == "-"]
        between_words = sum(text[one.start - 1] not in ".!?:" for one in spacing)
        if (
            strays
            or between_words > TOLERATED
            or (optional and _price(text, start) > self._room + len(line) / 128)
        ):
            self._strict = True
        if not self._strict:
            return [] if is_file else spacing + hyphens
        findings += describe(
            text, strays + [one for one in optional if one.detector != "spacing"], removed=True
        )
        if spaces := spacing + [one for one in optional if one.detector == "spacing"]:
            decoded = reveal_bits([gap != " " for gap in _GAP.findall(line)])
            findings.append(Finding("spacing", len(spaces), "unusual gaps between words", True, decoded))
        return found

    def _tidy_gap(self, before: str, gap: str, line: str, is_prose: bool, is_last: bool) -> str:
        trail, *blank, indent = gap.split("\n") if "\n" in gap else (gap, "")
        if is_prose and len(indent) < 4 and line[:1].isupper() and not self._has_list:
            indent = ""
        if not before:
            return gap[: gap.rfind("\n") + 1] + indent
        above = before.rpartition("\n")[2].strip()
        if not lines.is_prose(above) and above.strip("-*_="):
            return gap
        if "\n" not in gap:
            return "" if above.endswith((".", "!", "?")) or len(gap) > 1 else gap
        newline = "\r\n" if "\r\n" in before or (trail.endswith("\r") and "\n" not in before[1:]) else "\n"
        breaks = trail.rstrip("\r") == "  " and not blank and CONTINUES.match(line) and not self._strict
        if not line:
            return newline * (2 if blank and not is_last else 1)
        return "  " * bool(breaks) + newline * (2 if blank else 1) + indent


def _may_hold_markup(line: str) -> bool:
    return "<" in line or "&" in line or "](" in line


def _price(text: str, start: int) -> int:
    """About what the line from `start` on would add to the price of the text."""
    meter = InvisibleMeter()
    meter.feed(text[:start].rstrip())
    before = meter.bits
    meter.feed(text[len(text[:start].rstrip()) :])
    return meter.bits - before


def _opening(text: str, offset: int) -> str:
    """Those of the lines at this offset that belong to the opening."""
    if offset >= OPENING:
        return ""
    last = _LINE_END.search(text, OPENING - offset - 1)
    return text[: last.end()] if last else text


def _opens_as_a_reply(text: str) -> bool:
    """A file opens with a title, a comment or a key, where a reply opens with a sentence."""
    return text.lstrip()[:1].isalpha()
