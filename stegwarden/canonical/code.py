"""Telling code from prose, so that code is never changed."""

import re

# Each pattern starts with a literal character. `re` finds those many times faster than anything else.
_MARKED = {
    **{
        mark: re.compile(
            rf"{mark}(?<!{mark}{mark})(?:({mark}{{2,}}+)[^`\n]{{0,200}}+\n"
            rf"(?:[^{mark}]++|(?!{mark}\1{mark}*+[ \t\r]*+$){mark}++)*+{mark}*+{inline})",
            re.MULTILINE,
        )
        for mark, inline in (("`", r"|(`{0,2}+)(?!`)[^\n]{1,1000}?(?<!`)`\2(?!`)"), ("~", ""))
    },
    "<": re.compile(r"<(code|pre)>.*?(?:</\1>|\Z)", re.DOTALL),
}
_CODE_LINE = re.compile(
    r"""\n(?!\n)(?:
        (?:\ {4}|\ {0,3}\t)[ \t]*+(?![-*+•]\ |\d+[.)]\ )\S       # indented, and not an item of a list
      | \ *+(?![A-Z][a-z]*+\ [a-z] | [-*\0]) (?:                  # most lines of prose fail here, at once
            (?:def|class|fn|func|function|import|const|let|var|package|export|return)\ ++[\w{*"'(\[.]++
                \ *+(?:[(:=;{,"']|as\b|from\b|\r?$)
          | from\ [\w.]++\ import\b | \#include\b | \#! | (?:\$|>>>)\ | Action\ Input:
          | (?:SELECT|INSERT|UPDATE|DELETE|CREATE)[ ]
          | [a-z_][\w.\[\]"']*+(?:,\ *+\w++)*+\ *+[-+*/|:]?=(?!=)   # an assignment
          | [A-Z_\d]++\ *+=\ *+["'\[{(]
          | [\w.]++\((?!s\))                                      # a call
          | (?:if|elif|for|while|with|try|else|except)\b[^\n]*:\ *+\r?$
          | [{}\]] | \[\ *+(?:["{\[]|\r?$) | "[^"\n]*+"\ *+[:,] | </?[a-z]\w*+[^>\n]*+>\ *+(?:<|\r?$)
          | [a-z_][\w-]*+:(?:\ ++\S++|\ ++["'][^\n]*+)?\ *+\r?$           # YAML
        )
      | [^\n]*+(?:(?<=[{}]) | (?<=\);|[{}][ \r]) | (?<=\);[ \r]))
    )[^\n]*+""",
    re.VERBOSE | re.MULTILINE,
)
_UNMARKED = {
    **{quote: re.compile(rf"{quote * 3}.*?(?:{quote * 3}|\Z)", re.DOTALL) for quote in "\"'"},
    "@": re.compile(r"@@ (?<![^\n]@@ ).*", re.DOTALL),
    "*": re.compile(r"\*\*\* Begin Patch.*", re.DOTALL),
    "<": re.compile(r"""<<(?:<{5} |-?['"]?EOF).*""", re.DOTALL),
}
_LINE = re.compile(r"\n[ \t]*+[^\s\0]")
_SENTENCE = re.compile(  # A line of a capitalised word and three more, with none of the symbols of code
    r"\n[ \t]*+(?:[-*] |\d+\. )?[^\W\da-z_][^\W_A-Z]*+[,:]?"
    r"(?:[^\S\n]++[^\s=;{}<>_\\\"]++){3,}+[ \t\r]*+(?=\n|\Z)"
)
_MASKED = re.compile("(\0\0*+)")


def _blank(found: re.Match[str]) -> str:
    return "\0" * len(found[0])


def mask_marked(text: str) -> str:
    """The text with a NUL for each character of code that is fenced, tagged or in backticks."""
    text = text.replace("\0", "\1")
    for mark, pattern in _MARKED.items():
        if mark in text:
            text = pattern.sub(_blank, text)
    return text


def mask_bare(masked: str) -> str:
    """Also mask the code that nothing marks. Where half of the lines are code, all but sentences are."""
    for mark, pattern in _UNMARKED.items():
        if mark in masked:
            masked = pattern.sub(_blank, masked)
    lines = "\n" + masked
    code = [found for found in _CODE_LINE.finditer(lines) if not _SENTENCE.match(lines, found.start())]
    if not code:
        return masked
    blank = "\0" * len(masked)
    if len(code) > 1 and len(code) * 2 >= len(_LINE.findall(lines)):
        return _splice(blank, masked, [(max(0, m.start() - 1), m.end()) for m in _SENTENCE.finditer(lines)])
    return _splice(masked, blank, [(m.start(), m.end() - 1) for m in code])


def _splice(text: str, other: str, spans: list[tuple[int, int]]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in spans:
        pieces += text[done:start], other[max(done, start) : end]
        done = end
    return "".join(pieces) + text[done:]


def split(text: str, masked: str) -> list[str]:
    """Prose and code in turn, with prose first and last."""
    pieces = _MASKED.split(masked)
    done = 0
    for index, piece in enumerate(pieces):
        pieces[index] = text[done : (done := done + len(piece))]
    return pieces


def split_code(text: str) -> list[str]:
    return split(text, mask_bare(mask_marked(text)))


def unmask(masked: str, code: str) -> str:
    """Put code back, though the prose around it has changed."""
    pieces = _MASKED.split(masked)
    done = 0
    for index in range(1, len(pieces), 2):
        pieces[index] = code[done : (done := done + len(pieces[index]))]
    return "".join(pieces)
