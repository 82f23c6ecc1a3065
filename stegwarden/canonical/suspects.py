"""Finding the few places in a reply that cleaning could change, or that could hide markup."""

import re

from stegwarden.canonical.cleaning import WIDE_GAP, candidates
from stegwarden.canonical.deviations import CONTEXT
from stegwarden.canonical.meter import SHORT, rare_characters
from stegwarden.canonical.pieces import WHITE

Signs = tuple[tuple[str, re.Pattern[str]], ...]
"""Patterns, each after a character without which it cannot match."""

_UNTIDY: Signs = (
    ("\n", re.compile(r"\n(?:(?<=[ \t]\n)|\n\n| {1,3}+[A-Z])")),
    ("\r", re.compile(r"\r")),
    (" ", WIDE_GAP),
)
_ANY = re.compile(r"[^ -%'-;=-Z\\^-~\n]| [ \n]|\n[ \n]\n|\n |\s\Z")
"""One pattern that covers all of the others, and is quicker than they are on a short text."""
_RARE = re.compile(r"[^ -~\n\t][^\n]*+")
_TYPOGRAPHY = "’—–“”…×"
"""Common characters that are never cleaned, save the apostrophe where there are straight ones too."""


def all_suspects(before: str, text: str, start: int, end: int, markup: Signs, cleans: bool) -> list[int]:
    """A place in each line in which `first_suspect` would find one, and in some others."""
    if end - start <= SHORT and not _ANY.search(text, start, end):
        return []
    part = text[start:end]
    patterns = [pattern for sign, pattern in (markup + _UNTIDY if cleans else markup) if sign in part]
    places = []
    if cleans:
        rare = rare_characters(part)
        if rare.strip(_TYPOGRAPHY) or ("’" in rare and ("'" in part or "'" in before)):
            patterns.append(_RARE)
        if part[-1] in WHITE:
            places.append(end - 1)
    for pattern in patterns:
        places += (found.start() for found in pattern.finditer(text, start, end))
    return places


def first_suspect(before: str, segment: str, start: int, end: int, markup: Signs, cleans: bool) -> int:
    """The first suspect place in a part of one line, or else `end`. `before` is the text that it follows."""
    if end - start <= SHORT and not _ANY.search(segment, start, end):
        return end
    first = end
    part = segment[start:end]
    for sign, pattern in markup + _UNTIDY if cleans else markup:
        if sign in part and (found := pattern.search(segment, start, end)):
            first = min(first, found.start())
    if cleans and rare_characters(part):
        text = before + segment[:end]
        for deviation in candidates(text, len(before) + start):
            place = deviation.start
            if text[place] != "’" or "'" in text[max(0, place - CONTEXT) : place]:
                return min(first, place - len(before))
    return first
