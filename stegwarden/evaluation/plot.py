"""Leak against utility for one encoder, as inline SVG."""

import math
from html import escape

from stegwarden.evaluation.results import Cell, Cost
from stegwarden.evaluation.tables import spread

COLOURS = ("#6b7280", "#e69f00", "#0072b2", "#cc79a7", "#009e73", "#d55e00", "#56b4e9")
LEFT = 44
RIGHT = 246
TOP = 38
BOTTOM = 178
LEAK_TICKS = (0, 10, 100, 1000, 10000)


def _x(utility: float, lowest: float) -> float:
    return round(LEFT + 10 + (RIGHT - LEFT - 10) * (utility - lowest) / (1 - lowest), 1)


def _y(bits_per_kb: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * min(1, math.log1p(bits_per_kb) / math.log1p(LEAK_TICKS[-1])), 1)


def ring(number: int, x: float, y: float, rough: bool = False) -> str:
    """Each defence has its own size as well as colour, so those that tie stay visible."""
    stroke = f'stroke="{COLOURS[number % len(COLOURS)]}" stroke-width="2"' + ' stroke-dasharray="3 2"' * rough
    return f'<circle cx="{x}" cy="{y}" r="{2.5 + 2 * number}" fill="none" {stroke}/>'


def panel(encoder: str, cells: list[Cell], costs: list[Cost]) -> str:
    lowest = min(0.8, math.floor(5 * min(cost.utility for cost in costs)) / 5)
    marks = [f'<text x="{LEFT}" y="16" class="name">{escape(encoder)}</text>']
    for tick in LEAK_TICKS:
        marks.append(f'<path d="M{LEFT} {_y(tick)}H{RIGHT + 14}" class="grid"/>')
        marks.append(f'<text x="{LEFT - 4}" y="{_y(tick) + 4}" text-anchor="end">{tick}</text>')
    for share in (lowest, (1 + lowest) / 2, 1):
        marks.append(
            f'<text x="{_x(share, lowest)}" y="{BOTTOM + 26}" text-anchor="middle">{share:.0%}</text>'
        )
    by_defence = {cell.defence: cell for cell in cells if cell.encoder == encoder}
    for number, cost in enumerate(costs):
        if cell := by_defence.get(cost.defence):
            leak = cell.leak.bits_per_kb
            x = _x(cost.utility, lowest)
            tip = escape(f"{cost.defence}: {spread(leak)} bits/KB at {cost.utility:.0%} utility")
            bar = f'<path d="M{x} {_y(leak.low)}V{_y(leak.high)}" stroke="{COLOURS[number % len(COLOURS)]}"/>'
            marks.append(f"<g><title>{tip}</title>{bar}{ring(number, x, _y(leak.value), cell.too_few)}</g>")
    return f'<svg width="270" height="214" role="img" aria-label="{escape(encoder)}">{"".join(marks)}</svg>'
