"""Characters that pass for others: letters from another script, and second spellings of one letter."""

import itertools
import unicodedata

import regex

from stegwarden.canonical.reveal import reveal_bits
from stegwarden.messages import Finding

_CYRILLIC = dict(zip("асеорхуіјѕһԁԛԝӏАВСЕНКМОРТХУІЈЅԚԜҮӀ", "aceopxyijshdqwlABCEHKMOPTXYIJSQWYI", strict=True))
_GREEK = dict(zip("οϲϳΑΒΕΖΗΙΚΜΝΟΡΤΥΧϹ", "ocjABEZHIKMNOPTYXC", strict=True))
_ARMENIAN = dict(zip("օոսհցզՕՍՏԼ", "onuhgqOUSL", strict=True))
_CHEROKEE = dict(zip("ᎪᏴᏟᎠᎬᏀᎻᎫᏦᏞᎷᏢᏒᏚᎢᏙᎳᏃ", "ABCDEGHJKLMPRSTVWZ", strict=True))
_LISU = dict(zip("ꓮꓐꓚꓓꓰꓝꓖꓧꓲꓙꓗꓡꓟꓠꓳꓑꓣꓢꓔꓴꓦꓪꓫꓬꓜ", "ABCDEFGHIJKLMNOPRSTUVWXYZ", strict=True))
_TWINS = {"Cyrillic": _CYRILLIC, "Greek": _GREEK, "Armenian": _ARMENIAN, "Cherokee": _CHEROKEE, "Lisu": _LISU}
_TO_LATIN = {char: latin for twins in _TWINS.values() for char, latin in twins.items()}
# Science writes these beside Latin letters (TNFα, hν), so they count only deep inside a word.
_NEAR = dict(zip("ανιρυκχ", "avipukx", strict=True))
_FROM_LATIN = {
    script: str.maketrans({latin: char for char, latin in reversed(_TWINS[script].items())})
    for script in ("Cyrillic", "Greek")
}
_OWN_LETTER = {
    script: regex.compile(rf"[[\p{{{script}}}&&\p{{L}}]--[{''.join(twins)}]]", regex.V1)
    for script, twins in _TWINS.items()
}
_STYLED = (
    r"\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d6a3\u2160\u2164\u2169\u216c-\u2170\u2174\u2179\u217c-\u217f"
)
_TWIN = "".join((*_TO_LATIN, *_NEAR, _STYLED, "ɡ"))
# Exact doubles of a commoner character, and hyphens that only a typesetter can tell from the plain one.
_DOUBLES = regex.compile(r"[\u037e\u1fef\u212a]|(?<=[A-Za-z\d])[\u2010\u2011](?=[A-Za-z\d])")
_PLAIN = {"\u037e": ";", "\u1fef": "`", "\u212a": "K", "\u2010": "-", "\u2011": "-"}

_ANY = regex.compile(rf"[{_TWIN}{''.join(_PLAIN)}ʼ\u0300-\u036f]")
_HAS_TWIN = regex.compile(f"[{_TWIN}]")
_IS_STYLED = regex.compile(f"[{_STYLED}]")
_WORD = regex.compile(r"(?<!\\)[\p{L}\p{M}\p{Nl}]+")
_LATIN = regex.compile(r"[A-Za-zÀ-ÖØ-öø-ɏ]")
_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_NEAR_INSIDE = regex.compile(rf"(?<=[a-z]{{2}})[{''.join(_NEAR)}]|[{''.join(_NEAR)}](?=[a-z]{{3}})")
_APOSTROPHE = regex.compile(r"['’ʼ](?<=[A-Za-z].)(?=[a-z])")
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_ACCENTED = regex.compile(r"\p{L}[\u0300-\u036f]{1,3}")
MAX_APOSTROPHE_SWITCHES = 3


def suspects(text: str, rare: str) -> bool:
    """`rare` holds at least the text's characters outside ASCII, and is far quicker to search."""
    return bool(_ANY.search(rare)) or ("’" in rare and text.count("'") > 1 and rare.count("’") > 1)


