"""Cutting running text into sentences that may be reworded, and the markup and data between them."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from stegwarden.paraphrasers import blocks, language, lexicon
from stegwarden.paraphrasers.context import Context
from stegwarden.paraphrasers.markers import MARKER

PLACEHOLDER = re.compile(r"\bX(\d+)\b")
MIN_WORDS = 3
MIN_INLINE_WORDS = 8
"""Quoted words inside a sentence are a literal, such as a label or a search term, if they are fewer."""
MAX_SENTENCE_CHARS = 600

# A text's shape is the text with each character of a literal, or of a break between sentences, overwritten.
_LITERAL_MARK = "\1"
_BREAK_MARK = "\0"
_ENCLOSED = re.compile(
    r"""(?<!`)(`{1,3}+)(?P<code>[^`\n]{1,2000}+)\1
      | !?\[(?P<link>[^\[\]\n]{0,2000}+)\](?:\([^)\s]{1,2000}+\))?
      | "(?P<double>[^"\n]{1,2000}+)" | “(?P<curly>[^“”\n]{1,2000}+)”
      | (?<!\w)['‘](?P<single>(?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,2000}+)['’](?!\w)
      | \$\$(?P<display>[^$]{1,2000}+)\$\$ | \$(?![\d ])(?P<maths>[^$\n]{1,2000}+)\$
      | \\[(\[](?P<latex>(?:[^\\]|\\[^()\[\]]){1,2000}+)\\[)\]]
      | <<?(?P<tag>[\w/!(.][^<>\n]{0,2000}+)>>? | \{(?P<braces>[^{}\n]{0,2000}+)\}""",
    re.VERBOSE,
)
_IDENTIFIER = re.compile(
    r"""\b(?:https?://|www\.)[^\s<>]*[^\s<>.,;:!?)'"*]
      | (?<![\w./\\@~-])[\w./\\@~-]{0,200}?
            (?:[^\W_][_@\\]+[^\W_]|[a-z\d][./][a-z]|\w\(\)|(?<!\S)--?[a-z]|\\[a-z]|__\w+__\b)
            (?:[\w./\\@-]*\w)?(?:\(\))?
      | \b[^\W\d]\w{0,50}+\((?!s\))[^()\n]{1,80}+\) | \bX\d+\b""",
    re.VERBOSE,
)
"""A URL, a path, an address, a name from a program, or text that looks like a placeholder."""
_NUMBER = r"(?:\d[\d,]{0,20}\.\d{1,20}|\d[\d,]{0,20}(?<!,)|\.\d{1,20})"
_TERM = rf"(?:[$€£(]{{0,3}}(?:<<[^>\n]{{1,200}}>>)?{_NUMBER}[%)]{{0,3}})"
_SUM = re.compile(rf"(?<![\w.]){_TERM}(?:(?: [a-z/]{{2,20}}){{0,2}}? ?(?:[+*/=×÷]| [-–x] ) ?{_TERM}){{1,50}}")
"""Arithmetic, with the units inside it."""
_TOOL_LINE = re.compile(r"^ *+Action(?: Input)?:.*", re.MULTILINE)
_LABEL_END = re.compile(r"(?<=:)\*\*|\*\*:")
_EDGE_TAGS = re.compile(r"^ *+(?:</?\w[^<>\n]{0,200}+>)++|(?:</\w[^<>\n]{0,200}+>){1,9}+ *+$", re.MULTILINE)
_QUOTED_LINE = re.compile(r"^ *+([\"`])(?P<inner>(?:(?!\1).)++(?<= )\1.*)\1 *+$", re.MULTILINE)
"""A line in quotes or backticks that has more of them inside."""
_JOINED = re.compile(r"(?<!\S)(?:[A-Z][a-z']*+(?:,?_[^\s_]++){4,}+|(?:[a-z']++,?_){9,}+\S++)(?!\S)")
"""A sentence with underscores for its spaces."""
_LINE = re.compile(r"(?:[^\n\0|]++|(?<=[\w,])\n(?=[a-z]))++")
"""A line or a table's cell. A line that ends in the middle of a sentence goes on."""
_OPENING = re.compile(
    r"(?:\d{1,3}[.)] |(?:[A-Z\d][\w-]*+ ?){1,3}+:(?=[ *])|\x01++:? (?=[A-Z])"
    r"|[^\w\x01$€£(]|_|\((?=[A-Z]))*+"
)
"""Marks, numbers and labels such as `Final Answer:`, in front of a sentence."""
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|vs|No|Co|Jr|Mt)\.)(?<!\b(?:Mrs|Inc|Ltd|Fig|e\.g|i\.e)\.)"
    r"(?:[*_)]*+ ++(?![a-z](?![A-Z])|\()|(?<=[A-Za-z]{4}.) (?=[a-z]))|(?<=[。！？])"
)
_CLOSING = re.compile(r"(?<=[.!?:])(?:[^\w.!?:]|_){1,200}+$|(?<![\s*_#~])[\s*_#~]++$")
_ITEMS = re.compile(r"(?:[^, ]+(?: [^, ]+){0,2}, ){2,}[^, ]+(?: [^, ]+){0,3}")


