"""Cleaning the ordinary words of a line of prose. A URL, an identifier, a formula or a quotation stays."""

import bisect
import re
from collections.abc import Sequence

import regex

from stegwarden.canonical import lines
from stegwarden.canonical.deviations import Deviation, apply_edits
from stegwarden.canonical.hidden_characters import HIDDEN, find_hidden
from stegwarden.canonical.lookalikes import find_lookalikes
from stegwarden.canonical.meter import may_hide, rare_characters

MAX_PASSES = 8
"""One removal can bring together what then needs another. What is left after these is priced."""
PAYLOAD = 3
"""With this many strays in its ordinary words, a line holds a payload, and no mark is meant."""
_TOKEN = regex.compile(r"[^\p{Zs}\t\n。，、！？]++")
_NOT_A_WORD = re.compile(
    r"[/=@\\<>{}|^~+#&]|\w_++\w|[\w)][.:]\w|\w[(\[]|[a-z][A-Z]|[A-Za-z]\d|\A--?\w|\A[$.][A-Za-z]"
)


def find_in_characters(text: str, start: int) -> list[Deviation]:
    """The hidden characters and look-alikes that cleaning may remove."""
    rare = rare_characters(text[start:])
    found = (
        [one for one in find_hidden(text, start) if text[one.start] != "\r"] if may_hide(text, rare) else []
    )
    if not rare.isascii():
        found += (one for one in find_lookalikes(text, rare, start) if one.status != "doubtful")
    return found


def visible(text: str, start: int, deviations: Sequence[Deviation]) -> str:
    """The line from `start` on, as a reader sees it."""
    edits = ((one.start, one.end, one.plain.replace("\n", " ")) for one in deviations)
    return apply_edits(text, edits)[start:].strip(" ")


def in_ordinary_words(text: str, start: int, deviations: Sequence[Deviation]) -> list[Deviation]:
    """Those of the deviations that may be cleaned from the line which begins at `start` and ends the text."""
    spans = [(start + first, start + end, code) for first, end, code in lines.quoted_spans(text[start:])]
    span_starts = [span[0] for span in spans]
    tokens = [token.span() for token in _TOKEN.finditer(text, start)]
    token_starts = [token[0] for token in tokens]
    is_word: dict[int, bool] = {}
    ordinary = []
    beside = []
    for deviation in deviations:
        index = bisect.bisect_right(span_starts, deviation.start) - 1
        is_quoted = index >= 0 and deviation.start < spans[index][1]
        if is_quoted and spans[index][2]:
            continue
        index = bisect.bisect_right(token_starts, deviation.start) - 1
        first, end = tokens[index] if index >= 0 else (0, 0)
        if index not in is_word:
            is_word[index] = not _NOT_A_WORD.search(HIDDEN.sub("", text[first:end]))
        at_edge = deviation.detector != "lookalikes" and _is_at_edge(text, deviation, first, end)
        if not is_quoted and (is_word[index] or deviation.detector in ("markup", "spacing")):
            ordinary.append(deviation)
        elif at_edge or (is_word[index] and deviation.detector != "lookalikes"):
            beside.append(deviation)
    has_payload = sum(one.status == "stray" for one in ordinary) >= PAYLOAD
    return sorted(ordinary + beside, key=lambda one: one.start) if has_payload else ordinary


def _is_at_edge(text: str, deviation: Deviation, first: int, end: int) -> bool:
    """Whether it stands between tokens, or in a run of hidden characters, which no URL or name has."""
    return (
        deviation.start <= first
        or deviation.end >= end
        or bool(HIDDEN.match(text, deviation.end) or HIDDEN.match(text, deviation.start - 1))
    )
