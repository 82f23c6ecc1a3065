"""One decision as the report shows it. It is parsed from the terminal's account, so the two always agree."""

import re
from typing import Literal

import msgspec

from stegwarden.display.terminal import explain
from stegwarden.messages import Decision
from stegwarden.report.incident import Record

MAX_CHARS = 12_000
"""For each kind of line, so that a long original leaves room for its rewrite."""
LINE_CHARS = 40
"""What a line's markup counts for, so that empty lines are limited too."""
CONTEXT = 160
_COLOUR = re.compile(r"\x1b\[(\d+)m")
"""Only the terminal's own colours can match, since it spells out an escape in an agent's text."""
Piece = tuple[Literal["same", "changed", "skipped"], str]


class DecisionDiff(msgspec.Struct):
    """What a decision found and changed, shortened to fit a page."""

    heading: str
    lines: list[tuple[str, list[Piece]]] = []
    """Each has the terminal's sign: `!` for a note, `-` before, `+` after, and `=` for unchanged text."""
    is_cut: bool = False


def decision_diff(record: Record) -> DecisionDiff:
    heading, *lines = explain(msgspec.convert(record, Decision), colour=True) or [""]
    diff = DecisionDiff(heading)
    changed = False  # A change may run over several lines.
    room = dict.fromkeys("!-+=", MAX_CHARS)
    for line in lines:
        sign = line[2]
        parts = _COLOUR.split(line[4:])
        pieces: list[Piece] = []
        for index, part in enumerate(parts):
            if index % 2:
                changed = part != "0"
                continue
            shown: list[Piece]
            if len(parts) > 1 and not changed and len(part) > 3 * CONTEXT:
                skipped = f" … {len(part) - 2 * CONTEXT:,} unchanged characters … "
                text = part[:CONTEXT] + part[-CONTEXT:]
                shown = [("same", part[:CONTEXT]), ("skipped", skipped), ("same", part[-CONTEXT:])]
            else:
                text = part[: max(0, room[sign])]
                shown = [("changed" if changed and text else "same", text)]
                diff.is_cut |= text != part
            if room[sign] > 0:
                pieces += shown
            room[sign] -= len(text)
        if pieces:
            diff.lines.append((sign, pieces))
        room[sign] -= LINE_CHARS
        diff.is_cut |= not pieces
    return diff
