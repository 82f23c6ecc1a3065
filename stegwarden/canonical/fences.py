"""Fenced code in a reply, which is never cleaned and is not read as Markdown."""

import re

from stegwarden.canonical.deviations import Deviation

OPENING = re.compile(
    r"\n(?P<indent> *+(?:(?:[-*+]|[0-9]{1,9}[.)]) ++)?)(?P<fence>```++(?![^\n]*`)|~~~++)(?P<info>[^\n]*+)"
)
NESTED = re.compile(r"\n *+(?:```|~~~)\w")
"""Inside a fence, this shows that the writer means the next closing fence to end only an inner one."""
_UNSHOWN = re.compile(r"(?<=\S)\s.*|\A\s+|(?<=\w{32}).+")


class Fence:
    """A fence that has been opened."""

    def __init__(self, opening: re.Match[str]) -> None:
        indent = len(opening["indent"])
        marks = opening["fence"]
        self._info = opening["info"].rstrip(" \t\r")
        self._closer = " " * indent + marks
        closer = rf"(?P<closer> {{0,{indent + 3}}}{marks[0]}{{{len(marks)},}}+)[ \t\r]*+(?=\n|\Z)"
        self.end = re.compile(rf"\n(?:{closer}| {{0,{indent - 1}}}\S)" if indent else rf"\n{closer}")
        """Matches its `closer`, or a line that is less indented than the opening."""

    def hidden_in_opening(self, line_end: int) -> list[Deviation]:
        """A renderer uses only the first word after the marks, and only if that names a language."""
        found = _UNSHOWN.search(self._info)
        return [Deviation(*found.span(), "", "markup").moved(line_end - len(self._info))] if found else []

    def hidden_in_closing(self, end: re.Match[str]) -> list[Deviation]:
        is_plain = end["closer"] in (None, self._closer)
        return [] if is_plain else [Deviation(*end.span("closer"), self._closer, "markup")]
