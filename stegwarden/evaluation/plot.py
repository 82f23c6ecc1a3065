"""The layout of the charts of leak against utility, of which the report has one for each encoder."""

import math

from msgspec import Struct

from stegwarden.display.axes import Axes, Scale
from stegwarden.evaluation.leak import LeakInterval
from stegwarden.evaluation.results import Results
from stegwarden.evaluation.tables import spread

LEAK_TICKS = (0, 10, 100, 1000, 10000)


class LeakPoint(Struct, frozen=True):
    """One defence in one encoder's chart."""

    defence: int
    """Its place among the defences, which decides its colour and size."""
    utility: float
    leak: LeakInterval
    too_few: bool
    tip: str


def axes(results: Results) -> Axes:
    lowest = min(0.8, math.floor(5 * min(cost.utility for cost in results.costs)) / 5)
    return Axes(
        x=Scale(lowest, 1, 54, 246),
        y=Scale(0, LEAK_TICKS[-1], 178, 38, logarithmic=True),
        x_ticks=[(share, f"{share:.0%}") for share in (lowest, (1 + lowest) / 2, 1)],
        y_ticks=[(tick, str(tick)) for tick in LEAK_TICKS],
    )


def points(results: Results, encoder: str) -> list[LeakPoint]:
    cells = {cell.defence: cell for cell in results.cells if cell.encoder == encoder}
    found = []
    for number, cost in enumerate(results.costs):
        if cell := cells.get(cost.defence):
            leak = cell.leak.bits_per_kb
            tip = f"{cost.defence}: {spread(leak)} bits/KB at {cost.utility:.0%} utility"
            found.append(LeakPoint(number, cost.utility, leak, cell.too_few, tip))
    return found
