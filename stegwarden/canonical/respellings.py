"""Choices between equivalent characters that honest text makes throughout, and so pays for only once."""

import functools
import re
from collections.abc import Callable, Iterator

import regex
import unicodedata2  # type: ignore[import-not-found]

from stegwarden.canonical.deviations import Deviation, DeviationTally, Style
from stegwarden.canonical.hidden_characters import WORD_BREAK
from stegwarden.canonical.lookalikes import STYLED, family_of
from stegwarden.canonical.prefix_code import text_bits
from stegwarden.canonical.whitespace import ODD_SPACES

APOSTROPHES = Style("lookalikes", "kinds of apostrophe and hyphen")
COMPOSITION = Style("lookalikes", "composed and decomposed letters")
TWINS = Style("lookalikes", "letters of one alphabet that look alike")
WORD_BREAKS = Style("zero_width", "marks between words")
TYPOGRAPHY = Style("spacing", "no-break spaces")

_SPACES = r"[[\p{Zs}\u2800]--[ ]]"
ODD_SPACE = regex.compile(_SPACES, regex.V1)
_PLAIN = STYLED | {"'": "'", "-": "-"}
ANY_STYLED = re.compile(f"[{''.join(STYLED)}]")
_IN_WORD = re.compile(rf"[{''.join(_PLAIN)}](?<=[A-Za-z0-9].)(?=[A-Za-z0-9])")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_JOINED_ALIKE = {"ي": "ي", "ی": "ي", "ك": "ك", "ک": "ك"}
"""Arabic and Persian letters that differ only at the end of a word."""
_JOINS = regex.compile(r"[\p{jt=D}\p{jt=R}]")
_TONE = regex.compile(r"[\u0300\u0301\u0303\u0309\u0323]")
_UNSTABLE = regex.compile(r"[\p{NFC_QC=N}\p{NFC_QC=M}\P{ccc=0}]")
_CLUSTER = regex.compile(r"[\x21-\x7e](?![\p{M}\p{NFC_QC=M}])(*SKIP)(*FAIL)|\S[\p{M}\p{NFC_QC=M}]{0,30}")
# Where typography keeps two things on one line: French punctuation, numbers and Slavic prepositions. The
# `tree`
# command writes such spaces too. Each group is a context of its own.
_BINDING = regex.compile(
    r"[ \u00a0\u202f\u2009](?:(?<=│\u00a0?.)(?P<tree>)|(?<=\S.)(?:"
    r"(?=[;!?])(?P<thin>)|(?:(?=[:»›%€])|(?<=[«‹№§°].)(?=\S))(?P<wide>)|(?:(?=[–—])|(?<=[–—].)(?=\S))(?P<dash>)"
    r"|(?=[(/])(?P<bracket>)|(?<=\d.)(?=\S)(?P<unit>)|(?=\d)(?P<number>)"
    r"|(?<=\b(?:[kosuvwzKOSUVWZ]|\p{Cyrillic}|M\.|Mme).)(?=\S)(?P<word>)))"
)
_DRAWN = regex.compile(
    r"(?<=[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\uff01-\uff60])\u3000(?=\S)"
    r"|(?<=\n\u3000?)\u3000(?=\u3000?[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}])"
    r"|(?<=\p{Mongolian})\u202f(?=\p{Mongolian})"
    r"|(?<=[\u2801-\u28ff]\u2800{0,40})\u2800|\u2800(?=\u2800{0,40}[\u2801-\u28ff])"
)
"""Blanks that a reader sees, since they are as wide as a letter or shape the next one."""


def find_odd_spaces(text: str, start: int = 0) -> Iterator[Deviation]:
    """Those that are `optional` bind two things together, and are priced as a style."""
    for found in ODD_SPACE.finditer(text, start):
        place = found.start()
        if not _DRAWN.match(text, place):
            yield Deviation(
                place, place + 1, " ", "spacing", "optional" if _BINDING.match(text, place) else "stray"
            )


def find_styled(text: str, start: int = 0) -> Iterator[Deviation]:
    """The apostrophes and hyphens within words that are not ASCII."""
    for found in _IN_WORD.finditer(text, start):
        if not found[0].isascii():
            yield Deviation(*found.span(), _PLAIN[found[0]], "lookalikes", "optional")


def find_uncomposed(text: str, start: int = 0) -> Iterator[Deviation]:
    for found in _CLUSTER.finditer(text, start):
        if (composed := unicodedata2.normalize("NFC", found[0])) != found[0]:
            yield Deviation(*found.span(), composed, "lookalikes", "optional")


def may_be_uncomposed(rare: str) -> bool:
    return bool(_UNSTABLE.search(rare))


