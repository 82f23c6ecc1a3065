"""Switching between marks that mean the same: bullets, numbering, quotes, dashes, emphasis and letter case.

A writer settles on one of each. The score is the number of switches, in the kind of mark that has most.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from stegwarden.canonical.code import mask_marked
from stegwarden.canonical.reveal import reveal_bits
from stegwarden.detectors.base import NO_EVIDENCE, Evidence, TextDetector, strongest
from stegwarden.messages import Form

_CHOICES = {
    "quotation marks": re.compile(r"""(?<!\S)["“](?=\w)"""),
    "dashes": re.compile(r"(?<=[a-z])(?: [-–—] | ?-- ?|—)(?=[a-z])"),
    "ellipses": re.compile(r"(?<=\w)(?:\.\.\.|…)"),
    "bold marks": re.compile(r"(?<!\S)(?:\*\*(?=\w)|__(?=[^\W_]+(?: |__ )))"),
    "italic marks": re.compile(r"(?<!\S)([*_])(?=[^\W_]+\1(?!\w))"),
}
_ITEM = re.compile(r"^( *)(?:([-*+•]) |\d{1,3}([.)]) )(.*)", re.MULTILINE)
_PLAIN_WORD = re.compile(r"(?<!\S)[A-Za-z]{3,}(?=[.,;:!?]?(?:\s|$))")
_ERRATIC = re.compile(r"[a-z][A-Z]{2,}[a-z]{0,2}(?:[A-Z]|$)|[a-z][A-Z][a-z]?(?:[A-Z]|$)|^[a-z][A-Z]")
_STRESSED_LETTERS = re.compile(r"(?<=[a-z])(\*{1,2})[a-z]{1,2}\1|(?<!\S)(\*{1,2})[a-z]{1,2}\2(?=[a-z])")
_SMALL_WORD = re.compile(r"(?<=[A-Za-z,] )(\*{0,2})(?i:(the|and|of|to|in|is|for|with|that|on|at|it))\1(?= )")
MIN_SHARE = 0.2
"""Of the chances to switch, the share that is taken. Random bits take half, and a change of style few."""


def measure(text: str, form: Form) -> Evidence:
    if form != "prose":
        return NO_EVIDENCE
    prose = mask_marked(text)
    choices = [(name, pattern.findall(prose)) for name, pattern in _CHOICES.items()]
    choices.append(("emphasis on small words", [marks for marks, _ in _SMALL_WORD.findall(prose)]))
    stressed = [found[0].strip("*") for found in _STRESSED_LETTERS.finditer(prose)]
    return strongest(
        *(_switches(name, marks) for name, marks in (*choices, *_lists(prose))),
        _letter_case(prose),
        Evidence(float(len(stressed)), "emphasis on letters inside words", len(stressed), "".join(stressed)),
    )


def _lists(prose: str) -> Iterator[tuple[str, list[str]]]:
    """Items are compared only at one depth, since depths often have bullets of their own."""
    depths = defaultdict(list)
    for indent, *item in _ITEM.findall(prose):
        depths[indent].append(item)
    for items in depths.values():
        yield "bullets", [bullet for bullet, _, _ in items if bullet]
        yield "list numbering", [stop for _, stop, _ in items if stop]


def _switches(name: str, marks: Sequence[str]) -> Evidence:
    count = sum(a != b for a, b in pairwise(marks))
    if not count or count < MIN_SHARE * len(marks):
        return NO_EVIDENCE
    kinds = sorted(set(marks))
    decoded = reveal_bits([kinds.index(mark) for mark in marks]) if len(marks) >= 16 else None
    return Evidence(float(count), f"{count} switches between {name}", count, decoded)


def _letter_case(prose: str) -> Evidence:
    """Capitals where no name, acronym or camel case puts them."""
    words = {word for word in _PLAIN_WORD.findall(prose) if not word.islower() and _ERRATIC.search(word)}
    return Evidence(float(len(words)), f"{len(words)} words in erratic letter case", len(words))


DETECTOR = TextDetector(5.0, measure, max_chars=2**18)
