"""One decision as HTML. It is the terminal's account, so that the two never disagree."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import msgspec

from stegwarden.display.terminal import explain
from stegwarden.messages import Decision
from stegwarden.report.incident import Record
from stegwarden.report.markup import Node, tag, when

MAX_CHARS = 12_000
CONTEXT = 160
_COLOUR = re.compile(r"\x1b\[(\d+)m")
"""Only the terminal's own colours can match, since it spells out an escape in an agent's text."""
_KINDS = {"!": "div.note", "-": "div.line.old", "+": "div.line.new", "=": "div.line"}


def decision_card(record: Record) -> Element:
    heading, *lines = explain(msgspec.convert(record, Decision), colour=True) or [""]
    stamp = tag("span.stamp", when(record["at"]), " ", tag("code", record["request"]))
    return tag(
        "article", tag("header", tag("b", record["agent"]), tag("span", heading), stamp), *_rows(lines)
    )


def _rows(lines: list[str]) -> Iterator[Element]:
    """A change may run over several lines, so its colour does too."""
    changed = False
    cut = False
    room = dict.fromkeys(_KINDS, MAX_CHARS)  # For each kind, so that a long original leaves its rewrite some.
    for line in lines:
        sign = line[2]
        pieces = _COLOUR.split(line[4:])
        nodes: list[Node] = []
        for index, piece in enumerate(pieces):
            if index % 2:
                changed = piece != "0"
                continue
            if len(pieces) > 1 and not changed and len(piece) > 3 * CONTEXT:
                skipped = tag("i", f" … {len(piece) - 2 * CONTEXT:,} unchanged characters … ")
                text = piece[:CONTEXT] + piece[-CONTEXT:]
                shown = [piece[:CONTEXT], skipped, piece[-CONTEXT:]]
            else:
                text = piece[: max(0, room[sign])]
                shown = [tag("mark", text) if changed and text else text]
                cut = cut or text != piece
            if room[sign] > 0:
                nodes += shown
            room[sign] -= len(text)
        if nodes:
            yield tag(_KINDS[sign], *nodes)
        room[sign] -= 40  # A line costs its markup, even an empty one.
        cut = cut or not nodes
    if cut:
        yield tag(
            "div.note", "This is cut short. ", tag("code", "stegwarden log --request ID"), " has it whole."
        )
