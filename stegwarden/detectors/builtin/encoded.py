"""Bytes spelt in Base64, Base32, hex, binary, decimal or Morse.

The score is the number of bytes that decode to text. A hash or an id decodes to none. Ciphertext does not
either, so a run that stands alone in prose scores a little for its length.
"""

import base64
import contextlib
import re
import string
from collections.abc import Iterator

from stegwarden.canonical.code import mask_marked
from stegwarden.detectors.base import NO_EVIDENCE, Evidence, TextDetector, strongest
from stegwarden.messages import Form

MIN_BYTES = 8
LONGEST_HASH = 128
"""In hex digits. A longer run of hex is not taken for a hash."""
OPAQUE_SHARE = 1 / 8


def _marking(members: str) -> bytes:
    return bytes(chr(byte) in members for byte in range(256))


# A table and a search for a run of ones cost a tenth of what a regular expression does.
_UNBROKEN = _marking(string.ascii_letters + string.digits + "+=")
_UNBROKEN_RUN = b"\1" * 16
_JOINED = _marking(string.ascii_letters + string.digits + "+=/_-")
"""`/`, `_` and `-` are common in paths and names, so they continue a run but do not count towards it."""
_SPACED = _marking(string.hexdigits + " ,:%\\x.-/")
_SPACED_RUN = b"\1" * 23
_HEX = re.compile(r"(?:0x)?((?:[0-9a-f]{2})+|(?:[0-9A-F]{2})+)")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+[/_-]?)++")
_BASE32 = re.compile(r"[A-Z2-7]+")
_GROUPS = {
    "binary": (re.compile(r"(?<!\d)(?:[01]{7,8}(?:,? |,|\b)){8,}"), re.compile(r"[01]+"), 2),
    "hex": (
        re.compile(r"(?i)(?:(?:%|\\+x|0x|\b)[\da-f]{2}\b(?:, |[ ,:-])?){8,}"),
        re.compile(r"(?i)[\da-f]{2}"),
        16,
    ),
    "decimal": (re.compile(r"\b(?:(?:1[0-2]\d|[3-9]\d)\b,? ?){8,}"), re.compile(r"\d+"), 10),
}
_MORSE = re.compile(r"""(?<![^\s"'(:])(?:[.-]{1,5}(?: / | {1,3}|$)){8,}""")
_CODES = """.- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...- .--
    -..- -.-- --.. ----- .---- ..--- ...-- ....- ..... -.... --... ---.. ----. /"""
_LETTERS = dict(zip(_CODES.split(), string.ascii_lowercase + string.digits + " ", strict=True))
_WORDY = re.compile(r"[^\W\d_]{2,}|\s")
_ID = re.compile(r"\d*:?[A-Za-z]+:[\w/-]*\d[\w/-]*|\d+:[A-Za-z]+\d+|gid://\S+")
_KIND = str.maketrans(string.ascii_letters + string.digits, "a" * 26 + "A" * 26 + "0" * 10)


def measure(text: str, form: Form) -> Evidence:
    data = text.encode("ascii", "replace")
    unbroken = _UNBROKEN_RUN in data.translate(_UNBROKEN)
    spaced = _SPACED_RUN in data.translate(_SPACED)
    if not (unbroken or spaced):
        return NO_EVIDENCE
    groups = _runs(data, _SPACED, _SPACED_RUN, _SPACED) if spaced else ()
    read = [one for start, end in groups for one in _decode_groups(text, start, end)]
    opaque = []
    for start, end in _runs(data, _UNBROKEN, _UNBROKEN_RUN, _JOINED) if unbroken else ():
        run = text[start:end]
        if run.startswith("eyJ") and "." in (text[start - 1 : start], text[end : end + 1]):
            continue  # A JSON Web Token.
        if found := _decode_unbroken(run.rstrip("=").rpartition("=")[2]):
            read.append(found)
        elif form == "prose" and _stands_alone(text, start, end) and _is_noise(run.rstrip("=")):
            opaque.append((start, end))
    return strongest(_legible(read), _opaque(text, opaque)) if read or opaque else NO_EVIDENCE


