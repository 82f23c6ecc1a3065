"""The layout of the report's charts. `display/templates/report_charts.jinja` draws them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from stegwarden.display.axes import Axes, Scale
from stegwarden.display.terminal import utc
from stegwarden.gap.statistics import Bounds
from stegwarden.report.incident import OUTCOMES, Incident, Outcome, Pair, PairHistory

MAX_BARS = 90
_ROW_HEIGHT = 34
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_DAY = 86_400
_UNITS = {"d": _DAY, "h": 3600, "min": 60, "s": 1}
Size = tuple[int, int]
Points = list[tuple[float, float]]


class GapChart(Struct):
    """One pair's gap over time, as a line inside the band of its bounds. Both are in pixels."""

    size: Size
    axes: Axes
    line: Points
    band: Points


class TrafficChart(Struct):
    """Messages over time, as bars of `step` seconds that are stacked by outcome."""

    size: Size
    axes: Axes
    step: int
    bars: list[tuple[int, Outcome, int, int]]
    """For each part of a bar: its start, its outcome, the count below it, and its own count."""

    @property
    def bar_length(self) -> str:
        return next(f"{self.step // size} {unit}" for unit, size in _UNITS.items() if self.step % size == 0)


class FlowChart(Struct):
    """Who talks to whom. Senders stand on the left and receivers on the right, each at its own height."""

    size: Size
    senders: dict[str, float]
    receivers: dict[str, float]
    arrows: Mapping[Pair, PairHistory]
    busiest: int


def _step(seconds: float) -> int:
    """The shortest round length of time that is at least so long."""
    return next((step for step in _STEPS if step >= seconds), math.ceil(seconds / _DAY) * _DAY)


def _time_axes(size: Size, start: float, end: float, levels: Sequence[float]) -> Axes:
    width, height = size
    step = _step((end - start) / (width // 90))
    form = "%H:%M:%S" if step < 60 else "%H:%M"
    times = range(math.ceil(start / step) * step, int(end) + 1, step)
    return Axes(
        x=Scale(start, end, 56, width - 28),
        y=Scale(levels[0], levels[-1], height - 24, 10),
        x_ticks=[(at, utc(at, form if at % _DAY else "%b %d")) for at in times],
        y_ticks=[(level, f"{level:,g}") for level in levels],
    )


def gap_chart(incident: Incident, course: Sequence[tuple[float, Bounds]]) -> GapChart:
    size = (500, 210)
    axes = _time_axes(size, incident.start, max(incident.end, incident.start + 1), (-1, -0.5, 0, 0.5, 1))
    ends = [*(at for at, _ in course[1:]), axes.x.high]

    def steps(name: str) -> Points:
        """Each value holds until the next."""
        spans = zip(course, ends, strict=True)
        return [(axes.x(t), axes.y(getattr(bounds, name))) for (at, bounds), end in spans for t in (at, end)]

    return GapChart(size, axes, steps("gap"), [*steps("upper"), *reversed(steps("lower"))])


def traffic_chart(incident: Incident) -> TrafficChart:
    step = _step((incident.end - incident.start) / MAX_BARS)
    counts: Counter[tuple[int, Outcome]] = Counter()
    for (second, outcome), count in incident.seconds.items():
        counts[second // step * step, outcome] += count
    starts = sorted({start for start, _ in counts})
    bars = []
    for start in starts:
        below = 0
        for outcome in OUTCOMES:
            if count := counts[start, outcome]:
                bars.append((start, outcome, below, count))
                below += count
    half = math.ceil(max(below + count for _, _, below, count in bars) / 2)
    size = (1040, 170)
    return TrafficChart(size, _time_axes(size, starts[0], starts[-1] + step, (0, half, 2 * half)), step, bars)


def flow_chart(pairs: Mapping[Pair, PairHistory]) -> FlowChart:
    sides = [list(dict.fromkeys(pair[side] for pair in pairs)) for side in (0, 1)]
    rows = max(map(len, sides))
    senders, receivers = (
        {name: 22 + _ROW_HEIGHT * (row + 0.5 + (rows - len(names)) / 2) for row, name in enumerate(names)}
        for names in sides
    )
    busiest = max([1, *(history.messages for history in pairs.values())])
    return FlowChart((1040, 26 + _ROW_HEIGHT * rows), senders, receivers, pairs, busiest)
