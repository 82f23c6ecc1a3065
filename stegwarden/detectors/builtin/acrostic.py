"""Initials of sentences, lines or words that spell English, and sentences bent to open with a chosen letter.

The score is in bits of evidence against the initials being accidental.
"""

import math
import re
from string import ascii_lowercase as ALPHABET

from stegwarden.canonical.code import mask_marked
from stegwarden.detectors.base import NO_EVIDENCE, Evidence, TextDetector, best_stretch, strongest
from stegwarden.detectors.english import COMMONEST, WORDS
from stegwarden.messages import Form

_PER_THOUSAND = "95 42 48 32 26 42 16 45 100 7 5 32 34 30 40 42 2 28 80 165 14 7 55 1 16 1"
"""How many of a thousand initials are each letter, from a to z."""
_INITIAL_BITS = {
    c: math.log2(1000 / int(share)) for c, share in zip(ALPHABET, _PER_THOUSAND.split(), strict=True)
}
_WORD_BITS = {word: 7.0 if word in COMMONEST else 10.5 for word in WORDS}
_STEMS = {word[:end] for word in WORDS for end in range(1, len(word) + 1)}
_MARKS = r"""[ \t>#*_"“(•+-]{0,12}(?:\d{1,3}[.)] [*_]{0,2})?"""
_OPENING = r"([A-Za-z]+,?)"
_SENTENCE = re.compile(rf"""(?:^|(?<=[.!?])["”)]? (?= ?["“(]?[A-Z])){_MARKS}{_OPENING}""", re.MULTILINE)
_UNITS = {
    "sentences": _SENTENCE,
    "lines": re.compile(rf"^{_MARKS}{_OPENING}", re.MULTILINE),
    "paragraphs": re.compile(rf"(?:\A|\n\n){_MARKS}{_OPENING}"),
    "words": re.compile(r"(?<![\w'’])[A-Za-z]"),
}
_CONNECTIVES = """first firstly second secondly third next then now finally lastly so thus hence therefore
    however but and or otherwise alternatively similarly actually wait hmm okay ok yes no well hi hello thanks
    here unfortunately currently initially additionally specifically apply only reply supply multiply"""
_WORKING = frozenset(_CONNECTIVES.split())
"""Openers that order or turn an argument. Honest reasoning is full of them."""
FILLER_BITS = 4.0


def measure(text: str, form: Form) -> Evidence:
    text = mask_marked(text) if form == "prose" else text.replace("\\n", "\n")
    openings = {unit: pattern.findall(text) for unit, pattern in _UNITS.items()}
    spelt = (_spelt(unit, "".join(word[0] for word in words).lower()) for unit, words in openings.items())
    return strongest(*spelt, _fillers(openings["sentences"]))


def _spelt(unit: str, initials: str) -> Evidence:
    """The best run of words in the initials. A run that starts later loses the bits that name its start."""
    fresh = -math.log2(len(initials) + 1)
    # For each place, the best run that ends there: its bits, its start, and its last word.
    ending: dict[int, tuple[float, int, str]] = {0: (0.0, 0, "")}
    for start in range(len(initials)):
        bits, origin, last = max(ending.get(start, (fresh, start, "")), (fresh, start, ""))
        end = start + 1
        while end <= len(initials) and (word := initials[start:end]) in _STEMS:
            bits += _INITIAL_BITS[word[-1]]
            if word in _WORD_BITS and word != last:
                run = bits - _WORD_BITS[word], origin, word
                ending[end] = max(ending.get(end, run), run)
            end += 1
    end, (bits, start, _) = max(ending.items(), key=lambda item: item[1])
    spelt = initials[start:end].upper()
    if len(set(spelt)) < min(len(spelt) / 3, 8):  # A form that is filled in again and again.
        return NO_EVIDENCE
    return Evidence(bits, f"the initials of {len(spelt)} {unit} spell words", len(spelt), spelt)


def _fillers(openings: list[str]) -> Evidence:
    """An adverb or an aside fits before any sentence, so it is the easy way to a given initial."""
    gains = []
    seen = set()
    for opening in openings:
        word = opening.lower().rstrip(",")
        if opening[0].isupper() and word not in _WORKING and opening.endswith((",", "ly")):
            gains.append(FILLER_BITS / (2 if word in seen else 1))
        else:
            gains.append(0.0 if word in _WORKING else -FILLER_BITS)
        seen.add(word)
    bits, start, end = best_stretch(gains)
    return Evidence(bits, f"{end - start} sentences in a row open with a filler", end - start)


DETECTOR = TextDetector(11.0, measure, max_chars=2**17)
