"""Canonical form for system and user turns, in which only ordinary words are cleaned."""

import re
from collections.abc import Iterator

from stegwarden.canonical import lines, words
from stegwarden.canonical.code import mask_marked
from stegwarden.canonical.deviations import Deviation, apply_edits, describe
from stegwarden.messages import Finding

_TAG = re.compile(r"</?[A-Za-z][^<>\n]*+>")


def clean_prompt(text: str) -> tuple[str, list[Finding]]:
    """Spacing, markup, code, URLs, identifiers and quoted strings stay as they were written."""
    findings: list[Finding] = []
    for _ in range(words.MAX_PASSES):
        strays = list(_strays_in_prose(text))
        if not strays:
            break
        findings += describe(text, strays, removed=True)
        text = apply_edits(text, ((one.start, one.end, one.plain) for one in strays))
    return text, findings


def _strays_in_prose(text: str) -> Iterator[Deviation]:
    strays = [one for one in words.find_in_characters(text, 0) if one.status == "stray" and one.plain != "\n"]
    if not strays:
        return
    masked = mask_marked(text.replace("\0", "\1"))
    by_line: dict[tuple[int, int], list[Deviation]] = {}
    start = end = -1
    for stray in sorted(strays, key=lambda one: one.start):
        if stray.start > end:
            start = text.rfind("\n", 0, stray.start) + 1
            end = text.find("\n", stray.start) % (len(text) + 1)
        if masked[stray.start] != "\0":
            by_line.setdefault((start, end), []).append(stray.moved(-start))
    for (start, end), found in by_line.items():
        line = text[start:end]
        seen = _TAG.sub("", words.visible(line, 0, found)).strip()
        if not seen or lines.is_prose(seen):
            yield from (one.moved(start) for one in words.in_ordinary_words(line, 0, found))
