"""A trace as a picture, with a row for each token. `display/templates/stego_trace.svg` draws it."""

from itertools import accumulate, pairwise

from stegwarden.display.axes import Scale
from stegwarden.display.rendering import render_template
from stegwarden.stego.trace import CodingStep, Trace

_BAR = Scale(0, 1, 170, 810)
_REGISTER = Scale(0, 1, 836, 986)


def render(trace: Trace) -> str:
    return render_template(
        "stego_trace.svg",
        trace=trace,
        message=trace.message.decode(errors="backslashreplace"),
        has_point=any(step.point is not None for step in trace.steps),
        bar=_BAR,
        register=_REGISTER,
        shown=_shown,
        option_spans=_option_spans,
        option_tip=_option_tip,
    )


def _shown(text: str, room: int) -> str:
    """The text cut to `room` characters, with short escapes such as `\\n` for those that do not print."""
    spelled = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return spelled if len(spelled) <= room else spelled[: room - 1] + "…"


def _option_spans(step: CodingStep) -> dict[str, tuple[float, float]]:
    """The left and right edge of each option's part of the bar."""
    edges = map(_BAR, accumulate(step.shares.values(), initial=0.0))
    return dict(zip(step.shares, pairwise(edges), strict=True))


def _option_tip(step: CodingStep, piece: str) -> str:
    return _shown(f"{piece!r}: {step.shares[piece]:.2%}", 80)
