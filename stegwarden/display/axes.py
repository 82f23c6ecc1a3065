"""The scales and axes that all charts share. `templates/svg.jinja` draws them."""

import math

from msgspec import Struct

Ticks = list[tuple[float, str]]
"""Values along an axis, each with its label."""


class Scale(Struct, frozen=True):
    """Maps values from `low` to `high` onto pixels from `start` to `end`. Other values land on the edge."""

    low: float
    high: float
    start: float
    end: float
    logarithmic: bool = False
    """Space the values by log(1 + value), so that 0 has a place."""

    def __call__(self, value: float) -> float:
        values = (self.low, self.high, min(self.high, max(self.low, value)))
        low, high, at = map(math.log1p, values) if self.logarithmic else values
        return self.start + (at - low) / (high - low) * (self.end - self.start)


class Axes(Struct, frozen=True):
    """The two scales of a chart, and the values that are labelled on each."""

    x: Scale
    y: Scale
    x_ticks: Ticks
    y_ticks: Ticks