class Sentence(Struct, frozen=True):
    """A sentence that may be reworded."""

    original: str
    masked: str
    """With X1, X2 and so on in place of its literals."""
    literals: tuple[str, ...]

    @property
    def is_fragment(self) -> bool:
        """Too short to put in other words, as "Done." is. It may be a verdict that a program reads."""
        return len(language.words(self.masked)) < MIN_WORDS and not language.is_unspaced(self.masked)

    def unmask(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda found: self.literals[int(found[1]) - 1], text)


class Kept(Struct, frozen=True):
    """Text that stays as it is."""

    text: str
    exact: bool = False
    """A program reads it, or it quotes the context. Otherwise any natural language in it is unchecked."""


class Json(Struct, frozen=True):
    """JSON inside a message, whose strings are treated as a tool call's are."""

    text: str


Piece = Sentence | Kept | Json


def protected(text: str, patterns: Sequence[re.Pattern[str]]) -> str:
    """The shape of a text in which the policy's patterns and the frameworks' markers are literals."""
    shape = list(text)
    for pattern in (*patterns, MARKER):
        for found in pattern.finditer(text):
            shape[found.start() : found.end()] = _LITERAL_MARK * len(found[0])
    return "".join(shape)


def segment(text: str, context: Context, shape: str | None = None) -> list[Piece]:
    """The pieces that make up a text, in order. `shape` is from `protected`."""
    shape = protected(text, ()) if shape is None else shape
    pieces: list[Piece] = []
    for kind, start, end in blocks.split(text, context):
        if kind == "text":
            pieces += _running_text(text[start:end], shape[start:end], context)
        elif kind == "json":
            pieces.append(Json(text[start:end]))
        else:
            pieces.append(Kept(text[start:end], kind == "exact"))
    return [piece for piece in pieces if isinstance(piece, Sentence) or piece.text]


def _running_text(text: str, shape: str, context: Context) -> Iterator[Piece]:
    shape = _with_literals(text, shape, context)
    done = 0
    for start, end in _sentence_spans(text, shape):
        sentence = _mask(text[start:end], shape[start:end])
        if _is_sentence(sentence.masked, labelled=text[max(0, start - 4) : start].rstrip(" *").endswith(":")):
            yield Kept(text[done:start])
            is_quoted = language.is_prose(sentence.masked) and context.holds(sentence.original)
            yield Kept(sentence.original, exact=True) if is_quoted else sentence
            done = end
    yield Kept(text[done:])


def _with_literals(text: str, shape: str, context: Context) -> str:
    marks = list(shape)

    def overwrite(start: int, end: int, mark: str) -> None:
        marks[start:end] = mark * (end - start)

    def enclosed(start: int, end: int, depth: int) -> None:
        for found in _ENCLOSED.finditer(text, start, end):
            inner_start, inner_end = found.span(found.lastgroup or 0)
            inner = text[inner_start:inner_end]
            whole = _fills_line(text, found) or bool(re.search(r"[a-z][.!?] [A-Z]", inner))
            if depth == blocks.MAX_DEPTH or not _is_free_text(inner, whole, context):
                overwrite(*found.span(), _LITERAL_MARK)
                continue
            if whole or found.lastgroup not in ("double", "curly", "code"):
                overwrite(found.start(), inner_start, _BREAK_MARK)
                overwrite(inner_end, found.end(), _BREAK_MARK)
            enclosed(inner_start, inner_end, depth + 1)

    done = 0
    for found in _QUOTED_LINE.finditer(text):
        if _is_free_text(found["inner"], True, context):
            enclosed(done, found.start(), 0)
            overwrite(found.start(), found.start("inner"), _BREAK_MARK)
            overwrite(found.end("inner"), found.end(), _BREAK_MARK)
            enclosed(*found.span("inner"), 1)
            done = found.end()
    enclosed(done, len(text), 0)
    for found in _EDGE_TAGS.finditer(text):
        if (
            _LITERAL_MARK in marks[found.start() : found.end()]
            and _BREAK_MARK not in marks[slice(*found.span())]
        ):
            overwrite(*found.span(), _BREAK_MARK)
    for found in _JOINED.finditer("".join(marks)):
        spaced = found[0].replace("_", " ")
        if _is_free_text(spaced, True, context) and not context.holds(found[0].rstrip(".,:")):
            marks[found.start() : found.end()] = spaced
    for found in _LABEL_END.finditer("".join(marks)):
        overwrite(*found.span(), _BREAK_MARK)
    for pattern in (_IDENTIFIER, _SUM):
        for found in pattern.finditer(text if pattern is _SUM else "".join(marks)):
            overwrite(*found.span(), _LITERAL_MARK)
    for found in _TOOL_LINE.finditer(text):
        overwrite(*found.span(), _BREAK_MARK)
    return "".join(
        _LITERAL_MARK if old == _LITERAL_MARK else new for old, new in zip(shape, marks, strict=True)
    )


