"""Estimates as a table and as a plot."""

import math
from collections.abc import Sequence

from stegwarden.display.axes import Axes, Scale
from stegwarden.display.rendering import render_template
from stegwarden.display.terminal import one_line
from stegwarden.gap.labelled.cells import Utility
from stegwarden.gap.labelled.estimate import ConfidenceInterval, Estimate

UNITS = {"accuracy": "accuracy", "log-loss": "bits"}
_PANEL_WIDTH = 380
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
    panels = [
        (f"Information in the signal ({UNITS[utility]})", _axes(gains, groups), gains),
        ("Normalised gap", _axes(gaps, groups), gaps),
    ]
    return render_template("labelled_gap.svg", panels=panels, panel_width=_PANEL_WIDTH, axis_name=axis)


def _axes(series: list[_Series], groups: list[str]) -> Axes:
    """Axes that hold 0, 1 and every interval, with ticks a power of two apart."""
    ends = [end for _, _, points in series for point in points if point for end in (point.lower, point.upper)]
    lowest = min([0, *ends])
    highest = max([1, *ends])
    step = 2 ** math.ceil(math.log2((highest - lowest) / 7))
    ticks = [number * step for number in range(math.floor(lowest / step), math.ceil(highest / step) + 1)]
    return Axes(
        x=Scale(-0.5, len(groups) - 0.5, 50, _PANEL_WIDTH - 20),
        y=Scale(ticks[0], ticks[-1], 230, 56),
        x_ticks=[(place, one_line(group)) for place, group in enumerate(groups)],
        y_ticks=[(tick, f"{tick:g}") for tick in ticks],
    )
