"""Finding a reply's hidden markup line by line, with what the earlier lines say about it."""

import re

from stegwarden.canonical.deviations import Deviation
from stegwarden.canonical.hidden_markup import find_hidden_markup

PARAGRAPH = 1000
"""How much of the open paragraph is parsed again with a line."""
_LABEL = re.compile(r"\[([^\[\]\n]{1,999})\](?![:(])")
_BLANK_LINE = re.compile(r"(?s:.*)\n[ \t\r]*+\n")


class MarkupReader:
    """Remembers the open paragraph of one reply, and the labels that its links have used."""

    def __init__(self) -> None:
        self._delivered: list[str] = []
        self._recent = ""
        self._labels: dict[str, bool] = {}
        self._labels_read = 0

    def read(self, delivered: str) -> None:
        """Take note of whole lines outside fences."""
        self._delivered.append(delivered)
        self._recent = self._recent[-PARAGRAPH - 2 :] + delivered[-PARAGRAPH - 2 :]

    def end_paragraph(self) -> None:
        self._recent = ""

    @property
    def ends_as_a_document(self) -> bool:
        """Whether the text ends as HTML, XML or a template does."""
        text = "".join(self._delivered).rstrip()
        return text.endswith((">", "}")) and any(mark in text for mark in ("</", "/>", "}}", "%}"))

    def find(self, gap: str, line: str, rendered: bool) -> list[Deviation]:
        """The hidden markup in the next line. Positions count from the start of the white space before it."""
        recent = self._recent[-PARAGRAPH - 2 :]
        blank = _BLANK_LINE.match(recent)
        paragraph = recent[blank.end() if blank else 0 :].lstrip("\n")
        matters = paragraph and ("]:" in line or ("`" in line and "`" in paragraph))
        context = paragraph + "\n" if matters and gap.count("\n") == 1 else ""
        if len(context) > PARAGRAPH:  # We cannot tell whether a code span is open, so none is trusted.
            context = "x\n"
            line = line.replace("`", "'")
        found = find_hidden_markup(context + line, len(context), rendered, self._is_cited)
        return [one.moved(len(gap) - len(context)) for one in found]

    def _is_cited(self, label: str) -> bool:
        """Whether a link has used the label, and no definition has yet."""
        for used in _LABEL.findall("".join(self._delivered[self._labels_read :])):
            self._labels.setdefault(_normalised(used), True)
        self._labels_read = len(self._delivered)
        is_cited = self._labels.get(_normalised(label), False)
        self._labels[_normalised(label)] = False
        return is_cited


def _normalised(label: str) -> str:
    return " ".join(label.casefold().split())
