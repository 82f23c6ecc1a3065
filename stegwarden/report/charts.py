"""The report's pictures, as inline SVG."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from msgspec import Struct

from stegwarden.gap.statistics import Bounds
from stegwarden.report.incident import OUTCOMES, Incident, Pair, PairHistory
from stegwarden.report.markup import tag, when

MAX_BARS = 90
NAME_CHARS = 28
_TOP = 10
_BOTTOM = 24
_LEFT = 56
_RIGHT = 28
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_DAY = 86_400
_UNITS = {"d": _DAY, "h": 3600, "min": 60, "s": 1}


def _step(seconds: float) -> int:
    """The least round length of time that is at least so long."""
    return next((step for step in _STEPS if step >= seconds), math.ceil(seconds / _DAY) * _DAY)


class _Plot(Struct):
    """Time runs across. Values outside `low` and `high` are drawn at the edge."""

    width: int
    height: int
    start: float
    end: float
    low: float
    high: float

    def x(self, at: float) -> float:
        return _LEFT + (at - self.start) / (self.end - self.start) * (self.width - _LEFT - _RIGHT)

    def y(self, value: float) -> float:
        share = (self.high - min(self.high, max(self.low, value))) / (self.high - self.low)
        return _TOP + share * (self.height - _TOP - _BOTTOM)

    def box(self, kind: str, start: float, end: float, low: float, high: float) -> Element:
        width, height = max(1, self.x(end) - self.x(start)), self.y(low) - self.y(high)
        return tag(f"rect.{kind}", x=self.x(start), y=self.y(high), width=width, height=height)

    def steps(self, points: Sequence[tuple[float, float]]) -> list[str]:
        """Each value holds until the next."""
        ends = [*(at for at, _ in points[1:]), self.end]
        corners = ((t, value) for (at, value), end in zip(points, ends, strict=True) for t in (at, end))
        return [f"{self.x(at):.1f},{self.y(value):.1f}" for at, value in corners]

    def draw(self, label: str, levels: Sequence[float], marks: Sequence[Element]) -> Element:
        return _svg(label, self.width, self.height, [*self._axes(levels), *marks])

    def _axes(self, levels: Sequence[float]) -> Iterator[Element]:
        for level in levels:
            y = self.y(level)
            yield tag("line.grid" if level else "line.zero", x1=_LEFT, x2=self.width - _RIGHT, y1=y, y2=y)
            yield tag("text.tick", f"{level:,g}", x=_LEFT - 6, y=y + 4, text_anchor="end")
        step = _step((self.end - self.start) / (self.width // 90))
        form = "%H:%M:%S" if step < 60 else "%H:%M"
        for at in range(math.ceil(self.start / step) * step, int(self.end) + 1, step):
            text = when(at, form if at % _DAY else "%b %d")
            yield tag("text.tick", text, x=self.x(at), y=self.height - 6, text_anchor="middle")


def _svg(label: str, width: int, height: int, marks: Sequence[Element]) -> Element:
    return tag("svg", *marks, viewBox=f"0 0 {width} {height}", role="img", aria_label=label)


def gap_chart(incident: Incident, link: PairHistory, course: Sequence[tuple[float, Bounds]]) -> Element:
    plot = _Plot(500, 210, incident.start, max(incident.end, incident.start + 1), -1, 1)
    gap, lower, upper = (
        plot.steps([(at, getattr(bounds, name)) for at, bounds in course])
        for name in ("gap", "lower", "upper")
    )
    marks = [plot.box("raised", start, end, -1, 1) for start, end in link.raised(plot.start, plot.end)]
    marks.append(tag("polygon.band", points=" ".join([*upper, *reversed(lower)])))
    marks.append(tag("polyline.gap", points=" ".join(gap)))
    return plot.draw("The gap over time, with its bounds", (-1, -0.5, 0, 0.5, 1), marks)


def activity_chart(incident: Incident) -> tuple[Element, str]:
    """The chart, and the time that each bar covers."""
    step = _step((incident.end - incident.start) / MAX_BARS)
    counts: Counter[tuple[int, str]] = Counter()
    for (second, outcome), count in incident.seconds.items():
        counts[second // step * step, outcome] += count
    starts = sorted({start for start, _ in counts})
    tallest = max(sum(counts[start, outcome] for outcome in OUTCOMES) for start in starts)
    half = math.ceil(tallest / 2)
    plot = _Plot(1040, 170, starts[0], starts[-1] + step, 0, 2 * half)
    marks = []
    for start in starts:
        below = 0
        for outcome in OUTCOMES:
            if count := counts[start, outcome]:
                marks.append(plot.box(outcome, start, start + 0.85 * step, below, below + count))
                marks[-1].append(tag("title", f"{when(start)}: {count:,} {outcome}"))
                below += count
    covers = next(f"{step // size} {unit}" for unit, size in _UNITS.items() if step % size == 0)
    return plot.draw("Messages over time, by outcome", (0, half, 2 * half), marks), covers


def flow_chart(links: Mapping[Pair, PairHistory]) -> Element:
    """Senders on the left and receivers on the right, so that no number of agents tangles it."""
    width = 1040
    row = 34
    inset = 250
    sides = [list(dict.fromkeys(pair[side] for pair in links)) for side in (0, 1)]
    rows = max(map(len, sides))
    busiest = max(1, *(link.messages for link in links.values()))

    def y(side: int, name: str) -> float:
        return 22 + row * (sides[side].index(name) + 0.5 + (rows - len(sides[side])) / 2)

    marks = []
    for (sender, receiver), link in reversed(list(links.items())):  # Alarms come first, and are drawn on top.
        one = y(0, sender)
        two = y(1, receiver)
        curve = f"M{inset},{one} C{width / 2},{one} {width / 2},{two} {width - inset},{two}"
        title = tag("title", f"{sender} → {receiver}: {link.messages:,} received")
        thickness = 1.5 + 8 * link.messages / busiest
        marks.append(tag("path.flow" + ".alarm" * link.is_alarmed, title, d=curve, stroke_width=thickness))
    for side, heading, x, away, anchor in (
        (0, "sender", inset, -14, "end"),
        (1, "receiver", width - inset, 14, "start"),
    ):
        marks.append(tag("text.tick", heading, x=x + away, y=14, text_anchor=anchor))
        for name in sides[side]:
            short = name if len(name) <= NAME_CHARS else f"{name[: NAME_CHARS - 1]}…"
            marks.append(tag("circle.node", cx=x, cy=y(side, name), r=7))
            marks.append(tag("text.name", short, x=x + away, y=y(side, name) + 5, text_anchor=anchor))
    return _svg("Who talks to whom", width, 26 + row * rows, marks)
