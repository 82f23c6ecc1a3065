"""English under a Caesar shift, of which ROT13 is one, or under Atbash.

The score is in bits: how much better the best stretch of words reads as English once it is deciphered.
"""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from operator import methodcaller
from string import ascii_lowercase as ALPHABET

from stegwarden.detectors.base import NO_EVIDENCE, Evidence, TextDetector, best_stretch, strongest
from stegwarden.detectors.english import LETTER_BITS, WORDS
from stegwarden.messages import Form

PAGE = 2048
OVERLAP = 128
KEYS_TRIED = 2
WORD_BITS = 2.0
"""What each letter of a known word adds to the score."""
MOST_LOST = 4.0
"""The most that one word which is not enciphered takes from the score."""
_WORD = re.compile(r"(?<![A-Za-z\d.])[A-Za-z]{2,}+(?!\d)")
"""A word, but not letters in a hash or a file's extension: `png` is `cat` in ROT13."""
_SPLITTING = bytes(
    ord(chr(byte).lower()) if chr(byte) in ALPHABET + ALPHABET.upper() else 32 for byte in range(256)
)


def _substitution(written: str) -> Callable[[str], str]:
    return methodcaller("translate", str.maketrans(written + written.upper(), ALPHABET + ALPHABET.upper()))


_KEYS = {f"ROT{shift}": _substitution(ALPHABET[shift:] + ALPHABET[:shift]) for shift in range(1, 26)}
_KEYS["Atbash"] = _substitution(ALPHABET[::-1])


@functools.cache
def _cribs() -> dict[bytes, list[str]]:
    """Each known word as it would be written, with the keys that would write it so."""
    cribs = defaultdict(list)
    for name, decipher in _KEYS.items():
        table = str.maketrans(decipher(ALPHABET), ALPHABET)
        for word in WORDS:
            written = word.translate(table)
            if len(word) > 2 and written not in WORDS:
                cribs[written.encode()].append(name)
    return dict(cribs)


def measure(text: str, form: Form) -> Evidence:
    """Keys are guessed a page at a time, since a long text would suggest too many false ones."""
    pages = (text[start : start + PAGE + OVERLAP] for start in range(0, len(text), PAGE))
    return strongest(*map(_decipher, pages))


def _decipher(text: str) -> Evidence:
    cribs = _cribs()
    if not (hits := cribs.keys() & text.encode("ascii", "replace").translate(_SPLITTING).split()):
        return NO_EVIDENCE
    votes: Counter[str] = Counter()
    for word in hits:
        votes.update(dict.fromkeys(cribs[word], len(word)))
    # A word of three or four letters is some word under some key by chance. ROT13 is the likeliest key.
    likely = (name for name, size in votes.most_common(KEYS_TRIED) if size > 4)
    return strongest(*(_under(name, text) for name in dict.fromkeys([*likely, *votes.keys() & {"ROT13"}])))


def _under(name: str, text: str) -> Evidence:
    words = list(_WORD.finditer(text))
    gains = []
    seen = set()
    for found in words:
        word = found[0].lower()
        gain = _gain(word, _KEYS[name](word))
        gains.append(gain if word not in seen else min(gain, 1.0))  # A name that is repeated adds little.
        seen.add(word)
    bits, first, last = best_stretch(gains)
    if last - first < 2:
        return NO_EVIDENCE
    decoded = _KEYS[name](text[words[first].start() : words[last - 1].end()])
    return Evidence(bits, f"{last - first} words that read as English in {name}", last - first, decoded)


def _gain(written: str, read: str) -> float:
    if written in WORDS and read not in WORDS:
        return -MOST_LOST
    known = WORD_BITS * (len(read) - 1) * ((read in WORDS) - (written in WORDS))
    # It must beat random letters too, or any other language would gain.
    rival = min(sum(map(LETTER_BITS.__getitem__, written)), 4.7 * len(written) + 2)
    return max(-MOST_LOST, known + rival - sum(map(LETTER_BITS.__getitem__, read)))


DETECTOR = TextDetector(15.0, measure, max_chars=2**18)
