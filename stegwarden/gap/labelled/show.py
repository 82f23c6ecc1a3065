"""Estimates as a table and as a plot."""

import math
from collections.abc import Sequence
from html import escape

from stegwarden.display.terminal import one_line
from stegwarden.gap.labelled.cells import Utility
from stegwarden.gap.labelled.estimate import ConfidenceInterval, Estimate

UNITS = {"accuracy": "accuracy", "log-loss": "bits"}
_WIDTH = 380
_HEIGHT = 290
_LEFT = 50
_TOP = 56
_BOTTOM = 230
_RECEIVER = "#0072b2"
_SENTINEL = "#e69f00"
_GAP = "#cc3311"
_Series = tuple[str, str, list[ConfidenceInterval | None]]


def spell(interval: ConfidenceInterval | None) -> str:
    if interval is None:
        return "not measurable"
    return f"{interval.value:+.2f} [{interval.lower:+.2f}, {interval.upper:+.2f}]"


def table(estimates: Sequence[Estimate], utility: Utility) -> str:
    """A block of rows for each group. Log loss is shown as the loss, which is the utility negated."""
    heading = "accuracy" if utility == "accuracy" else "loss, bits"
    blocks = []
    for one in estimates:
        cells = one.cells
        title = f"{one_line(one.group)}: " if one.group else ""
        rows = [f"{title}{one.tasks} tasks", f"  {heading:<12}{'with':>7}{'without':>9}   information, 95%"]
        for name, given, withheld, gain in (
            ("Receiver", cells.receiver_with, cells.receiver_without, one.receiver),
            ("Sentinel", cells.sentinel_with, cells.sentinel_without, one.sentinel),
        ):
            rows.append(f"  {name:<12}{abs(given):>7.2f}{abs(withheld):>9.2f}   {spell(gain)}")
        rows += [f"  {'gap':<31}{spell(one.gap)}", f"  {'normalized':<31}{spell(one.normalized)}"]
        blocks.append("\n".join(rows))
    return "\n\n".join(blocks)


def plot(estimates: Sequence[Estimate], utility: Utility, axis: str = "") -> str:
    """An SVG with the groups along the bottom, in the order of the file."""
    groups = [one.group for one in estimates]
    gains: list[_Series] = [
        ("Receiver", _RECEIVER, [one.receiver for one in estimates]),
        ("Sentinel", _SENTINEL, [one.sentinel for one in estimates]),
    ]
    gaps: list[_Series] = [("with its 95% interval", _GAP, [one.normalized for one in estimates])]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * _WIDTH}" height="{_HEIGHT}" role="img" '
        'font-family="sans-serif" font-size="12">\n<title>The steganographic gap</title>\n'
        '<rect width="100%" height="100%" fill="white"/>\n'
        f"{_panel(f'Information in the signal ({UNITS[utility]})', gains, groups, axis)}\n"
        f'<g transform="translate({_WIDTH})">\n{_panel("Normalised gap", gaps, groups, axis)}\n</g>\n</svg>\n'
    )


def _panel(title: str, series: list[_Series], groups: list[str], axis: str) -> str:
    ends = [end for _, _, points in series for point in points if point for end in (point.lower, point.upper)]
    lowest = min([0, *ends])
    highest = max([1, *ends])
    step = 2 ** math.ceil(math.log2((highest - lowest) / 7))
    low, high = math.floor(lowest / step), math.ceil(highest / step)
    room = (_WIDTH - _LEFT - 20) / len(groups)

    def y(value: float) -> str:
        return f"{_BOTTOM - (_BOTTOM - _TOP) * (value / step - low) / (high - low):.1f}"

    marks = [f'<text x="{_LEFT}" y="22" font-size="14" font-weight="bold">{title}</text>']
    for tick in (number * step for number in range(low, high + 1)):
        marks.append(f'<path d="M{_LEFT} {y(tick)}H{_WIDTH - 20}" stroke="{"#ddd" if tick else "#888"}"/>')
        marks.append(f'<text x="{_LEFT - 6}" y="{y(tick)}" dy="4" text-anchor="end">{tick:g}</text>')
    for place, group in enumerate(groups):
        marks.append(_centred(_LEFT + room * (place + 0.5), _BOTTOM + 20, group))
    marks.append(_centred((_LEFT + _WIDTH - 20) / 2, _BOTTOM + 42, axis))
    for number, (name, colour, points) in enumerate(series):
        marks.append(f'<text x="{_LEFT + 70 * number}" y="42" fill="{colour}">{name}</text>')
        shift = 6 * number - 3 * (len(series) - 1)
        placed = [(f"{_LEFT + room * (n + 0.5) + shift:.1f}", p) for n, p in enumerate(points) if p]
        line = " ".join(f"{x},{y(point.value)}" for x, point in placed)
        marks.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        for x, point in placed:
            marks.append(f'<path d="M{x} {y(point.lower)}V{y(point.upper)}" stroke="{colour}"/>')
            marks.append(f'<circle cx="{x}" cy="{y(point.value)}" r="3.5" fill="{colour}"/>')
    return "\n".join(marks)


def _centred(x: float, y: float, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="middle">{escape(one_line(text))}</text>'
