"""Pricing spaces, tabs and line ends.

The visible form keeps layout: how far a line is indented, where columns start, and where lines break. It does
not keep how that layout is spelt, what follows a line's last character, or a wide gap between two words.
"""

import re

from stegwarden.canonical.deviations import CONTEXT, Deviation, DeviationTally, Style, line_above, line_before
from stegwarden.canonical.prefix_code import number_bits, run_bits

BLANKS = " \t\r"
LINE_ENDS = Style("spacing", "mixed line ends", once_a_line=True)
TRAILING = Style("spacing", "trailing white space", once_a_line=True)
BLANK_LINES = Style("spacing", "white space on blank lines", once_a_line=True)
INDENTATION = Style("spacing", "mixed tabs and spaces in indentation", once_a_line=True)
COLUMNS = Style("spacing", "mixed tabs and spaces between columns")
SENTENCE_GAPS = Style("spacing", "uneven gaps between sentences")
ODD_SPACES = "unusual spaces"
_FALSE_STEPS = "tabs that pass for four spaces"

_LINE_STYLES = {LINE_ENDS, TRAILING, BLANK_LINES}
_SPACED_END = re.compile(r"\n(?<=[ \t\r]\n)")
_WIDE = re.compile(r"  (?<=[a-z,.!?]  )")
_OPENS_BLOCK = re.compile(r"[{(\[:,)>\\]\Z|\b(?:then|do|else|if|for|while|function)\b")
_CLOSES_BLOCK = re.compile(r"[})\]]|</|end|el[si]|fi\b|done|case")
_NEWLINE = re.compile(r"\n")
CONTINUES = re.compile(r" *+(?!(?:[-*+]|\d+[.)])(?!\S)|[#>|]|```|~~~)\S")
_INDENT = re.compile(r"\n([ \t]++)(?=[^\r\n])")
_NEXT_INDENT = re.compile(r"\s*\n([ \t]*+)\S")
_TABBED = re.compile(r"( *+)\t++( *+)")
_GAP = re.compile(r"(?<=\S)(?:[ \t]{2,}+|\t)(?=[^\r\n])")
_DOUBLED = re.compile(r"  (?<=[a-z,]  ) *+(?=[A-Za-z])")
_TAB_IN_WORDS = re.compile(r"(?<=[a-z,])(?: *+\t[ \t]*+|  ++)(?=[A-Za-z])")
_RUNNING_WORDS = re.compile(r"(?<!\S)[A-Za-z][a-z']*+,?\s++[A-Za-z][a-z']*+,?\Z")
_WIDE_SENTENCE_GAP = re.compile(r"  (?<=[a-z][.!?]  )(?=[A-Z])")
_SENTENCE_GAP = re.compile(r" (?<=[a-z][.!?] ) ?(?=[A-Z])")


def price_whitespace(tally: DeviationTally, text: str, start: int, rare: str, rendered: bool) -> None:
    """The text from `start` on must not end in the middle of a run of white space, unless nothing follows."""
    tabs = "\t" in rare
    _price_line_ends(tally, text, start, rendered)
    if tabs or INDENTATION in tally.active:
        _price_indentation(tally, text, start)
    if tabs or COLUMNS in tally.active:
        _price_columns(tally, text, start)
    is_wide = _WIDE.search(text, start)
    if tabs or is_wide:
        _price_word_gaps(tally, text, start, tabs)
    if SENTENCE_GAPS in tally.active or (is_wide and _WIDE_SENTENCE_GAP.search(text, start)):
        for found in _SENTENCE_GAP.finditer(text, start):
            edit = (found.end(), " ") if found[0] != " " else None
            tally.observe(SENTENCE_GAPS, found.start(), None, found[0], " ", 0, edit)
    if len(text) > start and text[-1] in BLANKS:
        end = Deviation(max(start, len(text.rstrip(BLANKS))), len(text), "", "spacing")
        tally.add(ODD_SPACES, end, 2 + run_bits(text[end.start :], BLANKS))


def _price_line_ends(tally: DeviationTally, text: str, start: int, rendered: bool) -> None:
    line_start = start
    active = tally.active
    while newline := (_SPACED_END if active.isdisjoint(_LINE_STYLES) else _NEWLINE).search(text, line_start):
        end = newline.start()
        line = text[max(line_start, text.rfind("\n", line_start, end) + 1) : end]
        if line.endswith("\r"):
            line = line[:-1]
            end -= 1
            tally.observe(LINE_ENDS, end, None, "\r", "", 0, (end + 1, ""))
        elif LINE_ENDS in active:
            tally.observe(LINE_ENDS, end, None, "", "", 0)
        trail = line[len(line.rstrip(BLANKS)) :]
        line_start = newline.end()
        place = end - len(trail)
        if not place:
            continue  # The line feed that is put before the first line.
        if text[place - 1] == "\n":
            if trail or BLANK_LINES in tally.active:
                _price_blank_line(tally, text, place, trail)
        elif trail or TRAILING in tally.active:
            _price_trail(tally, text, place, trail, rendered and bool(CONTINUES.match(text, line_start)))


