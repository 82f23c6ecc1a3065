"""The `invisible` measure of a text: the length of a prefix code for it, given its visible form."""

import re
from collections.abc import Callable, Iterable, Sequence

from stegwarden.canonical.deviations import Deviation, DeviationTally, PricedKind, apply_edits, describe
from stegwarden.canonical.hidden_characters import HIDDEN, OVERSTRUCK, WORD_BREAK, find_hidden
from stegwarden.canonical.lookalikes import find_lookalikes, lookalike_bits
from stegwarden.canonical.markdown_style import MarkdownStyle
from stegwarden.canonical.prefix_code import END_BITS, character_bits, text_bits, total_bits
from stegwarden.canonical.respellings import price_respellings
from stegwarden.canonical.whitespace import price_whitespace
from stegwarden.messages import Finding

_ORDINARY = bytes(range(0x20, 0x7F)) + b"\n"
_MARKUP = "markup that is not shown"
_NEEDLESS_ESCAPE = re.compile(r"\\u00(?:[46][1-9a-fA-F]|[57][0-9aA])")
"""One of 66 escapes for a plain letter, which whoever parses the text reads as that letter."""
SHORT = 200
_MAY_DEVIATE = re.compile(r"[^ -\[\]-~\n]|\n(?<= \n)|  (?<=[a-z,.!?]  )")
_MAY_DEVIATE_RENDERED = re.compile(r"[^ -\"$-=?-\[\]^a-~\n]|  |\n(?:(?<=[ >]\n)|(?!\n?[A-Za-z]))")
_COMMON_MARKUP = ("<", "&amp;", "&lt;", "&gt;", "&quot;", "&nbsp;", "&#39;")


def rare_characters(text: str) -> str:
    """The text without printable ASCII and line feeds. Searching only this keeps ordinary text cheap."""
    return text.encode("utf-8", "surrogatepass").translate(None, _ORDINARY).decode("utf-8", "surrogatepass")


def is_plain(text: str, start: int, rendered: bool) -> bool:
    """A quick test that a short piece deviates in no way.

    On a long one the several full tests are quicker.
    """
    pattern = _MAY_DEVIATE_RENDERED if rendered else _MAY_DEVIATE
    return len(text) - start <= SHORT and text[-1] != " " and not pattern.search(text, start)


def may_hide(text: str, rare: str) -> bool:
    if not rare.strip("\t"):
        return False
    overstruck = not rare.isascii() and OVERSTRUCK.search(text if "\u0307" in rare else rare)
    return bool(
        HIDDEN.search(rare) or overstruck or ("\r" in rare and text.count("\r") != text.count("\r\n"))
    )


class InvisibleMeter:
    """Prices one text, whole or in pieces. Any cuts that `pieces.BOUNDARY` allows give the same total."""

    def __init__(self) -> None:
        self.bits = END_BITS
        self._tally = DeviationTally()
        self._markdown = MarkdownStyle()
        self.reads_source = False
        """While this is set, hidden markup is priced but not counted: a reader of source sees it."""

    @property
    def kinds(self) -> list[PricedKind]:
        """The dearest first."""
        counted = (
            kind for name, kind in self._tally.kinds.items() if name != _MARKUP or not self.reads_source
        )
        return sorted(counted, key=lambda kind: -kind.code.bits)

    @property
    def dearest(self) -> str:
        return kinds[0].description if self._tally.kinds and (kinds := self.kinds) else ""

    def feed(self, piece: str, rendered: bool = False) -> list[Finding]:
        """Add the piece's price to `bits`, and report its strays. A `rendered` piece is read as Markdown."""
        tally = self._tally
        start = tally.advance(piece)
        text = tally.text
        if not tally.active and piece and is_plain(text, start, rendered):
            return []
        rare = rare_characters(piece)
        strays = []
        if rare and may_hide(piece, rare):
            hidden = (one for one in find_hidden(text, start) if not _is_word_break(text, one))
            strays += self._add("characters that draw nothing", hidden, character_bits)
        if not rare.isascii():
            strays += self._add("look-alike characters", find_lookalikes(text, rare, start), lookalike_bits)
        if tally.active or not rare.isascii():
            price_respellings(tally, text, start, rare)
        if "\\" in piece:
            for escape in _NEEDLESS_ESCAPE.finditer(text, start):
                letter = Deviation(*escape.span(), chr(int(escape[0][2:], 16)), "json_spelling")
                tally.add("escaped letters", letter, bits=6.1)
        price_whitespace(tally, text, start, rare, rendered)
        if rendered:
            self._markdown.price(tally, text, start)
        if tally.kinds:
            self._add_up()
        return describe(text, strays, removed=False) if strays else []

    def add_markup(self, text: str, hidden: Sequence[Deviation]) -> None:
        """Price what a renderer would not show of a text that is to be fed next."""
        shift = max(1, len(self._tally.text))
        for deviation in hidden:
            spelling = text[deviation.start : deviation.end]
            bits = 6 if spelling in _COMMON_MARKUP else 0.2 + text_bits(spelling)
            self._tally.add(_MARKUP, deviation.moved(shift), bits, spelling)
        self._add_up()

    def count_markup(self) -> None:
        """The text has turned out not to be source code, so its hidden markup counts, from the start."""
        self.reads_source = False
        self._add_up()

    def _add_up(self) -> None:
        kinds = self._tally.kinds
        self.bits = total_bits(kinds[name].code for name in kinds if name != _MARKUP or not self.reads_source)

    def _add(
        self, description: str, deviations: Iterable[Deviation], bits: Callable[[str], float]
    ) -> list[Deviation]:
        strays = []
        for deviation in deviations:
            self._tally.add(description, deviation, bits(self._tally.text[deviation.start]))
            if deviation.status == "stray":
                strays.append(deviation)
        return strays


def _is_word_break(text: str, deviation: Deviation) -> bool:
    """These are priced as a style."""
    return deviation.status == "optional" and bool(WORD_BREAK.match(text, deviation.start))


def without(text: str, kinds: Iterable[PricedKind]) -> str:
    """The text that a meter was fed, with these kinds of deviation spelt plainly."""
    return apply_edits("\n" + text, (edit for kind in kinds for edit in kind.edits))[1:]