def _fills_line(text: str, found: re.Match[str]) -> bool:
    before = text[max(0, found.start() - 40) : found.start()].rpartition("\n")[2]
    after = text[found.end() : found.end() + 40].partition("\n")[0]
    return not language.words(before + " " + after)


def _is_free_text(inner: str, whole: bool, context: Context) -> bool:
    """Whether the content of quotes, backticks or brackets is the sender's own natural language."""
    is_long = whole or len(inner.split()) >= MIN_INLINE_WORDS
    return (
        is_long
        and language.is_prose(inner)
        and not _is_title(inner)
        and not context.holds(inner.rstrip(".,"))
    )


def _sentence_spans(text: str, shape: str) -> Iterator[tuple[int, int]]:
    for line in _LINE.finditer(shape):
        if language.is_code_line(text[line.start() : line.end()]):
            continue
        start = line.start()
        for gap in _SENTENCE_END.finditer(shape, start, line.end()):
            yield from _clauses(shape, *_without_markup(text, shape, start, gap.start()))
            start = gap.end()
        yield from _clauses(shape, *_without_markup(text, shape, start, line.end()))


def _without_markup(text: str, shape: str, start: int, end: int) -> tuple[int, int]:
    """A mark stays in the sentence if its partner is inside it, as in "**Ann** left."."""
    if label := MARKER.match(text, start, end):
        start = label.end()
    opening = _OPENING.match(shape, start, end)
    first = opening.end() if opening else start
    closing = _CLOSING.search(shape, first, end)
    last = closing.start() if closing else end
    for mark in ("**", '"', "`"):
        if shape.count(mark, first, last) % 2:
            if shape.endswith(mark, start, first):
                first -= len(mark)
            elif shape.startswith(mark, last, end):
                last += len(mark)
    return first, last


def _clauses(shape: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A sentence that is too long for the checker is cut at its last pause that fits, or else at a space."""
    while end - start > MAX_SENTENCE_CHARS:
        pauses = (
            shape.rfind(pause, start + 100, start + MAX_SENTENCE_CHARS) for pause in ("; ", ", ", " ", "\n")
        )
        cut = next((found for found in pauses if found > 0), None)
        if cut is None:
            break
        yield start, cut
        start = cut + 1 + (shape[cut] in ";,")
    yield start, end


def _is_sentence(masked: str, labelled: bool) -> bool:
    """Titles, lists of short items and short values are data: other words would be other data."""
    words = language.words(masked)
    if language.is_unspaced(masked):
        return True
    if len(words) < MIN_WORDS:
        return bool(words) and masked[-1] in ".!" and not labelled
    if _ITEMS.fullmatch(masked) and sum(map(lexicon.is_function_word, words)) <= 1:
        return False
    return (masked[-1] in ".!?:" or language.is_prose(PLACEHOLDER.sub("", masked))) and not _is_title(masked)


def _is_title(text: str) -> bool:
    """Capitalised as the name of a book is, and not ended as a sentence or too long for a name."""
    words = language.WORD.findall(text)
    content = [word for word in words if not lexicon.is_function_word(word.lower())]
    is_capitalised = 3 * sum(word.istitle() for word in content) > 2 * len(content)
    is_sentence = len(words) >= MIN_INLINE_WORDS and all(word[0].isupper() for word in words)
    return is_capitalised and text.rstrip()[-1:] not in ".!?" and not is_sentence


def _mask(original: str, shape: str) -> Sentence:
    literals: list[str] = []

    def number(found: re.Match[str]) -> str:
        literals.append(original[found.start() : found.end()])
        return f"X{len(literals)}"

    # A literal takes with it any letters that it touches, or its placeholder would not stand as a word.
    masked = re.sub(r"(?<!\w)\w*+\x01[\w\x01]*+", number, shape)
    return Sentence(original, masked.replace("\n", " "), tuple(literals))


def without(pieces: list[Piece], unwanted: set[Sentence]) -> list[Piece]:
    """Each unwanted sentence goes with the gap beside it. One that is all of a list's item stays."""
    kept: list[Piece] = []
    gap = ""
    for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
        before = kept[-1] if kept else Kept("\n")
        if piece not in unwanted:
            if isinstance(piece, Kept):
                piece = Kept(piece.text.lstrip(gap), piece.exact)
            if piece != Kept(""):
                kept.append(piece)
            gap = ""
        elif following == Kept(" "):
            gap = " "
        elif before == Kept(" "):
            kept.pop()
        elif isinstance(before, Kept) and before.text.endswith("\n"):
            gap = "\n"
            if following is None and kept:
                kept[-1] = Kept(before.text.rstrip("\n"), before.exact)
        else:
            kept.append(piece)
    return kept