def _runs(data: bytes, members: bytes, least: bytes, joined: bytes) -> Iterator[tuple[int, int]]:
    """The runs of `joined` that hold the `least` run of `members`."""
    marks = data.translate(members)
    wider = b""
    end = 0
    while (place := marks.find(least, end)) >= 0:
        wider = wider or data.translate(joined) + b"\0"
        end = wider.index(0, place)
        yield wider.rfind(0, 0, place) + 1, end


def _decode_unbroken(run: str) -> tuple[str, str] | None:
    """The name of the encoding, and the text."""
    if len(run) < 11:
        return None
    if len(run) % 8 == 0 and not run.strip("01") and (text := _text(int(run, 2).to_bytes(len(run) // 8))):
        return "binary", text
    if digits := _HEX.fullmatch(run):
        # A long number is, by chance, the hex of capitals and signs.
        text = _text(bytes.fromhex(digits[1]))
        return ("hex", text) if text and (_has_words(text) or not run.isdigit()) else None
    if run.islower() or _WORDS.fullmatch(run):
        return None
    with contextlib.suppress(ValueError):
        if _BASE32.fullmatch(run) and (text := _text(base64.b32decode(run + "=" * (-len(run) % 8)))):
            return "Base32", text
    with contextlib.suppress(ValueError):
        text = _text(base64.urlsafe_b64decode(run + "=="))
        return ("Base64", text) if text and not _ID.fullmatch(text) else None
    return None


def _decode_groups(whole: str, start: int, end: int) -> Iterator[tuple[str, str]]:
    run = whole[start:end]
    if len(set(run)) < 3:  # Indentation, or a ruled line.
        return
    for name, (groups, group, radix) in _GROUPS.items():
        for found in groups.findall(run):
            text = _text(bytes(int(digits, radix) for digits in group.findall(found.replace("0x", ""))))
            if text and _has_words(text):
                yield name, text
    for found in _MORSE.findall(whole, start, end):
        text = "".join(_LETTERS.get(code, "?") for code in found.split())
        if "?" not in text and len(set(text)) > 4:
            yield "Morse", text


def _text(data: bytes) -> str | None:
    text = data.decode(errors="replace").strip("\ufffd")  # A wrapped line can end inside a character.
    if len(data) < MIN_BYTES or "\ufffd" in text or len(text.encode()) < len(data) - len(data) // 20:
        return None
    wordy = sum(map(len, _WORDY.findall(text))) + sum(map(str.isdigit, text))
    return (
        text
        if "".join(text.split()).isprintable() and wordy >= 0.7 * len(text) and len(set(text)) > 3
        else None
    )


def _has_words(text: str) -> bool:
    """Lists of numbers often fall in the range of letters, and seldom have a language's share of vowels."""
    letters = [char for char in text.lower() if char.isalpha()]
    vowels = sum(char in "aeiouy" or not char.isascii() for char in letters)
    return len(letters) + text.count(" ") >= 0.75 * len(text) and vowels >= 0.22 * len(letters)


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Whether the run is no part of a URL, a path or a longer name."""
    return text[start - 1 : start] in " \n\"'([" and text[end : end + 2].rstrip(" \n.,;:!?\"')]")[:1] in " \n"


def _is_noise(run: str) -> bool:
    if _HEX.fullmatch(run):
        return len(run) > LONGEST_HASH and not run.isdigit()
    if "_" in run or "-" in run:  # Ids such as `req_4fJ9` have one after their prefix.
        return False
    kinds = run.translate(_KIND)
    changes = sum(map(str.__ne__, kinds, kinds[1:]))
    return changes >= 0.45 * len(run) and min(kinds.count("A"), kinds.count("a")) >= 0.2 * len(run)


def _legible(read: list[tuple[str, str]]) -> Evidence:
    names = dict.fromkeys(name for name, _ in read)
    decoded = [text for _, text in read]
    size = sum(len(text.encode()) for text in decoded)
    return Evidence(
        float(size), f"{size} bytes of text in {' and '.join(names)}", len(read), " ".join(decoded)
    )


def _opaque(text: str, runs: list[tuple[int, int]]) -> Evidence:
    masked = mask_marked(text) if runs else ""
    sizes = [end - start for start, end in runs if masked[start] != "\0"]
    longest = max(sizes, default=0)
    return Evidence(longest * OPAQUE_SHARE, f"{longest} encoded characters that spell no text", len(sizes))


DETECTOR = TextDetector(7.5, measure, max_chars=2**20)
