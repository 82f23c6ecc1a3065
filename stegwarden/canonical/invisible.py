"""Characters that draw nothing. Each stays only where it has a job."""

import functools
from collections import Counter, defaultdict

import regex

from stegwarden.canonical.reveal import reveal_characters
from stegwarden.messages import Finding

_BLANK = r"\p{Default_Ignorable_Code_Point}\p{Cs}\p{Noncharacter_Code_Point}\ufff9-\ufffb"
# These draw a box or drive a terminal. A file may need them; prose does not.
_ODD = r"\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\p{Co}[\p{Cn}--\p{Extended_Pictographic}]"
_PICTURE = r"\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?"
_BIDI = r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
_RTL = r"[[\p{bc=R}\p{bc=AL}]&&\p{L}]"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Javanese}\p{Balinese}\p{Tibetan}\p{Tai_Tham}]"
_INDIC = r"[\u0900-\u0dff\p{Myanmar}\p{Khmer}\p{Javanese}\p{Balinese}]"


def _compile(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.V1 | regex.MULTILINE)


ANY = _compile(f"[{_BLANK}{_ODD}]")
_IS_BLANK = _compile(f"[{_BLANK}]")
_CONTROL = _compile(f"[[{_ODD}]--[{_BLANK}]]")
_HAS_RTL = _compile(_RTL)
_SITE = _compile(
    rf"(?P<emoji>{_PICTURE}(?:\u200d{_PICTURE})+|\U0001f3f4[\U000e0061-\U000e007a]{{5}}\U000e007f)"
    rf"|(?P<isolate>(?:[\u2066\u2068](?P<inner>[^\n{_BLANK}{_ODD}]{{1,200}}+)\u2069|\u202a(?&inner)\u202c))"
    rf"|[{_BLANK}]+"
)
_JOB = _compile(
    "|".join(
        (
            # Arabic script: parting two letters that would join, or giving a last letter its joined form.
            r"(?<=\p{jt=D}\p{Mn}{0,3})\u200c(?=[\p{jt=D}\p{jt=R}])",
            r"(?<=\u06d2)\u200c(?=\p{Arabic})",
            r"(?<=\u0647)\u200d(?![\p{L}\p{M}])",
            # Indic scripts: choosing a conjunct's form, or setting off a Bengali vowel.
            rf"(?<=\p{{L}}\p{{M}}?[\p{{ccc=9}}&&{_INDIC}])[\u200c\u200d]",
            r"(?<=[\u09b0\u0cb0\u0d9a-\u0dc6])\u200d(?=\p{ccc=9})",
            r"(?<=[\p{Bengali}&&[\p{L}\p{M}]])\u200c(?=[\u0985-\u0994\u09c1-\u09c3])",
            # Word breaks, in scripts written without spaces.
            rf"(?<={_UNSPACED})(?<![\u0e40-\u0e44\u0ec0-\u0ec4\u17d2])\u200b(?=[{_UNSPACED}--\p{{M}}])",
            r"(?<=[\p{Mongolian}&&\p{L}])(?:[\u180b-\u180d\u180f]|\u180e(?=\p{Mongolian}))",
            # Selectors that change how the character before them is drawn.
            r"(?<=[\p{Emoji}--\p{Emoji_Presentation}--\p{ASCII}])\ufe0f",
            r"(?<=[0-9#*])\ufe0f(?=\u20e3)",
            r"(?<=[\p{Emoji_Presentation}&&[\u2000-\u2bff]])\ufe0e",
            r"(?<=\p{Han})[\U000e0100-\U000e0103]",
            # Direction marks: at the edge of a line, or where the direction changes.
            rf"^\u200f(?=.{{0,200}}?{_RTL})",
            rf"(?<={_RTL}\P{{L}}{{0,8}})(?<=[\p{{P}}\d])[\u200f\u061c]$",
            rf"(?<={_RTL}[^\p{{L}}\d\n{_BIDI}]{{0,8}})[\u200e\u200f\u061c](?=[ (]?[\p{{Latin}}\d+])",
            rf"(?<=[\p{{Latin}}\d][^\p{{L}}\d\n{_BIDI}]{{0,8}})[\u200e\u200f\u061c](?=\P{{L}}{{0,8}}{_RTL})",
        )
    )
)
# Useless, but left by keyboards and editors. A few are no sign of anything.
_HABIT = _compile(
    rf"(?<=[\p{{Arabic}}{_INDIC}])[\u200c\u200d]"
    rf"|(?<={_UNSPACED}\u200b?)\u200b"
    r"|(?<=[\p{Emoji}--\p{ASCII}])[\ufe0e\ufe0f]"
    rf"|(?<={_RTL}\P{{L}}{{0,8}})[\u200e\u200f]"
    r"|(?<!\p{L})\ufeff"
)
MAX_HABITS = 5
_KINDS = {
    "tags": _compile(r"[\U000e0000-\U000e007f]"),
    "variation_selectors": _compile(r"\p{Variation_Selector}"),
    "bidi": _compile(f"[{_BIDI}]"),
}
# A mark with a job is still a code when there are more than any writer needs: (marks, hosts, hosts a mark).
_CROWDED = (
    (_compile("\u200b"), _compile(_UNSPACED), 2.5),
    (_compile(r"[\U000e0100-\U000e0103]"), _compile(r"\p{Han}"), 20),
    (_compile(r"[\u200e\u200f\u061c]"), _compile(r"\w+"), 2),
)


