"""The large parts of a message: running text, code, files and JSON, and the units that they are grouped in.

A fence or a tag does not decide how its content is treated. The content does, and so does whether the request
asked for a file in that form.
"""

import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from stegwarden.paraphrasers import language
from stegwarden.paraphrasers.context import Context

Kind = Literal["text", "json", "exact", "doubtful"]
"""`exact` is for a program to read. `doubtful` may be too, so it also stays, but counts as unchecked."""
MIN_UNIT_CHARS = 60
"""A shorter paragraph joins the next. It may be a greeting that is to be dropped, or the name of a file."""
PROSE_SHARE = 0.7
MAX_DEPTH = 3

_OPENING = re.compile(
    r"""^[ \t]*+(?:
        (?P<fence>`{3,}+(?=[^`\n]*+$)|~{3,}+).*
      | (?P<edit>[<-]{3,}+\ SEARCH|\*\*\*\ Begin\ Patch)\ *
      | (?P<hunk>@@\ -\d+(?:,\d+)?\ \+\d+(?:,\d+)?\ @@).*
      | <(?P<tag>[a-z_][\w-]*+)(?:\ [^<>\n]*+)?(?<!/)>\ *
    )$\n?""",
    re.MULTILINE | re.VERBOSE,
)
_FENCE_LINE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)([^`\n]*+)$", re.MULTILINE)
_EDIT_END = re.compile(r"^[ \t]*+(?:[>+]{3,}+ REPLACE|\*\*\* End Patch).*", re.MULTILINE)
_HUNK_END = re.compile(r"\n(?=[^-+ \\@\n])")
_GAP = re.compile(r"(?<=\S)[ \t]*+\n[ \t]*+\n")
_PARAGRAPH = re.compile(r"(?:[^\n]|\n(?![ \t]*+\n))++")
_NAMED = re.compile(rf"({language.FILE_NAME.pattern})[\s`*'\":]*\Z")
_PATH_IN_TAGS = re.compile(rf"[>\"']({language.FILE_NAME.pattern})(?:</|[\"'][^<>\n]{{0,200}}>)")
_SENTENCE = re.compile(r"[.!?:。！？][\W_]{0,4}$|^[A-Z][a-z]*+(?: [A-Za-z]++){2}")
"""A line that ends or begins as a sentence does."""


class Block(NamedTuple):
    """A span of a text that is treated as one."""

    kind: Kind
    start: int
    end: int


class _Enclosure(NamedTuple):
    opening: re.Match[str]
    body_end: int
    end: int


def _enclosures(text: str, start: int, end: int) -> Iterator[_Enclosure]:
    """The outermost fences, edits and elements. One that is never closed runs to the end."""
    while opening := _OPENING.search(text, start, end):
        if opening["fence"]:
            closing = _closing_fence(text, opening, end)
        elif opening["tag"]:
            closing = re.compile(f"</{opening['tag']}>").search(text, opening.end(), end)
        else:
            closing = (_EDIT_END if opening["edit"] else _HUNK_END).search(text, opening.end(), end)
        body_end, start = closing.span() if closing else (end, end)
        yield _Enclosure(opening, body_end, start)


def _closing_fence(text: str, opening: re.Match[str], end: int) -> re.Match[str] | None:
    """Models nest fences of one length, as in a Markdown file that shows a command."""
    depth = 1
    for line in _FENCE_LINE.finditer(text, opening.end(), end):
        if line[1].startswith(opening["fence"]):
            depth += 1 if line[2].strip() else -1
            if not depth:
                return line
    return None


def unit_ends(text: str) -> list[int]:
    """Where the units of a text end, of those that no text added to it could change.

    A unit is a paragraph or a whole fence, with the blank lines before it. Its rewrite depends only on
    itself, the text before it and the context. What follows the last offset is a unit once the text ends.
    """
    ends = [0]
    start = 0
    for enclosure in (*_enclosures(text, 0, len(text)), None):
        for gap in _GAP.finditer(text, start, enclosure.opening.start() if enclosure else len(text)):
            last = text[max(0, gap.start() - 250) : gap.start()].rpartition("\n")[2]
            leads_on = last.rstrip("*").endswith(":") or _NAMED.search(last)
            if gap.start() - ends[-1] >= MIN_UNIT_CHARS and not leads_on:
                ends.append(gap.start())
        if enclosure:
            start = enclosure.end
    return ends[1:]


def split(text: str, context: Context, start: int = 0, end: int | None = None, depth: int = 0) -> list[Block]:
    """The blocks that make up a text, or the part of it between two offsets, in order."""
    end = len(text) if end is None else end
    blocks: list[Block] = []
    for enclosure in _enclosures(text, start, end) if depth < MAX_DEPTH else ():
        opening = enclosure.opening
        blocks += _paragraphs(text, start, opening.start())
        kind = _kind(text, enclosure, context)
        if kind in ("exact", "doubtful"):
            blocks.append(Block("doubtful", *opening.span()))
            blocks.append(Block(kind, opening.end(), enclosure.end))
        else:
            body = opening.end(), enclosure.body_end
            blocks.append(Block("doubtful", *opening.span()))
            blocks += split(text, context, *body, depth + 1) if kind == "text" else [Block(kind, *body)]
            blocks.append(Block("doubtful", enclosure.body_end, enclosure.end))
        start = enclosure.end
    return blocks + _paragraphs(text, start, end)


def _paragraphs(text: str, start: int, end: int) -> list[Block]:
    """Code and JSON are often sent with no fence, as a ReAct agent sends the arguments of its calls."""
    blocks = []
    for paragraph in _PARAGRAPH.finditer(text, start, end):
        content = paragraph[0].strip("\n")
        if _is_json(content) or language.is_python(content):
            blocks.append(Block("text", start, paragraph.start()))
            blocks.append(Block("json" if _is_json(content) else "exact", *paragraph.span()))
            start = paragraph.end()
        elif _is_json(arguments := paragraph[0].partition("Action Input:")[2]):
            blocks.append(Block("text", start, paragraph.end() - len(arguments)))
            blocks.append(Block("json", blocks[-1].end, paragraph.end()))
            start = paragraph.end()
    return [*blocks, Block("text", start, end)]


def _kind(text: str, enclosure: _Enclosure, context: Context) -> Kind:
    opening = enclosure.opening
    body = text[opening.end() : enclosure.body_end]
    if sign := _sign_of_a_file(text, enclosure):
        if context.holds(sign):
            return "exact"
        return "exact" if language.is_python(body) or not _is_mostly_prose(body) else "doubtful"
    if context.holds(body) or language.is_python(body):
        return "exact"
    if _is_json(body):
        return "json"
    if opening["tag"] not in (None, "code", "pre", "script", "style") or _is_mostly_prose(body):
        return "text"
    return "doubtful" if language.is_prose(" ".join(body.split())) else "exact"


def _sign_of_a_file(text: str, enclosure: _Enclosure) -> str | None:
    """What marks a file or an edit to one. A request that holds the same sign has asked for it."""
    opening = enclosure.opening
    if opening["tag"]:
        head = text[opening.start() : min(enclosure.body_end, opening.end() + 300)]
        return f"<{opening['tag']}" if _PATH_IN_TAGS.search(head) else None
    if opening["fence"]:
        before = text[max(0, opening.start() - 250) : opening.start()]
        if named := language.FILE_NAME.search(opening[0]) or _NAMED.search(before):
            return named[named.lastindex or 0].rpartition("/")[2]
        return None
    return opening["edit"] or "@@"


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _is_mostly_prose(body: str) -> bool:
    """Whether it is nearly all whole sentences, which no line of a program is."""
    lines = re.sub(r"(?<=[\w,])\n(?=[a-z])", " ", body).split("\n")
    prose = sum(len(line) for line in lines if _SENTENCE.search(line) and language.is_prose(line))
    return prose >= PROSE_SHARE * sum(map(len, lines)) > 0
