"""Pricing the choices in Markdown's syntax that render alike, such as `*` or `-` for a bullet."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from stegwarden.canonical.deviations import Deviation, Style, Tally, line_above
from stegwarden.canonical.prefix_code import number_bits, run_bits

SYNTAX = Style("markup", "mixed Markdown syntax")
_END = r"(?=[ \t\r]*+(?:\n|\Z))"
_BLOCK = re.compile(
    r"\n(?![A-Za-z\n])(?P<indent>[ >]*+)(?:"
    rf"(?P<rule>(?:- *+){{2,}}-|(?:\* *+){{2,}}\*|(?:_ *+){{2,}}_|=++){_END}"
    r"|(?P<bullet>[-*+] ++)(?=\S)|(?P<number>[0-9]{1,9})(?P<item>[.)] ++)(?=\S)"
    r"|(?P<fence>```++|~~~++)|#{1,6}(?P<heading> ++)(?=\S))"
)
_NUMBERED_OR_OTHER = re.compile(r"\n(?![A-Za-z\n])[ >]*+(?!- [^ -]|\*\*[^*\s]|#++ \S|```[^`])[-*+_=`~#0-9]")
"""A quick test for a block that is not in the plainest spelling, or whose number must be followed."""
_DEFAULTS = {"rule": "---", "bullet": "- ", "item": ". ", "fence": "```", "heading": " "}
_ALPHABET = "-*_=+.)`~ \n"
_IN_LIST = re.compile(r" |\d+[.)] ")
_INLINE = (
    # A character that any other spelling needs, that spelling, every place of the choice, and the plain
    # spelling.
    ("_", re.compile(r"_(?<![^\s(]_)"), re.compile(r"(?<![^\s(])([*_])(?=\1{0,2}[^\W_])"), "*"),
    ("`", re.compile(r"`(?<![^\s(]`)(?:`[^`]| )"), re.compile(r"(?<![^\s(])(``?+ ?)(?=[^`\s])"), "`"),
    ("\n", re.compile(r"\n\n\n"), re.compile(r"(\n\n++)(?=.)"), "\n\n"),
)
_NEEDLESS = (
    ("\\", re.compile(rf"\\(?<=[A-Za-z]{{2}}\\)(?:(?=[!#%&'+,\-./:;<=>?@^~])|{_END})")),
    ("#", re.compile(rf" #++{_END}")),
)


class _Choice(NamedTuple):
    start: int
    end: int
    context: Hashable
    spelling: str
    default: str
    plain: str
    bits: float


class MarkdownStyle:
    """Prices the syntax of one text, of which it remembers the lists' last numbers."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def price(self, tally: Tally, text: str, start: int) -> None:
        numbered = tally.has(SYNTAX) or _NUMBERED_OR_OTHER.search(text, start)
        inline = any(sign in text and other.search(text, start) for sign, other, _, _ in _INLINE)
        choices = list(self._in_blocks(text, start)) if numbered or inline else []
        if inline or tally.has(SYNTAX) or any(choice.spelling != choice.default for choice in choices):
            for sign, _, places, plain in _INLINE:
                for found in places.finditer(text, start):
                    context = (sign, text[found.end()] == "#")
                    bits = run_bits(found[1], _ALPHABET)
                    choices.append(_Choice(*found.span(1), context, found[1], plain, plain, bits))
            for choice in sorted(choices, key=lambda choice: choice.start):
                edit = (choice.end, choice.plain) if choice.spelling != choice.default else None
                tally.observe(SYNTAX, choice.start, *choice[2:5], choice.bits, edit)
        needless = [
            found for sign, pattern in _NEEDLESS if sign in text for found in pattern.finditer(text, start)
        ]
        for found in sorted(needless, key=re.Match.start):
            tally.add("needless Markdown syntax", Deviation(*found.span(), "", "markup"))

    def _in_blocks(self, text: str, start: int) -> Iterator[_Choice]:
        for found in _BLOCK.finditer(text, start):
            name = str(found.lastgroup)
            spelling = found[name]
            default = _DEFAULTS[name]
            if name == "item" and (number := self._number(text, found)):
                yield number
            if name == "rule" and len(spelling) == len(line_above(text, found.start() + 1)):
                continue  # It underlines a title.
            bits = 1 if spelling == default else 1 + run_bits(spelling, _ALPHABET)
            yield _Choice(*found.span(name), (name, bool(found["indent"])), spelling, default, default, bits)

    def _number(self, text: str, item: re.Match[str]) -> _Choice | None:
        """A renderer shows only the first number of a list, and counts on from it."""
        digits = item["number"]
        last = self._numbers.get(item["indent"])
        self._numbers[item["indent"]] = int(digits)
        if last is None:
            return None
        if digits in ("0", "1") and (
            item["indent"] or not _IN_LIST.match(line_above(text, item.start() + 1))
        ):
            return None
        spelling = "next" if digits == str(last + 1) else "same" if digits == str(last) else digits
        bits = 2 + (number_bits(len(digits)) + 3.33 * len(digits) if spelling == digits else 0)
        return _Choice(*item.span("number"), "number", spelling, "next", str(last + 1), bits)