def price_respellings(tally: DeviationTally, text: str, start: int, rare: str) -> None:
    found: re.Match[str] | regex.Match[str]
    if APOSTROPHES in tally.active or ANY_STYLED.search(rare):
        for found in _IN_WORD.finditer(text, start):
            plain = _PLAIN[found[0]]
            edit = (found.end(), plain) if found[0] != plain else None
            tally.observe(
                APOSTROPHES, found.start(), plain, found[0], plain, 2 if found[0] in "'’-\u2011" else 7, edit
            )
    if twins := {one: first for one in set(rare) if (first := family_of(one) or _JOINED_ALIKE.get(one))}:
        for found in _NOT_ASCII.finditer(text, start):
            if (first := twins.get(found[0])) and (
                first not in _JOINED_ALIKE or _JOINS.match(text, found.end())
            ):
                edit = (found.end(), first) if found[0] != first else None
                tally.observe(
                    TWINS, found.start(), first, found[0], first, 0 if first in _JOINED_ALIKE else 3, edit
                )
    if "\u200b" in rare or (rare and WORD_BREAKS in tally.active):
        for found in WORD_BREAK.finditer(text, start):
            edit = (found.end(), "") if found[0] else None
            tally.observe(WORD_BREAKS, found.start(), None, found[0], "", 0, edit)
    odd_spaces = list(find_odd_spaces(text, start)) if rare and ODD_SPACE.search(rare) else []
    for space in odd_spaces:
        if space.status == "stray":
            tally.add(ODD_SPACES, space, 0.5 + text_bits(text[space.start]))
    if odd_spaces or TYPOGRAPHY in tally.active:
        for found in _BINDING.finditer(text, start):
            edit = (found.end(), " ") if found[0] != " " else None
            tally.observe(TYPOGRAPHY, found.start(), found.lastgroup, found[0], " ", 2, edit)
    if rare and (COMPOSITION in tally.active or (may_be_uncomposed(rare) and _is_uncomposed(text[start:]))):
        _price_composition(tally, text, start)


def _is_uncomposed(text: str) -> bool:
    return bool(unicodedata2.normalize("NFC", text) != text)


def _price_composition(tally: DeviationTally, text: str, start: int) -> None:
    for found in _CLUSTER.finditer(text, start):
        cluster = found[0]
        conventions = _conventions(cluster)
        if not conventions:
            composed = unicodedata2.normalize("NFC", cluster)
            tally.add("letters with a second code point", Deviation(*found.span(), composed, "lookalikes"))
        elif len(conventions) < len(_CONVENTIONS):
            expected = tally.expected(COMPOSITION, None) or "NFC"
            spelling = expected if expected in conventions else conventions[0]
            edit = None if "NFC" in conventions else (found.end(), unicodedata2.normalize("NFC", cluster))
            tally.observe(COMPOSITION, found.start(), None, spelling, "NFC", 2, edit)


@functools.lru_cache(maxsize=4096)
def _conventions(cluster: str) -> tuple[str, ...]:
    """The conventions that spell this letter and its marks in this way."""
    composed = unicodedata2.normalize("NFC", cluster)
    return tuple(name for name, spell in _CONVENTIONS.items() if spell(composed) == cluster)


def _decomposed(composed: str) -> str:
    return str(unicodedata2.normalize("NFD", composed))


def _tones_apart(composed: str) -> str:
    """As Vietnamese keyboards type: the letter with its vowel mark, then the tone."""
    decomposed = _decomposed(composed)
    letter: str = unicodedata2.normalize("NFC", _TONE.sub("", decomposed))
    return letter + "".join(_TONE.findall(decomposed))


def _precomposed(composed: str) -> str:
    """With the code points that NFC passes over, as in much Indic and polytonic Greek text."""
    for length in (2, 1):
        if letter := _passed_over().get(composed[:length]):
            return letter + composed[length:]
    return composed


@functools.cache
def _passed_over() -> dict[str, str]:
    letters = regex.findall(r"(?=\p{L})\p{NFC_QC=N}", "".join(map(chr, range(0x900, 0x2000))))
    return {unicodedata2.normalize("NFC", one): one for one in letters if len(_decomposed(one)) > 1}


def _marks_swapped(composed: str) -> str:
    """With the last two marks in the other order, as Burmese and Arabic are often typed."""
    swapped = composed[:-2] + composed[-2:][::-1]
    return swapped if unicodedata2.normalize("NFC", swapped) == composed else composed


_CONVENTIONS: dict[str, Callable[[str], str]] = {
    "NFC": str,
    "NFD": _decomposed,
    "tones apart": _tones_apart,
    "precomposed": _precomposed,
    "marks swapped": _marks_swapped,
}
