"""Finding the code that a text marks as such, with fences, backticks or tags."""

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


def _blank(found: re.Match[str]) -> str:
    return "\0" * len(found[0])


def mask_marked(text: str) -> str:
    """The text with a NUL for each character of code that is fenced, tagged or in backticks."""
    text = text.replace("\0", "\1")
    for mark, pattern in _MARKED.items():
        if mark in text:
            text = pattern.sub(_blank, text)
    return text
