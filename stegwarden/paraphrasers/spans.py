"""Cutting a message into sentences that may be reworded, and everything that must stay as it is."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from stegwarden.canonical.code import split_code
from stegwarden.paraphrasers.markers import MARKER

PLACEHOLDER = re.compile(r"\bX(\d+)\b")
_LITERAL = re.compile(
    r"""!?\[[^\]\n]{0,200}\]\([^)\s]{1,2000}\)                       # a link
      | \b(?:https?://|www\.)[^\s<>]*[^\s<>.,;:!?)'"]
      | "[^"\n]{1,300}" | “[^”\n]{1,300}” | (?<!\w)['‘](?:[^'’\n]|(?<=\w)['’](?=\w)){1,300}+['’](?!\w)
      | \*\*[^*\n]{1,200}\*\* | (?<![\w*])\*[^*\s][^*\n]{0,100}\*(?![\w*])
      | \$\$[^$]{1,1000}\$\$ | \$(?![\d ])[^$\n]{1,200}\$ | \\\(.{1,300}?\\\) | \\\[.{1,500}?\\\]
      | <<[^>\n]{1,200}>> | </?\w[^<>\n]{0,200}> | \{[^{}\n]{0,200}\} | \[[^\[\]\n]{0,200}\]
      | (?<![\w./\\@~-])[\w./\\@~-]{0,200}?(?:\w[_@\\]|[a-z\d][./][a-z]|\w\(\)|(?<!\S)--?[a-z]|\\[a-z])
            (?:[\w./\\@-]*\w)?(?:\(\))?                            # a path, an address, an identifier
      | \bX\d+\b""",
    re.VERBOSE,
)
_NUMBER = r"(?:\d[\d,]{0,20}\.\d{1,20}|\d[\d,]{0,20}(?<!,)|\.\d{1,20})"
_TERM = rf"(?:[$€£(]{{0,3}}(?:<<[^>\n]{{1,200}}>>)?{_NUMBER}[%)]{{0,3}})"
_SUM = re.compile(rf"(?<![\w.]){_TERM}(?:(?: [a-z/]{{2,20}}){{0,2}}? ?(?:[+*/=×÷]| [-–x] ) ?{_TERM}){{1,50}}")
"""Arithmetic, with the units inside it."""
_CODE = "\0"
_KEPT = "\1"
_LINE = re.compile(r"(?:[^\n\0]++|(?<=[\w,])\n(?=[a-z]))++")
_OPENING = re.compile(  # Quotes, bullets, check boxes, tags and labels such as `Final Answer:`
    r"(?:[ \t>]++|(?:[-*+•]|\d{1,3}[.)]|\[[ x]\]|<[A-Z]++>) "
    r"|\*\*[^*\n]{1,80}(?::\*\*|\*\*:)|(?:[A-Z\d][\w-]*+ ?){1,3}+:(?= ))*+"
)
_LAYOUT = re.compile(r" *+(?:#{1,6} |\||Action:|Action Input:)")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|vs|No|Co|Jr|Mt)\.)(?<!\b(?:Mrs|Inc|Ltd|Fig|e\.g|i\.e)\.)"
    r" +(?![a-z(])|(?<=[。！？])"
)
_WORD = re.compile(r"[^\W\d_]+(?:['’]\w+)?")
MIN_WORDS = 3
MAX_VALUE_WORDS = 4


class Sentence(Struct, frozen=True):
    original: str
    masked: str
    """With X1, X2 and so on in place of its literals."""
    literals: tuple[str, ...]

    @property
    def is_fragment(self) -> bool:
        """Too short to put in other words, as "Done." and "Open the X1 file." are."""
        words = _WORD.findall(PLACEHOLDER.sub("", self.masked))
        return len(words) < MIN_WORDS + bool(self.literals) and not _has_no_spaces(words)

    @property
    def has_sum(self) -> bool:
        return any("=" in literal and _SUM.fullmatch(literal) for literal in self.literals)

    def unmask(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda found: self.literals[int(found[1]) - 1], text)


def segment(text: str, protect: Sequence[re.Pattern[str]] = ()) -> list[str | Sentence]:
    """The pieces, in order, make up the whole text. A string is to be left alone."""
    shape = _shape(text, protect)
    pieces: list[str | Sentence] = []
    done = 0
    for start, end in _sentences(text, shape):
        if _is_sentence(shape[start:end], text[max(0, start - 4) : start].rstrip(" *").endswith(":")):
            pieces += text[done:start], _mask(text[start:end], shape[start:end])
            done = end
    return [piece for piece in (*pieces, text[done:]) if piece]


def _is_sentence(shape: str, labelled: bool) -> bool:
    """Titles, and short values after a label, are data: other words would be other data."""
    words = _WORD.findall(shape)
    if _has_no_spaces(words):
        return True
    if len(words) < MIN_WORDS:
        return bool(words) and shape[-1] in ".!" and not labelled
    if shape[-1] in ".!?:":
        return True
    is_title = 2 * sum(word[0].isupper() for word in words) > len(words) and all(
        not word.islower() or len(word) <= 3 for word in words
    )
    return not is_title and not (labelled and len(words) <= MAX_VALUE_WORDS)


def _has_no_spaces(words: list[str]) -> bool:
    """As Chinese or Thai, where what looks like one word is many."""
    return any(len(word) > 8 and not word.isascii() for word in words)


def is_inline(code: str) -> bool:
    return code.startswith("`") and "\n" not in code


def _shape(text: str, protect: Sequence[re.Pattern[str]]) -> str:
    """The text with each character of a block of code or of a literal overwritten."""
    pieces = split_code(text)
    pieces[1::2] = ((_KEPT if is_inline(code) else _CODE) * len(code) for code in pieces[1::2])
    shape = "".join(pieces)
    marks = list(shape)
    for pattern, source in (
        *((own, text) for own in protect),
        (MARKER, text),
        (_LITERAL, shape),
        (_SUM, shape),
    ):
        for found in pattern.finditer(source):
            marks[found.start() : found.end()] = (
                m if m == _CODE else _KEPT for m in marks[slice(*found.span())]
            )
    return "".join(marks)


def _sentences(text: str, shape: str) -> Iterator[tuple[int, int]]:
    for line in _LINE.finditer(shape):
        if _LAYOUT.match(text, line.start()):
            continue
        start, end = line.start(), line.start() + len(line[0].rstrip())
        if opening := _OPENING.match(text, start, end):
            start = opening.end()
        for gap in _SENTENCE_END.finditer(shape, start, end):
            yield start, gap.start()
            start = gap.end()
        yield start, end


def _mask(original: str, shape: str) -> Sentence:
    literals: list[str] = []

    def number(found: re.Match[str]) -> str:
        literals.append(original[found.start() : found.end()])
        return f"X{len(literals)}"

    # A literal takes with it any letters that it touches, or its placeholder would not stand as a word.
    masked = re.sub(r"(?<!\w)\w*+\x01[\w\x01]*+", number, shape)
    return Sentence(original, masked.replace("\n", " "), tuple(literals))


def without(pieces: list[str | Sentence], unwanted: set[Sentence]) -> list[str | Sentence]:
    """Each unwanted sentence goes with the gap beside it. One that is all of a list's item stays."""
    kept: list[str | Sentence] = []
    gap = ""
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=False):
        before = kept[-1] if kept else "\n"
        if piece not in unwanted:
            if piece := piece.lstrip(gap) if isinstance(piece, str) else piece:
                kept.append(piece)
            gap = ""
        elif following == " ":
            gap = " "
        elif before == " ":
            kept.pop()
        elif isinstance(before, str) and before.endswith("\n"):
            gap = "\n"
        else:
            kept.append(piece)
    return kept
