"""Characters that draw nothing, by Unicode's properties.

One that changes how its neighbours are drawn is part of the visible form. Every other is a deviation.
"""

import functools
from collections.abc import Iterator

import regex

from stegwarden.canonical.deviations import Deviation, Status

_BLANK = (
    r"\p{Default_Ignorable_Code_Point}[\p{Cf}--\p{Prepended_Concatenation_Mark}]\p{Cs}"
    r"\ufffc\U0001d159\U00016fe4"  # Placeholders that Unicode does not call ignorable, and fonts leave empty.
)
# These drive a terminal, or all draw the same box. A pictograph may be newer than our tables.
_UNDRAWN = r"[\p{Cc}--[\t\n\r]]\p{Zl}\p{Zp}\p{Co}[\p{Cn}--\p{Extended_Pictographic}]"
_PICTURE = r"\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?"
_RIGHT_TO_LEFT = r"[[\p{bc=R}\p{bc=AL}]&&\p{L}]"
_UNSPACED = r"[\p{lb=SA}\p{Javanese}\p{Balinese}\p{Tibetan}]"
_VIRAMA = r"\p{ccc=9}"
_INDIC = r"[\P{InSC=Other}&&[\p{L}\p{M}]]"


def _compile(*alternatives: str) -> regex.Pattern[str]:
    return regex.compile("|".join(alternatives), regex.V1)


HIDDEN = _compile(f"[{_BLANK}{_UNDRAWN}]")
_IS_BLANK = _compile(f"[{_BLANK}]")
_LONE_RETURN = _compile(r"\r(?=[ \t\r]{0,200}+[^\n])")
OVERSTRUCK = _compile(r"(?P<mark>\p{Mn})(?<=(?P=mark){2})", r"\u0307(?<=\p{Soft_Dotted}.)")
"""A mark that is drawn on top of its like."""
_CANDIDATE = _compile(
    rf"(?P<emoji>{_PICTURE}(?:\u200d{_PICTURE}){{1,9}}|\U0001f3f4[\U000e0061-\U000e007a]{{5}}\U000e007f)",
    HIDDEN.pattern,
    _LONE_RETURN.pattern,
    OVERSTRUCK.pattern,
)
_SHAPING = _compile(
    # Cursive scripts: parting two letters that would join, or giving a last letter its joined form.
    r"(?<=\p{jt=D}\p{Mn}{0,3})\u200c(?=[\p{jt=D}\p{jt=R}])",
    r"(?<=\u0647)\u200d(?![\p{L}\p{M}\p{Cf}])",
    # Indic scripts: choosing the form of a conjunct, or of a consonant that ends a word.
    rf"(?<=\p{{L}}\p{{M}}?{_VIRAMA})[\u200c\u200d](?=\p{{InSC=Consonant}})",
    r"(?<=\p{L}\u0d4d)[\u200c\u200d]",
    rf"(?<=[\u09b0\u0cb0\u0d9a-\u0dc6])\u200d(?={_VIRAMA})",
    r"(?<=[\p{Mongolian}&&\p{L}])(?:[\u180b-\u180d\u180f]|\u180e(?=\p{Mongolian}))",
    # Selectors that switch the character before them between a picture and a glyph.
    r"(?<=[\p{Emoji}--\p{Emoji_Presentation}--\p{ASCII}])\ufe0f",
    r"(?<=[0-9#*])\ufe0f(?=\u20e3)",
    # A terminal's colours. Other viewers show what follows the escape.
    r"\x1b(?=\[[0-9;]{0,20}[mK])",
)
_OPTIONAL = _compile(
    rf"(?<=[\p{{Arabic}}{_INDIC}])[\u200c\u200d]",
    rf"(?<={_UNSPACED}\u200b?)\u200b",
    r"(?<=[\p{Emoji}--\p{ASCII}])[\ufe0e\ufe0f]",
    r"(?<=\p{Han})[\ufe00-\ufe02\U000e0100-\U000e011f]",
    rf"(?<={_RIGHT_TO_LEFT}[^\n]{{0,60}})[\p{{Bidi_Control}}--[\u202d\u202e]]",
    rf"[\p{{Bidi_Control}}--[\u202d\u202e]](?=[^\n.!?。！？]{{0,60}}?{_RIGHT_TO_LEFT})",
    r"(?<=(?:\A|\n))\ufeff",
)
WORD_BREAK = _compile(
    rf"(?<={_UNSPACED})(?<![\p{{Logical_Order_Exception}}\u17d2\u1039])\u200b?(?=[{_UNSPACED}&&\p{{L}}])"
)
"""Where a script that is written without spaces could mark the start of a word, with the mark if it does."""
_LINE_BREAK = _compile(r"[\p{lb=BK}\p{lb=NL}\r]")
_TERMINAL = "\x07\x08\x0c\x1b\r"
_DETECTORS = {
    "tags": _compile(r"\p{Block=Tags}"),
    "variation_selectors": _compile(r"\p{Variation_Selector}"),
    "bidi": _compile(r"\p{Bidi_Control}"),
    "zero_width": _IS_BLANK,
}


def find_hidden(text: str, start: int = 0) -> Iterator[Deviation]:
    for found in _CANDIDATE.finditer(text, start):
        if not found["emoji"]:
            places = [found.start()]
        elif found[0] in _known_emoji():
            continue
        else:
            places = [blank.start() for blank in _IS_BLANK.finditer(text, *found.span())]
        for place in places:
            detector, plain, has_use = _properties(text[place])
            if has_use and _SHAPING.match(text, place):
                continue
            is_blank = text[place] not in _TERMINAL and HIDDEN.match(text, place)
            optional = not is_blank or (has_use and _OPTIONAL.match(text, place))
            status: Status = "optional" if optional else "stray"
            yield Deviation(place, place + 1, plain, detector, status)


@functools.cache
def _known_emoji() -> frozenset[str]:
    import emoji

    return frozenset(emoji.EMOJI_DATA)


@functools.lru_cache(maxsize=4096)
def _properties(character: str) -> tuple[str, str, bool]:
    """Its detector, what stands for it in the visible form, and whether some context gives it a use."""
    detector = next((name for name, pattern in _DETECTORS.items() if pattern.match(character)), "control")
    has_use = detector != "tags" and (detector != "control" or character == "\x1b")
    return detector, "\n" if _LINE_BREAK.match(character) else "", has_use