def _price_trail(tally: DeviationTally, text: str, place: int, trail: str, continues: bool) -> None:
    """Tables end in empty cells, comments in a space, and two spaces break a line of Markdown."""
    body = line_before(text, place).lstrip()
    context = body if len(body) <= 2 else (continues, body.count("\t"), _shape(body[-1]))
    bits = {"": 2, " ": 1, "  ": 3}.get(trail) or 3 + run_bits(trail, BLANKS)
    tally.observe(TRAILING, place, context, trail, "", bits, (place + len(trail), "") if trail else None)


def _price_blank_line(tally: DeviationTally, text: str, place: int, trail: str) -> None:
    """Editors and models indent a blank line as they do the line below or the line above."""
    above = _indent(line_above(text, place))
    following = _NEXT_INDENT.match(text, place, place + CONTEXT)
    below = following[1] if following else ""
    habits = {"": "", "as below": below, "as above": above}
    expected = tally.expected(BLANK_LINES, None) or ""
    if habits.get(str(expected), expected) == trail:
        spelling = expected
    else:
        spelling = next((name for name, indent in habits.items() if indent == trail), trail)
    bits = 2 if spelling in habits else 2 + run_bits(trail, BLANKS)
    tally.observe(BLANK_LINES, place, None, spelling, "", bits, (place + len(trail), "") if trail else None)


def _shape(character: str) -> str:
    return "0" if character.isdigit() else "a" if character.isalpha() else character


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _price_indentation(tally: DeviationTally, text: str, start: int) -> None:
    for found in _INDENT.finditer(text, start):
        indent = found[1]
        place = found.start(1)
        line = line_above(text, place)
        above = _indent(line)
        width = len(indent.expandtabs())
        edit = (found.end(), " " * width) if "\t" in indent else None
        if indent == above:
            tally.observe(INDENTATION, place, "level", "as above", "as above", 1, edit)
        elif width == len(above.expandtabs()):
            spelling, bits = _spelling(indent)
            tally.observe(INDENTATION, place, "level", spelling, "as above", 1 + bits, edit)
        elif width >= 8:
            spelling, bits = _spelling(indent)
            tally.observe(INDENTATION, place, None, spelling, "spaces", 1 + bits, edit)
        # Where a tab is four columns wide, these two lines look level. That is a step only around a block.
        if indent != above and len(indent.expandtabs(4)) == len(above.expandtabs(4)):
            deeper = width > len(above.expandtabs())
            if not (_OPENS_BLOCK.search(line) if deeper else _CLOSES_BLOCK.match(text, found.end())):
                step = Deviation(place, found.end(), indent.expandtabs(4), "spacing")
                tally.add(_FALSE_STEPS, step, run_bits(indent, " \t"))
        if edit and (steps := tally.kinds.get(_FALSE_STEPS)):
            steps.edits.append((tally.origin + place, tally.origin + found.end(), indent.expandtabs(4)))


def _spelling(gap: str) -> tuple[object, float]:
    """How a gap of known width is made, and the length of that in a fixed code."""
    if "\t" not in gap:
        return "spaces", 2
    if tabbed := _TABBED.fullmatch(gap):
        before = len(tabbed[1])
        spare = len(tabbed[2]) // 8
        return (before, spare), 1 + number_bits(before + 1) + number_bits(spare + 1)
    return gap, 2 + run_bits(gap, " \t")


def _price_columns(tally: DeviationTally, text: str, start: int) -> None:
    for found in _GAP.finditer(text, start):
        before = line_before(text, found.start())
        column = len(before.expandtabs())
        end = len((before + found[0]).expandtabs())
        if end - column == 1:  # It looks like any space, unless the line above leads us to expect a cell.
            if line_above(text, found.start() - len(before)).count("\t") <= before.count("\t"):
                tally.add("tabs that pass for one space", Deviation(*found.span(), " ", "spacing"), 0)
        elif end // 8 > column // 8:
            spelling, bits = _spelling(found[0])
            edit = (found.end(), " " * (end - column)) if "\t" in found[0] else None
            tally.observe(
                COLUMNS,
                found.start(),
                (end - column == 2, _shape(text[found.end()]) in "a0_"),
                spelling,
                "spaces",
                bits,
                edit,
            )


def _price_word_gaps(tally: DeviationTally, text: str, start: int, tabs: bool) -> None:
    for found in (_TAB_IN_WORDS if tabs else _DOUBLED).finditer(text, start):
        before = line_before(text, found.start())
        if not _is_column(text, found.start(), before, found[0]):
            gap = Deviation(*found.span(), " ", "spacing")
            tally.add("wide gaps between words", gap, run_bits(found[0], " \t"))


def _is_column(text: str, place: int, before: str, gap: str) -> bool:
    """Whether the gap sets off a column: it follows a label, or lines up with the line above."""
    if len(before) == CONTEXT:
        return False
    above = line_above(text, place - len(before))
    if "\t" in gap and above.count("\t") > before.count("\t"):
        return True
    column = len((before + gap).expandtabs())
    cut = above.expandtabs()[max(0, column - 2) : column + 1]
    if len(cut) == 3 and cut[1] == " " and cut[2] != " " and (cut[0] == " " or " " not in before.strip()):
        return True
    words = _RUNNING_WORDS.search(before, max(0, len(before) - 40))
    return not words or (gap != "  " and text[place + len(gap)].isupper())
