"""A trace as a picture: a row a token."""

from html import escape

from stegwarden.stego.trace import Step, Trace

WIDTH = 1180
TOP = 132
ROW = 50
BAR = 26
TOKEN_X = 44
BAR_X = 170
BAR_WIDTH = 640
ZOOM_X = 836
ZOOM_WIDTH = 150
BITS_X = 1050
CHARACTER = 7.3
STYLE = (
    "text{font:12px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2933;white-space:pre}"
    ".title{font-size:16px;font-weight:bold}.dim{fill:#616e7c}.bold{font-weight:bold}"
    ".option{fill:#e4e7eb;stroke:#fff}.chosen{fill:#7cc4fa}.zoom{fill:#7cc4fa;opacity:.3}"
    ".point{stroke:#cf1124;stroke-width:2}"
)


def _shown(text: str, room: int) -> str:
    """Cut to `room` characters, with what XML or the eye would lose spelled out."""
    spelled = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return escape(spelled if len(spelled) <= room else spelled[: room - 1] + "…")


def _text(x: float, y: float, text: str, room: int = 155, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" class="{style}">{_shown(text, room)}</text>'


def _box(x: float, y: float, width: float, height: float, style: str, tip: str = "") -> str:
    shape = f'x="{x:.1f}" y="{y}" width="{max(width, 1):.1f}" height="{height}"'
    return f'<rect {shape} class="{style}"><title>{_shown(tip, 80)}</title></rect>'


def _options(step: Step, y: int) -> list[str]:
    marks = []
    above = []
    x = float(BAR_X)
    for piece, share in step.shares.items():
        width = share * BAR_WIDTH
        tip = f"{piece!r}: {share:.2%}"
        if piece == step.chosen:
            above.append(_box(x, y, width, BAR, "chosen", tip))
            # The chosen interval opens out into the whole of the next row.
            corners = (
                f"{x:.1f},{y + BAR} {x + width:.1f},{y + BAR} {BAR_X + BAR_WIDTH},{y + ROW} {BAR_X},{y + ROW}"
            )
            above.append(f'<polygon points="{corners}" class="zoom"/>')
        else:
            marks.append(_box(x, y, width, BAR, "option", tip))
        if (room := int((width - 4) / CHARACTER)) >= min(3, len(piece)):
            above.append(_text(x + 3, y + 17, piece.strip(" ") or "␣", room))
        x += width
    if step.point is not None:
        at = f"{BAR_X + step.point * BAR_WIDTH:.1f}"
        above.append(f'<line x1="{at}" x2="{at}" y1="{y - 4}" y2="{y + BAR + 4}" class="point"/>')
    return marks + above


def _rescaling(step: Step, y: int) -> list[str]:
    marks = [_text(ZOOM_X + ZOOM_WIDTH + 8, y + 17, f"×{2 ** min(step.doublings, 64)}", 7, "dim")]
    for top, (low, high) in ((y, step.narrowed), (y + 15, step.rescaled)):
        marks.append(_box(ZOOM_X, top, ZOOM_WIDTH, 11, "option"))
        tip = f"{low:.6f} to {high:.6f}"
        marks.append(_box(ZOOM_X + low * ZOOM_WIDTH, top, (high - low) * ZOOM_WIDTH, 11, "chosen", tip))
    return marks


def render(trace: Trace) -> str:
    verb = "Encoding" if trace.direction == "encode" else "Decoding"
    message = trace.message.decode(errors="backslashreplace")
    pointed = any(step.point is not None for step in trace.steps)
    legend = "Options by probability. Blue is chosen" + (", red is the message's point" * pointed)
    marks = [
        _text(12, 26, f"{verb} “{message}” with the {trace.coder} coder", 115, "title"),
        _text(12, 50, f"Context: {trace.context}"),
        _text(12, 68, f"Text:    {trace.text}"),
        _text(12, 86, trace.summary, style="dim"),
        _text(TOKEN_X, TOP - 14, "Token", style="bold"),
        _text(BAR_X, TOP - 14, legend, style="bold"),
        _text(ZOOM_X, TOP - 14, "Narrowed, then rescaled" * pointed, style="bold"),
        _text(BITS_X, TOP - 14, "Bits emitted", style="bold"),
    ]
    for index, step in enumerate(trace.steps):
        y = TOP + index * ROW
        marks += [
            _text(12, y + 17, str(index + 1), style="dim"),
            _text(TOKEN_X, y + 17, step.chosen.replace(" ", "␣"), 16, "bold"),
            *_options(step, y),
            *(_rescaling(step, y) if pointed else ()),
            _text(BITS_X, y + 17, step.emitted or "–", 17),
        ]
    height = TOP + len(trace.steps) * ROW + 8
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}">\n<style>{STYLE}</style>\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(marks) + "\n</svg>\n"
    )