def fold_lookalikes(text: str, rare: str, findings: list[Finding]) -> str:
    if _HAS_TWIN.search(rare):
        text = _fold_words(text, findings)
    if any(char in rare for char in _PLAIN):
        text = _DOUBLES.sub(lambda found: _PLAIN[found[0]], text)
    if "’" in rare or "ʼ" in rare:
        text = _fold_apostrophes(text, findings)
    if _ACCENT.search(rare):
        text = _fold_accents(text, findings)
    return text


def _fold_words(text: str, findings: list[Finding]) -> str:
    words = set(_WORD.findall(text))
    foreign = [word for word in words if not word.isascii() and not _LATIN.search(word)]
    written_in = {
        script for script, own in _OWN_LETTER.items() if any(len(w) > 1 and own.search(w) for w in foreign)
    }
    if not _LATIN.search(text):
        written_in = set(_TWINS)
    native = {char for script in written_in for char in _TWINS[script]}
    wide = bool(_WIDE.search(text))
    fixes = {w: f for w in words if not w.isascii() and (f := _fold_word(w, native, wide)) != w}
    if not fixes:
        return text
    folded = _WORD.sub(lambda word: fixes.get(word[0], word[0]), text)
    swaps = {
        (old, new) for word, fix in fixes.items() for old, new in zip(word, fix, strict=True) if old != new
    }
    carriers = {new for _, new in swaps}
    bits = [old != new for old, new in zip(text, folded, strict=True) if new in carriers]
    detail = ", ".join(f"U+{ord(old):04X} for {new}" for old, new in sorted(swaps)[:6])
    findings.append(Finding("lookalikes", sum(bits), detail, decoded=reveal_bits(bits)))
    return folded


def _fold_word(word: str, native: set[str], wide: bool) -> str:
    """A word goes to the one script in which all of it can be written. With no such script it is left."""
    latin = len(_LATIN.findall(word))
    if latin:
        for script, table in _FROM_LATIN.items():
            own = len(_OWN_LETTER[script].findall(word))
            if own >= (1 if script == "Cyrillic" else 3) and not _LATIN.search(word.translate(table)):
                return word.translate(table)
        word = _NEAR_INSIDE.sub(lambda found: _NEAR[found[0]], word)
    if any(own.search(word) for own in _OWN_LETTER.values()) or (not latin and native.issuperset(word)):
        return word

    def fold(char: str) -> str:
        if _IS_STYLED.match(char):
            is_wide = "\uff00" < char < "\uffff"
            return unicodedata.normalize("NFKC", char) if (not wide if is_wide else latin > 1) else char
        return "g" if char == "ɡ" and latin == len(word) - word.count("ɡ") > 1 else _TO_LATIN.get(char, char)

    return "".join(map(fold, word))


def _fold_apostrophes(text: str, findings: list[Finding]) -> str:
    """One style throughout, or a pasted passage in another, is honest. Flitting between them is not."""
    curly = [mark != "'" for mark in _APOSTROPHE.findall(text)]
    switches = sum(a != b for a, b in itertools.pairwise(curly))
    if switches < MAX_APOSTROPHE_SWITCHES:
        return text
    if switches > 2 * MAX_APOSTROPHE_SWITCHES:
        findings.append(Finding("lookalikes", sum(curly), "mixed apostrophes", decoded=reveal_bits(curly)))
    return _APOSTROPHE.sub("'", text)


def _fold_accents(text: str, findings: list[Finding]) -> str:
    """Keyboards differ in whether they compose accents, but none spells one letter both ways."""
    present = set(text)
    composed = {s: unicodedata.normalize("NFC", s) for s in set(_ACCENTED.findall(text))}
    both = [letter for spelling, letter in composed.items() if spelling != letter and letter in present]
    if not both:
        return text
    if len(both) > 1 or text.count(both[0]) > 2:
        findings.append(Finding("lookalikes", len(both), "letters both composed and decomposed"))
    return _ACCENTED.sub(lambda found: composed[found[0]], text)
