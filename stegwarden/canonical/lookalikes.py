"""Characters that pass for others, by UTS #39's confusables and Unicode's compatibility decompositions.

A letter is a deviation where it stands in a word of another script that has a twin for it. Whole words and
texts in any script are not.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterator

import regex
import unicodedata2  # type: ignore[import-not-found]
from confusable_homoglyphs import categories, confusables  # type: ignore[import-untyped]

from stegwarden.canonical.deviations import Deviation, Status, rare_lines
from stegwarden.canonical.prefix_code import character_bits

NEIGHBOURHOOD = 48
"""How far from a word, in characters, its own script is looked for."""


def _compile(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.V1)


# What the common 8-bit code pages hold is what people type. Nothing is folded into a rarer character.
_EVERYDAY = frozenset("".join(bytes(range(256)).decode(f"cp{page}", "ignore") for page in range(1250, 1259)))
_ALPHABETS = ("LATIN", "GREEK", "CYRILLIC")
_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{lb=SA}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}\p{{Default_Ignorable_Code_Point}}\p{{dt=Font}}\p{{dt=Wide}}]]"
# The letter of an escape or a format, as in \n or %s, is no part of the word after it.
_WORD = _compile(rf"(?:[\\%][A-Za-z]|[A-Za-z]++(?!{_LETTER}))(*SKIP)(*FAIL)|{_LETTER}{{1,64}}")
_SIGN = _compile(rf"[^\p{{ASCII}}{_LETTER}]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_NEXT_WORDS = _compile(rf"[^\n.!?。！？]{{0,{NEIGHBOURHOOD}}}")
_COMPATIBLE = _compile(
    r"[\p{dt=Font}\p{dt=Wide}\p{dt=Narrow}\p{dt=Small}\p{dt=Isolated}\p{dt=Initial}\p{dt=Medial}\p{dt=Final}"
    r"\p{Radical}]"
)
_IS_WIDE = _compile(r"[\p{dt=Wide}\p{dt=Narrow}]")
_IS_FONT = _compile(r"\p{dt=Font}")
_PLAIN_FONT = _compile("MATHEMATICAL (?:MONOSPACE|SANS-SERIF) (?:SMALL|CAPITAL|DIGIT)")
_IS_COMPAT = _compile(r"\p{dt=Compat}")
_EAST_ASIAN = _compile(r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}]")
_IS_SYMBOL = _compile(r"[\p{Sm}\p{Block=Box_Drawing}\p{Emoji}\p{Block=General_Punctuation}]")
_SCIENCE = _compile(r"[α-ξπ-ω]")  # Omicron is the one small Greek letter that formulas never use.
_BESIDE_LETTER = _compile(r"(?<=[A-Za-z]).|.(?=[A-Za-z])")
_INSIDE_WORD = _compile(r"(?<=[A-Za-z]{2}).(?=[A-Za-z])|(?<=[A-Za-z]).(?=[A-Za-z]{2})")
_LATIN_STEM = _compile(r"[A-Za-z]{2,}+[^A-Za-z]{1,3}")
_AMONG_LATIN = _compile(r"(?<=[a-z][,.:]? )|\w++,? [a-z]")
_LATIN_AMONG_OTHERS = re.compile(r" (?:(?<=[Ά-ӿ]{2} )|(?<=[Ά-ӿ], ))([a-z]{1,4})(?= [Ά-ӿ])")


def _listed_with(character: str) -> set[str]:
    table = confusables.confusables_data  # It sets right-to-left characters between direction marks.
    entries = table.get(character) or table.get(f"\u200e{character}\u200e") or ()
    return {entry["c"].strip("\u200e") for entry in entries}


STYLED = {
    twin: plain
    for plain in "'-"
    for twin in sorted(_listed_with(plain))
    if twin > "\x7f" and twin not in "–−"
}
"""Apostrophes and hyphens, less the longer dashes. Within a word they are priced as a style."""
_IN_STYLE = _compile(rf"(?<=[A-Za-z\d])[{''.join(STYLED)}](?=[A-Za-z\d])")


def find_lookalikes(text: str, rare: str, start: int = 0) -> list[Deviation]:
    """`rare` holds at least the characters outside ASCII from `start` on."""
    present = set(rare)
    signs = set(filter(_is_suspect_sign, present))
    scripts = set(map(_suspect_script, present))
    found: list[Deviation] = []
    for first, end in rare_lines(text, start) if signs or any(scripts) else ():
        if any(scripts):
            found += _in_words(text, first, end)
        if "CYRILLIC" in scripts or "GREEK" in scripts:
            found += _latin_among_others(text, first, end)
        if signs:
            found += _among_signs(text, first, end, signs)
    return sorted(found, key=lambda deviation: deviation.start)


@functools.lru_cache(maxsize=16384)
def _is_suspect_sign(character: str) -> bool:
    return bool(_SIGN.match(character) and _plain_sign(character))


@functools.lru_cache(maxsize=16384)
def _suspect_script(character: str) -> str:
    """Its script, if it is a letter that could make a word suspect.

    An everyday Latin one cannot by itself.
    """
    script = _script(character)
    is_plain = character.isascii() or _SIGN.match(character) or (script == "LATIN" and character in _EVERYDAY)
    return "" if is_plain else script


def lookalike_bits(character: str) -> float:
    """What it costs to name a look-alike, given what it passes for. No letter has 16 everyday twins."""
    return 5 if character in _EVERYDAY else 1 + character_bits(character)


def _in_words(text: str, start: int, end: int) -> Iterator[Deviation]:
    for word in _WORD.finditer(text, start, end):
        script, swaps, status = _read_word(word[0])
        if not (script or swaps):
            continue
        if script and not _is_near(script, text, *word.span()):
            swaps = _swaps(word[0], "LATIN")
            status = status if _AMONG_LATIN.match(text, word.start()) else "doubtful"
        elif swaps and _LATIN_STEM.fullmatch(word[0]) and _is_near(_script(word[0][-1]), text, *word.span()):
            status = "doubtful"  # A foreign name with a native ending.
        for index, twin in swaps:
            place = word.start() + index
            if not _IN_STYLE.match(text, place):
                yield Deviation(place, place + 1, twin, "lookalikes", status)


def _latin_among_others(text: str, start: int, end: int) -> Iterator[Deviation]:
    for word in _LATIN_AMONG_OTHERS.finditer(text, start, end):
        swaps = _swaps(word[1], _script(text[word.end() + 1]))
        for index, twin in swaps if len(swaps) == len(word[1]) else ():
            yield Deviation(word.start(1) + index, word.start(1) + index + 1, twin, "lookalikes", "doubtful")


@functools.lru_cache(maxsize=16384)
def _read_word(word: str) -> tuple[str, tuple[tuple[int, str], ...], Status]:
    """The letters of the word that have a twin in its own script, and how sure that is.

    A word of one script that could be read as Latin has none yet. That script is returned, as the words
    around it must decide.
    """
    scripts = Counter(script for letter in word if (script := _script(letter)) not in ("COMMON", "INHERITED"))
    if len(scripts) == 1 and "LATIN" not in scripts:
        passes = len(_swaps(word, "LATIN")) == len(word) and not _SCIENCE.search(word)
        return (
            next(iter(scripts)) if passes else "",
            (),
            "stray" if word.upper() != word.lower() else "doubtful",
        )
    if len(scripts) <= 1:  # Phonetic letters pass for plain ones, but are honest among their own kind.
        swaps = _swaps(word, "LATIN")
        return "", swaps, "stray" if len(swaps) + sum(map(str.isascii, word)) == len(word) else "doubtful"
    readings = {script: _swaps(word, script) for script in scripts}
    misfits = {script: scripts.total() - scripts[script] - len(readings[script]) for script in scripts}
    best = min(scripts, key=lambda script: (max(0, misfits[script]), script != "LATIN", -scripts[script]))
    swaps = tuple(
        (index, twin)
        for index, twin in readings[best]
        if best != "LATIN" or not _SCIENCE.match(word[index]) or _INSIDE_WORD.match(word, index)
    )
    if best == "GREEK" and _SCIENCE.search(word) and scripts["GREEK"] < 3:
        return "", (), "doubtful"  # A formula, such as Δx.
    if misfits[best] > 0:  # No table lists every twin, so a letter of another script inside a word is priced.
        foreign = {
            index: letter
            for index, letter in enumerate(word)
            if _script(letter) in scripts
            and _script(letter) != best
            and (_script(letter) != "GREEK" or 1 < index < len(word) - 1)  # Formulas, as in TNFα or μm.
        }
        swaps = tuple(sorted((foreign | dict(swaps)).items()))
    is_sure = misfits[best] <= 0 and not (best != "LATIN" and _LATIN_STEM.fullmatch(word))
    return "", swaps, "stray" if is_sure else "doubtful"


def _swaps(word: str, script: str) -> tuple[tuple[int, str], ...]:
    return tuple((index, twin) for index, letter in enumerate(word) if (twin := _twin(letter, script)))


def _is_near(script: str, text: str, start: int, end: int) -> bool:
    """Whether a letter that can only be of this script stands close by. Later sentences do not count."""
    following = _NEXT_WORDS.match(text, end)
    around = text[max(0, start - NEIGHBOURHOOD) : start] + (following[0] if following else "")
    return script in map(_unmistakable_script, set(around))


@functools.lru_cache(maxsize=16384)
def _unmistakable_script(letter: str) -> str:
    return "" if letter.isascii() or _twin(letter, "LATIN") else _script(letter)


def _among_signs(text: str, start: int, end: int, signs: set[str]) -> Iterator[Deviation]:
    """Digits, punctuation, symbols, and letters that have no script of their own."""
    for found in _NOT_ASCII.finditer(text, start, end):
        if (sign := found[0]) not in signs:
            continue
        place = found.start()
        beside = bool(_BESIDE_LETTER.match(text, place))
        inside = bool(_INSIDE_WORD.match(text, place))
        script = _script(sign)
        if _IN_STYLE.match(text, place):
            continue
        is_plain_font = bool(_PLAIN_FONT.match(unicodedata2.name(sign, "")))
        if _IS_FONT.match(sign):
            is_odd = beside or is_plain_font
        elif _IS_WIDE.match(sign) or _EAST_ASIAN.match(sign):
            is_odd = _plain_sign(sign) > "\x7f" and not _IS_WIDE.match(sign)
            is_odd = is_odd or (inside and sign.isalpha()) or not _is_east_asian(text, place)
        elif _IS_SYMBOL.match(sign):
            is_odd = inside
        else:
            is_odd = script == "COMMON" or inside or not _is_near(script, text, place, place + 1)
        if is_odd:
            is_sure = (inside and not _IS_SYMBOL.match(sign)) or (
                beside and sign.isalpha() and (is_plain_font or not _IS_FONT.match(sign))
            )
            yield Deviation(
                place, place + 1, _plain_sign(sign), "lookalikes", "stray" if is_sure else "doubtful"
            )


def _is_east_asian(text: str, place: int) -> bool:
    following = _NEXT_WORDS.match(text, place + 1)
    before = text[max(0, place - NEIGHBOURHOOD) : place]
    return bool(_EAST_ASIAN.search(before) or (following and _EAST_ASIAN.search(following[0])))


@functools.lru_cache(maxsize=16384)
def _plain_sign(sign: str) -> str:
    """What a sign passes for, or "" if it stands for itself."""
    if sign in _EVERYDAY or sign.isspace():
        return "," if "," in _confusable_with(sign) else ""
    decomposed = _decomposed(sign)
    twins = (twin for twin in _confusable_with(sign) if twin.isascii())
    return decomposed or min(twins, key=lambda twin: (twin.isdigit() != sign.isdigit(), twin), default="")


def _decomposed(character: str) -> str:
    """Its compatibility form, where that looks the same. A superscript or a circled digit does not."""
    plain: str = unicodedata2.normalize("NFKC", character)
    alike = _COMPATIBLE.match(character) or (_IS_COMPAT.match(character) and plain.isascii())
    return plain if alike and plain != character else ""


@functools.lru_cache(maxsize=16384)
def family_of(letter: str) -> str:
    """The commonest letter of its own alphabet that looks the same, as Ð is for Đ, or else nothing."""
    script = "GREEK" if letter == "µ" else _script(letter)
    twins = _confusable_with(letter) if letter.isalpha() and script in _ALPHABETS else frozenset()
    family = {one for one in twins | {letter} if one == "µ" or (_script(one) == script and _is_stable(one))}
    if script != "LATIN" and letter not in "µμ" and len(family & _EVERYDAY) > 1:
        return ""  # Two letters of one keyboard, such as σ and ο.
    first = min((family - {"µ"}) & _EVERYDAY or family, default="")
    return first if letter in family and len(family) > 1 and not min(family).isascii() else ""


def _is_stable(letter: str) -> bool:
    return bool(unicodedata2.normalize("NFKC", letter) == letter)


@functools.lru_cache(maxsize=16384)
def _twin(letter: str, script: str) -> str:
    """The everyday letter of the script that this one passes for, or ""."""
    if _script(letter) == script and (letter in _EVERYDAY or script != "LATIN"):
        return ""
    if script == "LATIN" and (plain := _decomposed(letter)).isascii() and plain:
        return plain
    twins = [
        twin
        for twin in _confusable_with(letter)
        if twin in _EVERYDAY and twin.isalpha() and _script(twin) == script
    ]
    return min(twins, key=lambda twin: (twin.isupper() != letter.isupper(), twin), default="")


@functools.lru_cache(maxsize=16384)
def _confusable_with(character: str) -> frozenset[str]:
    """The single characters that share its UTS #39 prototype. An accented letter has its base letter's."""
    base, *marks = unicodedata2.normalize("NFD", character)
    if marks:
        composed = (unicodedata2.normalize("NFC", twin + "".join(marks)) for twin in _confusable_with(base))
        return frozenset(twin for twin in composed if len(twin) == 1)
    near = _listed_with(base) | {base}
    return frozenset(twin for one in near for twin in _listed_with(one) | {one} if len(twin) == 1) - {
        character
    }


@functools.lru_cache(maxsize=16384)
def _script(character: str) -> str:
    script: str = categories.alias(character)
    return script
