"""Guessing which lines are running prose.

A wrong guess is harmless in one direction, since what is not prose is delivered as written and priced. So
every rule here errs towards "not prose". Each pattern expects a line feed before the first line.
"""

import re

import regex

MARKER = r"(?:[-*+•] |[0-9]{1,9}[.)] |#{1,6} |> |\*\*(?=[^\s*]))"
MARKUP_DOCUMENT = re.compile(r"[ \t\r\n\ufeff]*+(?:<|\{[{%#])")
"""How HTML, XML and their templates begin. They end in a tag too, and have no prose outside their tags."""
BARE_PROSE = re.compile(r"\n[A-Z][a-z]*+,? [a-z]++,? [a-z]++,? [^\n<]*+(?<=[.!?:])(?=\n|\Z)")
_OPENS_DATA = [
    (sign, re.compile(pattern))
    for sign, pattern in (
        # A line that starts as no Markdown does: a tag, a brace, a marker of an edit or a patch, a comment.
        (
            "\n",
            r"\n(?![A-Za-z\n]) *+"
            r"(?:[{}@%;/^&?,]|<(?!!--)|[=~:.]++ ?\w|#++[^#\s]|--++ ?\w|\+\+|[-+][A-Za-z_]|\*\*\* \w|>>)",
        ),
        (" ", r"   (?<=[\w:]   ) *+-?\d"),  # A column of numbers.
        ("\t", r"\t[ \t]*+\S"),
        ('"', '"""'),
        ("'", "'''"),
        ("<", r"<(?<!`<)(?:<[-~]?['\"]?[A-Z]|[A-Za-z][\w:-]*+(?:>| [^<>\n]*+>))"),
        # A line that ends by opening a block.
        ("|", r"\|(?<=: \|)[-+]?[ \r]*+(?=\n|\Z)"),
        (">", r">(?<=: >)[-+]?[ \r]*+(?=\n|\Z)"),
        ("{", r"\{[ \r]*+(?=\n|\Z)"),
        ("=", r"= ?[\[(][ \r]*+(?=\n|\Z)"),
        (":", r":(?<=::)[ \r]*+(?=\n|\Z)"),
        # A comment, a statement, a key, or the middle of a wrapped paragraph.
        ("#", r"\n#(?:[ \r]*+(?=\n|\Z)|  | -\*-| [a-z]| Copyright)"),
        (
            "\n",
            r"\n(?=[a-z_])(?:(?:def|class|import|from|package|use) [\w.:{]++"
            r"(?:[(:;,]| import | as |\r?(?=\n|\Z))"
            r"|[\w.-]{3,}+(?:\(| ?=|:[ \r\n]|:\Z)|[^\n]{50,100}+(?<=[a-z,])(?=\n|\Z))",
        ),
    )
]
"""Each pattern follows a character without which it cannot match."""
_TERMINAL = r"[.!?:…。！？：।؟۔]"
_DOCUMENT = re.compile(
    # A line that is neither a whole sentence nor a block of Markdown; or text that a colon introduces.
    rf"\n(?! *+(?:{MARKER}|```|~~~|---|\||\s))(?![^\n]*{_TERMINAL}[\"'”’)*_]*+[ \t]*+(?:\n|\Z))."
    rf"|:[ \t]*+\n\s*+(?!{MARKER}|```|~~~|\|)\S|\r"
)
_LIST_ITEM = re.compile(r"\n *+(?:[-*+•]|[0-9]{1,9}[.)]) ")
_MARKED = re.compile(rf" *+(?:{MARKER} *+)++")
_QUOTED = regex.compile(
    r"(?P<code>(?P<ticks>`++).{0,1000}?(?<!`)(?P=ticks)(?!`)|`.*+|\$[^\s$\d][^$\n]{0,200}\$|\\[(\[].{0,200}?\\[)\]])"
    r"|\"[^\"\n]{0,500}+\"|“[^“”\n]{0,500}+”|(?<![\w'])'(?:[^'\n]|'(?=\w)){1,200}+'"
)
_WORD = r"[(\[*_\"“‘'¿¡«]*+[\p{L}\p{M}]++(?:['’\-][\p{L}\p{M}]++)*+[\p{P}--[/\\@#&%{}(\[]]*+"
_ALL_WORDS = regex.compile(
    rf"(?:(?:{_WORD}|[\p{{N}}\p{{Pd}}\p{{Emoji}}\ufe0f\u200d.,%]++)(?: ++|\Z))++", regex.V1
)
_RUN_OF_WORDS = regex.compile(
    rf"(?<!\S){_WORD}(?: ++{_WORD}){{2}}(?!\S)|[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}\p{{lb=SA}}]{{6}}",
    regex.V1,
)
_SENTENCE = regex.compile(rf"\W{{0,3}}(?:\p{{Lu}}(?!\p{{Lu}}++ )|[\p{{Lo}}\d])|.*{_TERMINAL}\W{{0,3}}\Z")
_CODE = re.compile(
    r"[{}|\t]|\d  -?[\d.]|  -?[\d.]++ ++-?[\d.]|\S {3,}\S|[A-Za-z\d\"],[A-Za-z\"]"
    r"|\A[\w.\[\]]++ *+[-+:]?=|\);|\AAction Input:"
)
_PLAIN_SENTENCES = re.compile(r"[A-Z][a-z]*+,? [a-z]++,? [a-z]++(?:[.,:?!]? [A-Za-z0-9][\w'-]*+)++[.:?!]?")
"""A quick test for the commonest kind of prose."""
_NOT_A_SENTENCE = re.compile(r"[=;<>\\_]|\w\(")


def find_data(text: str, start: int, end: int) -> int:
    """Where something first opens a stretch of data or code, or -1.

    Nothing says where such a stretch ends.
    """
    first = -1
    for sign, pattern in _OPENS_DATA:
        if text.find(sign, start, end) >= 0 and (found := pattern.search(text, start, end)):
            first = found.start()
            line_end = text.find("\n", found.end(), end)
            end = end if line_end < 0 else line_end
    return first


def looks_like_a_file(text: str) -> bool:
    """Whether the lines are laid out as no model lays out a reply, as when they are wrapped."""
    return bool(_DOCUMENT.search(text))


def has_list(text: str) -> bool:
    return bool(_LIST_ITEM.search(text))


def quoted_spans(line: str) -> list[tuple[int, int, bool]]:
    """The line's code spans, formulas and quoted strings, and whether each is code or a formula."""
    return [(*found.span(), bool(found["code"])) for found in _QUOTED.finditer(line)]


def is_prose(line: str) -> bool:
    """The line is in its visible form, without its indentation."""
    if _PLAIN_SENTENCES.fullmatch(line):
        return True
    marked = _MARKED.match(line)
    body = _QUOTED.sub(
        lambda found: "x" if found["code"] else found[0], line[marked.end() if marked else 0 :]
    )
    if _CODE.search(body):
        return False
    opens_well = marked or _SENTENCE.match(body)
    if _NOT_A_SENTENCE.search(body):
        return bool((opens_well and _RUN_OF_WORDS.search(body)) or _ALL_WORDS.fullmatch(body))
    return bool(
        marked or (opens_well and " " in body) or _RUN_OF_WORDS.search(body) or _ALL_WORDS.fullmatch(body)
    )
