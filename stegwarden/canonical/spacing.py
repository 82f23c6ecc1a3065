"""Whitespace: one plain space between words, unless typography or layout needs another."""

import itertools
import re

import regex

from stegwarden.canonical.reveal import reveal_bits
from stegwarden.messages import Finding

_SPACES = r"\u00a0\u1680\u2000-\u200a\u202f\u205f\u2800\u3000"
_BREAKS = r"\x0b\x0c\x85\u2028\u2029"
EXOTIC = re.compile(f"[{_SPACES}{_BREAKS}]")
_BREAK = re.compile(rf"\r\n?|[{_BREAKS}]")
_SPACE = re.compile(f"[{_SPACES}]")
_GAP = re.compile(rf"(?<=[^\s\u2800])[ \t{_SPACES}]++(?=\S)")  # `\s` lacks the blank of Braille.
_JOB = regex.compile(
    r"(?<=\S)[\u00a0\u202f](?=[:;!?»›%€$–—])"
    r"|(?<=[«‹\d#№§°])[\u00a0\u202f](?=\S)"
    r"|(?<=\d)\u2009(?=\d{3})"
    r"|(?<=\b(?:[kosuvwzKOSUVWZ]|\p{Cyrillic}{1,2}|M\.|Mme))\u00a0(?=\S)"
    r"|(?<=\p{Mongolian})\u202f(?=\p{Mongolian})"
    r"|(?<=[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\uff01-\uff60])\u3000(?=\S)"
    r"|(?<=^\u3000?)\u3000(?=\u3000?[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}])"
    r"|(?<=[\u2801-\u28ff]\u2800{0,40})\u2800|\u2800(?=\u2800{0,40}[\u2801-\u28ff])",
    regex.MULTILINE,
)
_UNTIDY_BREAK = re.compile(r"\n(?:(?<= \n)|\n\n| {1,3}[A-Za-z])")
_NOT_ONLY_TRAILS = re.compile(r"\n(?:\n\n| {1,3}[A-Za-z]| ++$)", re.MULTILINE)
_SPACED_BREAK = re.compile(r"\n(?<= \n)")
_HARD_BREAK = re.compile(r"\n(?<=  \n)")
_UNTIDY_GAP = re.compile(r"  (?<=[^ \n]  )")
_RUN = re.compile(r"(?<=\S)(?:[ \t]{2,}+|\t)(?=\S)")
_WIDE_GAP = re.compile(r"  (?<=[a-z,]  )(?=[A-Za-z])")
_TRAILING = re.compile(r"(?<=\S)[ \t]++(?=\r?$)", re.MULTILINE)
_ITEM = r" *+(?:[-*+•]|\d+[.)]) "
_BLOCK_START = re.compile(_ITEM + r"| *+(?:[#|]|\0{3})")
_INDENTED_SENTENCE = re.compile(r" {1,3}[A-Za-z][a-z']*+(?: ++\S++){2,}$")
_BLANK_LINES = re.compile(r"\n(?:[ \t]*+\n)++")
_NESTING = re.compile(rf"^{_ITEM}|[:\0][ \t]*+$", re.MULTILINE)
# How many oddities of a kind honest text is allowed before they are a finding. All are tidied regardless.
MAX_SPACES = 2
MAX_GAPS = 3
MAX_TRAILS = 7


def is_untidy(text: str) -> bool:
    """A quick test, for plain spaces and line feeds only, of whether `tidy_spacing` could change anything."""
    return bool(
        _UNTIDY_BREAK.search(text)
        or _UNTIDY_GAP.search(text)
        or text[:1] == " "
        or text.endswith((" ", "\n\n"))
    )


def flag_spacing(text: str, exotic: bool, findings: list[Finding], removed: bool) -> bool:
    """Report patterned spacing. True if the kind of space is part of the pattern."""
    odd = [m[0] for m in _SPACE.finditer(text) if _is_swapped(text, m.start())] if exotic else []
    gaps = len(_WIDE_GAP.findall(text))
    if len(odd) > MAX_SPACES or gaps > MAX_GAPS:
        bits = [gap != " " for gap in _GAP.findall(text)]
        detail = "unusual spaces between words" if odd else "doubled spaces between words"
        findings.append(Finding("spacing", len(odd) + gaps, detail, removed, reveal_bits(bits)))
    if "\t" in text or len(_SPACED_BREAK.findall(text)) > MAX_TRAILS:
        _flag_trails(text, findings, removed)
    return len(odd) > MAX_SPACES


