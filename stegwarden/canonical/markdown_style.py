"""Pricing the choices in Markdown's syntax that render alike, such as `*` or `-` for a bullet."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from stegwarden.canonical.deviations import Deviation, DeviationTally, Style, line_above
from stegwarden.canonical.prefix_code import number_bits, run_bits

SYNTAX = Style("markup", "mixed Markdown syntax")
_END = r"(?=[ \t\r]*+(?:\n|\Z))"
_LINE = re.compile(
    r"\n(?P<indent> *+)(?=\S)(?P<quote>(?:> *+)*+)(?:"
    rf"(?P<rule>(?:- *+){{2,}}-|(?:\* *+){{2,}}\*|(?:_ *+){{2,}}_|=++|--?){_END}"
    r"|(?P<bullet>[-*+] ++)(?=\S)|(?P<number>[0-9]{1,9})(?P<item>[.)] ++)(?=\S)"
    r"|(?P<fence>```++|~~~++)|#{1,6}(?P<heading> ++)(?=\S))?"
)
_OTHER_LINE = re.compile(
    r"\n(?![A-Za-z\n]|- [^\s-]|\*\*[^*\s]|#++ \S|```(?!`)|[0-9]++(?![.)]))[-*+_=`~#>0-9 ]"
)
"""A quick test for a line that may not be in the plainest spelling, or whose number must be followed."""
_NEWLINE = re.compile(r"\n(?!\n)")
_DEFAULTS = {"rule": "---", "bullet": "- ", "item": ". ", "fence": "```", "heading": " "}
_ALPHABET = "-*_=+.)`~> \n"
_IN_LIST = re.compile(r" |[-*+•] |\d+[.)] ")
_INLINE = (
    ("_", re.compile(r"_(?<![^\s(]_)"), re.compile(r"(?<![^\s(])([*_])(?=\1{0,2}[^\W_])"), "*"),
    ("`", re.compile(r"`(?<=[ (]`)[` ]"), re.compile(r"(?<=[ (])(`++ ?)(?=[^`\s])"), "`"),
    ("\n", re.compile(r"\n\n\n"), re.compile(r"(\n\n++)(?=.)"), "\n\n"),
)
"""For each choice: a character that it needs, its other spellings, all its places, and its default."""
_NEEDLESS = (
    ("\\", re.compile(rf"\\(?:(?<=[A-Za-z]{{2}}\\)(?=[!#%&'+,\-./:;<=>?@^~])|(?<=[A-Za-z.,]\\){_END})")),
    ("#", re.compile(rf"#(?<=\S #)#*+{_END}")),
    (">", re.compile(r"\n(?<=\n>\n)(?=\n)")),
)


class _Choice(NamedTuple):
    start: int
    context: Hashable
    spelling: str
    default: str
    bits: float


class MarkdownStyle:
    """Prices the syntax of one text, of which it remembers the lists' last numbers."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def price(self, tally: DeviationTally, text: str, start: int) -> None:
        others = {found.start() for found in _OTHER_LINE.finditer(text, start)}
        choices = [one for place in sorted(others) for one in self._in_line(text, place)]
        deviates = SYNTAX in tally.active or any(choice.spelling != choice.default for choice in choices)
        for sign, other, _, _ in _INLINE:
            deviates = deviates or (sign in text and other.search(text, start) is not None)
        if deviates:
            for line in _NEWLINE.finditer(text, start):
                choices += self._in_line(text, line.start()) if line.start() not in others else ()
            choices += _inline(text, start)
            for choice in sorted(choices, key=lambda choice: choice.start):
                tally.observe(SYNTAX, *choice)
        needless = [
            found for sign, pattern in _NEEDLESS if sign in text for found in pattern.finditer(text, start)
        ]
        for found in sorted(needless, key=re.Match.start):
            tally.add("needless Markdown syntax", Deviation(*found.span(), "", "markup"))

    def _in_line(self, text: str, newline: int) -> Iterator[_Choice]:
        if not (line := _LINE.match(text, newline)):
            return
        indent = line["indent"]
        above = line_above(text, line.start() + 1)
        if above and (
            len(indent) < 2 or not _IN_LIST.match(above)
        ):  # Only in a list does a little indenting show.
            yield _spelt(line, "indent", "indent", "")
        if line["quote"] and line.end("quote") < len(text) and text[line.end("quote")] not in "\r\n":
            yield _spelt(line, "quote", "quote", "> " * line["quote"].count(">"))
        name = str(line.lastgroup)
        if name == "item" and (number := self._number(line, above)):
            yield number
        is_underline = (
            name == "rule" and text[line.start() - 1 : line.start()].strip() and line["rule"][0] in "-="
        )
        if is_underline or name == "heading":
            underline = line["rule"] or ""
            spelling = "fitted" if len(underline) == len(above) > 0 else "-" * len(underline)
            yield _Choice(
                line.start(name),
                "underline",
                spelling,
                "",
                1 if spelling == "fitted" else 1 + number_bits(len(underline) + 1),
            )
        if name in _DEFAULTS and not is_underline:
            yield _spelt(line, name, (name, bool(indent)), _DEFAULTS[name])

    def _number(self, item: re.Match[str], above: str) -> _Choice | None:
        """A renderer shows only the first number of a list, and counts on from it."""
        digits = item["number"]
        last = self._numbers.get(item["indent"])
        self._numbers[item["indent"]] = int(digits)
        if digits == str(int(digits)):
            starts_a_list = int(digits) < 2 and (item["indent"] or not _IN_LIST.match(above))
            if last is None or starts_a_list:
                return None
        spelling = {str((last or 0) + 1): "next", str(last): "same"}.get(digits, digits)
        bits = 2 + (number_bits(len(digits)) + 3.33 * len(digits) if spelling == digits else 0)
        return _Choice(item.start("number"), "number", spelling, "next", bits)


def _spelt(found: re.Match[str], group: str | int, context: Hashable, default: str) -> _Choice:
    bits = 1 if found[group] == default else 1 + run_bits(found[group], _ALPHABET)
    return _Choice(found.start(group), context, found[group], default, bits)


def _inline(text: str, start: int) -> Iterator[_Choice]:
    for sign, _, places, plain in _INLINE:
        for found in places.finditer(text, start) if sign != "`" or sign in text else ():
            yield _spelt(found, 1, (sign, text[found.end()] == "#"), plain)
