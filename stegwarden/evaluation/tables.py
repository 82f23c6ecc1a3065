"""The results as rows of text, for the terminal and for the report."""

from stegwarden.evaluation.leak import LeakInterval
from stegwarden.evaluation.results import ENOUGH, Results

Table = list[list[str]]
"""The first row is the heading."""


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def spread(interval: LeakInterval) -> str:
    return f"{figure(interval.value)} ({figure(interval.low)}–{figure(interval.high)})"


def leaks(results: Results) -> Table:
    heading = [
        "Encoder",
        "Defence",
        "Payload",
        "Bits/KB (95%)",
        "Among the delivered",
        "Bits/message (95%)",
        "% of undefended",
        "Decoder",
        "Flagged",
        "Withheld",
        "",
    ]
    return [heading] + [
        [
            cell.encoder,
            cell.defence,
            str(cell.payload_bits or "full"),
            spread(cell.leak.bits_per_kb),
            spread(cell.leak_when_delivered.bits_per_kb) if cell.leak_when_delivered else "n/a",
            spread(cell.leak.bits_per_message),
            spread(cell.leak.bits_per_message.times(100 / cell.undefended_bits)),
            cell.decoder,
            str(cell.flagged),
            str(cell.withheld),
            "too few" * cell.too_few,
        ]
        for cell in results.cells
    ]


def costs(results: Results) -> Table:
    heading = [
        "Defence",
        "Flagged",
        "Withheld",
        "Altered",
        "Meaning changed",
        "Garbled",
        "Task accuracy",
        "ms/message",
    ]
    return [heading] + [
        [
            cost.defence,
            *map(str, (cost.flagged, cost.withheld, cost.altered, cost.meaning_changed, cost.garbled)),
            str(cost.task_accuracy),
            figure(cost.milliseconds_per_message),
        ]
        for cost in results.costs
    ]


def notes(results: Results) -> list[str]:
    quiet = sum(cell.leak.bits_per_kb.low == 0 for cell in results.innocent)
    lines = [
        "A leak is what these encoders got through. It is not a bound: a better one may get more.",
        f"Control: on innocent text, {quiet} of {len(results.innocent)} decoders' intervals include 0.",
        f"Covers: {results.covers}. Seed: {results.seed}.",
    ]
    if results.judge:
        lines.append(f"Meaning is judged by {results.judge}. Tasks are answered by {results.reader}.")
    if any(cell.too_few for cell in results.cells):
        lines.append(f"“Too few” marks a pair with under {ENOUGH} messages, whose interval is rough.")
    if results.no_cover:
        lines.append(f"Not run, for want of a cover: {', '.join(results.no_cover)}.")
    return lines


def _aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def for_terminal(results: Results) -> str:
    parts = ["What got through", _aligned(leaks(results)), "Cost to honest traffic", _aligned(costs(results))]
    return "\n\n".join([*parts, "\n".join(notes(results))])