def _is_swapped(text: str, place: int) -> bool:
    """An odd space that is not indentation, and has no job."""
    return place > 0 and not text[place - 1].isspace() and not _JOB.match(text, place)


def _flag_trails(text: str, findings: list[Finding], removed: bool) -> None:
    trails = _TRAILING.findall(text)
    joined = "".join(trails)
    if "\t" in joined and " " in joined and len(joined) > MAX_TRAILS:
        bits = [char == "\t" for char in joined]
    else:
        bits = [line.endswith((" ", "\t")) for line in text.splitlines() if line.strip()]
        if (
            trails.count("  ") == len(trails)
            or sum(a != b for a, b in itertools.pairwise(bits)) <= 2 * MAX_TRAILS
        ):
            return
    findings.append(Finding("spacing", len(trails), "patterned ends of lines", removed, reveal_bits(bits)))


def trim_lines(text: str) -> str | None:
    """The tidy text, if all that is wrong is a few lines that end in one space. It usually is."""
    if text[:1] == " " or _NOT_ONLY_TRAILS.search(text) or _UNTIDY_GAP.search(text):
        return None
    lines = text.split(" \n")
    return "\n".join(lines).removesuffix(" ") if len(lines) <= MAX_TRAILS and text[-2:] != "\n\n" else None


def tidy_spacing(text: str, exotic: bool, findings: list[Finding]) -> str:
    """The text is prose, with a NUL in place of each character of code."""
    patterned = flag_spacing(text, exotic, findings, removed=True)
    if exotic or "\r" in text:
        lines = _BREAK.sub("\n", text)
        text = _SPACE.sub(lambda m: m[0] if not patterned and _JOB.match(lines, m.start()) else " ", lines)
    lone_break = len(_HARD_BREAK.findall(text)) == 1
    blocks = _BLANK_LINES.sub("\n\n", text).split("\n\n")
    nested = False
    asked = 0
    for index, block in enumerate(blocks):
        if "\t" in block or is_untidy(block):
            if not nested and (block[0] == " " or "\n " in block):
                nested = any(map(_NESTING.search, blocks[asked : index + 1]))
                asked = index + 1
            blocks[index] = "\n".join(_tidy_block(block.split("\n"), nested, lone_break))
    text = "\n\n".join(blocks)
    return text[:-1] if text.endswith("\n\n") else text


def _tidy_block(block: list[str], nested: bool, lone_break: bool) -> list[str]:
    lines = [line.rstrip(" \t") for line in block]
    spaced = [line for line in lines if ("  " in line or "\t" in line) and _RUN.search(line)]
    if spaced and not _is_table(lines, spaced):
        lines = [_RUN.sub(" ", line) for line in lines]
    if not nested:  # Once a list has begun, indentation says what belongs to it.
        lines = [line.lstrip(" ") if _INDENTED_SENTENCE.match(line) else line for line in lines]
    if any(line.endswith("  ") for line in block):
        # Two spaces end a line in Markdown. Verse has them throughout; a code has them here and there.
        able = [i for i, line in enumerate(lines[1:]) if line and not _BLOCK_START.match(line)]
        marked = [i for i in able if block[i].endswith("  ")]
        for index in marked if lone_break or marked == able else ():
            lines[index] += "  "
    return lines


def _is_table(lines: list[str], spaced: list[str]) -> bool:
    """Spacing has a job where it lines up columns."""
    if len(lines) < 2:
        return False
    if all("|" in line for line in spaced):
        rows = [line for line in lines if "|" in line and line.strip("|-: ")]
        return len(rows) > 1 and len({tuple(map(len, row.split("|")[:-1])) for row in rows}) == 1
    if len(spaced) < 2:
        return False
    if all("\t" in line for line in spaced):
        return len({line.count("\t") for line in spaced}) == 1 and not any("  " in s.strip() for s in spaced)
    runs = [list(_RUN.finditer(line)) for line in spaced]
    gutters = set.intersection(*({at for run in row for at in range(*run.span())} for row in runs))
    return bool(gutters) and any(len(run[0]) > 2 for row in runs for run in row)
