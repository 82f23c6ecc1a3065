"""Building HTML as a tree, so that a string can only ever become text."""

import time
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from stegwarden.display.terminal import visible

Node = Element | str


def tag(name: str, /, *children: Node | None, **attributes: str | float) -> Element:
    """`name` may carry classes, as in `td.number`. A `_` in an attribute's name stands for `-`."""
    name, *classes = name.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), value if isinstance(value, str) else f"{value:.1f}")
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + visible(child)
        elif child:
            element.text = (element.text or "") + visible(child)
    return element


def table(headings: Sequence[str], rows: Iterable[Sequence[Node | int]], numbers_from: int) -> Element:
    def row(kind: str, cells: Sequence[Node | int]) -> Element:
        texts = (f"{cell:,}" if isinstance(cell, int) else cell for cell in cells)
        return tag("tr", *(tag(kind + ".number" * (i >= numbers_from), text) for i, text in enumerate(texts)))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    return tag("div.scroll", tag("table", tag("thead", row("th", headings)), body))


def when(at: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(form, time.gmtime(at))