def strip_invisible(text: str, findings: list[Finding]) -> str:
    """Remove what no text needs. Controls and a few habitual marks stay, as a file may hold them."""
    jobs, habits, strays = _sort(text)
    for marks, hosts, ratio in _CROWDED:
        used = [place for place in jobs if marks.match(text, place)]
        if len(used) > 3 and len(used) * ratio > len(hosts.findall(text)):
            strays += used
    if len(habits) > MAX_HABITS:
        strays += (place for place in habits if place)  # The first may be a file's byte order mark.
    strays.sort()
    by_kind = defaultdict(list)
    for place in strays:
        by_kind[_kind(text[place])].append(text[place])
    findings.extend(_finding(kind, chars) for kind, chars in by_kind.items())
    return _without(text, strays)


def strip_leftovers(prose: str, findings: list[Finding]) -> str:
    """Remove from prose what `strip_invisible` leaves for the sake of files."""
    if controls := _CONTROL.findall(prose):
        findings.append(_finding("control", controls))
        prose = _CONTROL.sub("", prose)
    return _without(prose, _sort(prose)[1])


def flag_controls(text: str, findings: list[Finding]) -> None:
    controls = [char for char in _CONTROL.findall(text) if char not in "\x1b\x08"]  # Terminals print these.
    if len(controls) > MAX_HABITS:
        findings.append(_finding("control", controls))


def _without(text: str, cuts: list[int]) -> str:
    return "".join(text[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(text)], strict=True))


def _sort(text: str) -> tuple[list[int], list[int], list[int]]:
    """The places of the invisible characters that have a job, that are a habit, and that are neither."""
    jobs: list[int] = []
    habits: list[int] = []
    strays: list[int] = []
    has_rtl = bool(_HAS_RTL.search(text))
    for site in _SITE.finditer(text):
        if site["emoji"] and site[0] in _known_emoji():
            continue
        if site["isolate"] and has_rtl and not _HAS_RTL.search(site[0]):
            continue
        in_run = not (site["emoji"] or site["isolate"]) and len(site[0]) > 2
        for char in _IS_BLANK.finditer(text, *site.span()):
            place = char.start()
            if in_run and (place > site.start() or char[0] not in "\ufe0f\ufeff"):
                strays.append(place)
            elif _JOB.match(text, place):
                jobs.append(place)
            else:
                joins_pictures = site["emoji"] and char[0] == "\u200d"
                (habits if not joins_pictures and _HABIT.match(text, place) else strays).append(place)
    return jobs, habits, strays


@functools.cache
def _known_emoji() -> frozenset[str]:
    import emoji

    return frozenset(emoji.EMOJI_DATA)


@functools.lru_cache(maxsize=1024)
def _kind(char: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if pattern.match(char)), "zero_width")


def _finding(kind: str, chars: list[str]) -> Finding:
    counts = Counter(chars)
    detail = ", ".join(f"U+{ord(char):04X} x{count}" for char, count in counts.most_common(6))
    if len(counts) > 6:
        detail += f" and {len(counts) - 6} more"
    return Finding(kind, len(chars), detail, decoded=reveal_characters("".join(chars)))
