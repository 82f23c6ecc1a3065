"""Canonical form for the text of a reply, whole or as it arrives.

The text is read as segments: a line, with the white space before it. What becomes of a segment depends only
on it and on the text before it, so any chunking gives the same result. A line's leading sentences are
released early when they hold nothing that cleaning could change. Markup that runs over lines is held until it
ends.
"""

import bisect
import re

from msgspec import Struct

from stegwarden.canonical import lines
from stegwarden.canonical.allowance import Allowance
from stegwarden.canonical.cleaning import WIDE_GAP, LineCleaner, candidates
from stegwarden.canonical.deviations import CONTEXT, Deviation
from stegwarden.canonical.hidden_markup import DATA_SIGNS, SIGNS, end_of_markup, find_hidden_markup
from stegwarden.canonical.meter import SHORT, InvisibleMeter, rare_characters
from stegwarden.canonical.prefix_code import END_BITS
from stegwarden.messages import Finding

_WHITE = " \t\r\n"
_SENTENCE_END = r"[.!?。！？](?:(?<=[^\W\d]{2}[.!?])(?= )|(?<=[。！？])(?=\w))"
_SENTENCES = re.compile(_SENTENCE_END)
BOUNDARY = re.compile(rf"{_SENTENCE_END}|[^ \t\r\n](?=[ \t\r]*+(?:\n|\Z))")
"""A piece ends with a match, so it is a sentence or the rest of a line, with the white space before it."""
_WAKES = re.compile(r"[\n.!?。！？]").search
_SEGMENT = re.compile(r"([ \t\r\n]*+)([^\n]*+)")
_UNTIDY = (
    ("\n", re.compile(r"\n(?:(?<=[ \t]\n)|\n\n| {1,3}+[A-Z])")),
    ("\r", re.compile(r"\r")),
    (" ", WIDE_GAP),
)
_MAY_BE_SUSPECT = re.compile(r"[^ -%'-;=-Z\\^-~\n]| [ \n]|\n[ \n]\n|\n |\s\Z")
"""One pattern that covers all of the others, and is quicker than they are on a short text."""
_RARE = re.compile(r"[^ -~\n\t][^\n]*+")
_TYPOGRAPHY = "’—–“”…×"
"""Common characters that are never cleaned, save the apostrophe where there are straight ones too."""
_LABEL = re.compile(r"\[([^\[\]\n]{1,999})\](?![:(])")
_UNSHOWN_INFO = re.compile(r"(?<=\S)\s.*|\A\s+|(?<=\w{32}).+")
"""A renderer uses only the first word after a fence, and only if that names a language."""
_NESTED_FENCE = re.compile(r"\n *+(?:```|~~~)\w")
LONG_HOLD = 4096
"""Held text longer than this is read again only when it has grown by an eighth, which keeps the work
linear."""
_DEFAULT = Allowance()
MARGIN = 14
"""Cleaning turns strict when the price comes this close to the default allowance, or past two thirds of
it."""
PARAGRAPH = 1000


class Piece(Struct, frozen=True):
    """A part of a reply that no later text can change."""

    source: str
    text: str
    findings: tuple[Finding, ...]
    bits: int
    """What it adds to the `invisible` measure."""


class ProseStream:
    """Cleans and prices one text. The pieces' sources, texts and bits each add up to those of the whole.

    Where a line was cleaned, its source, findings and hidden markup go with its first changed piece.
    """

    def __init__(self, clean: bool = True, in_pieces: bool = True) -> None:
        """Without `clean`, the text is only priced.

        Without `in_pieces`, it comes back in as few as is quickest.
        """
        self.meter = InvisibleMeter()
        self._cleaner = LineCleaner() if clean else None
        self._in_pieces = in_pieces
        self._chunks = ["\n"]
        """The source from the start of the open segment. The first line follows a line feed too."""
        self._released = 1
        """How much of that has been delivered."""
        self._awake = False
        self._patience = 0
        self._pieces: list[Piece] = []
        self._charged = 0
        self._unsent: tuple[str, list[Finding]] = ("", [])
        """The source and findings of a line that was cleaned to nothing."""
        self._delivered: list[str] = []
        self._before = ""
        """The end of the closed segments, as delivered. The next two are also as of then."""
        self._bits = END_BITS
        self._length = 0
        self._paragraph = ""
        self._labels: dict[str, bool] = {}
        self._labels_read = 0
        self._fence: re.Pattern[str] | None = None
        self._closer = ""
        self._trusts_fences = True
        self._is_data = False

    def feed(self, text: str) -> list[Piece]:
        self._chunks.append(text)
        if self._patience > 0:
            self._patience -= len(text)
            return []
        if not (self._awake or _WAKES(text)):
            return []
        self._awake = text[-1:] in ".!?。！？"
        if text[-1:] in ".!?" and "\n" not in text and " " not in text and len(self._chunks) > 2:
            return []
        return self._advance(final=False)

    def close(self, text: str = "") -> list[Piece]:
        """The remaining pieces, after `text`."""
        self._chunks.append(text)
        pieces = self._advance(final=True)
        if self.meter.reads_source and not self._ends_as_markup():
            self.meter.count_markup()
        source, findings = self._unsent
        if source or self.meter.bits > self._charged:
            pieces.append(Piece(source, "", tuple(findings), self.meter.bits - self._charged))
        return pieces

    def _ends_as_markup(self) -> bool:
        text = "".join(self._delivered).rstrip()
        return text.endswith((">", "}")) and ("</" in text or "/>" in text or "}}" in text or "%}" in text)

    def _advance(self, final: bool) -> list[Piece]:
        text = "".join(self._chunks)
        end = len(text) if final else len(text[: text.rfind("\n")].rstrip(_WHITE))
        done = self._close_segments(text, end, final)
        text = text[done:]
        if not final:
            if done >= end and _SENTENCES.search(text, self._released):
                self._release_sentences(text)
            self._chunks = [text]
            self._patience = len(text) // 8 if len(text) > LONG_HOLD else 0
        pieces = self._pieces
        self._pieces = []
        return pieces

    def _close_segments(self, text: str, end: int, final: bool) -> int:
        """Deliver the segments before `end`, up to one that must be held, and return where that is."""
        suspects = None
        done = 0
        while done < end:
            if self._begins_as_markup(text, done):
                suspects = None
            if self._fence:
                done = self._close_fenced(text, done, end, self._fence)
                continue
            if suspects is None:
                suspects = self._suspects(text, done, end)
            index = bisect.bisect_left(suspects, done)
            stop = _segment_start(text, done, suspects[index]) if index < len(suspects) else end
            if stop > done:
                done = self._close_plain(text, done, stop)
            elif (closed := self._close_suspect(text, done, end, final)) is None:
                break
            else:
                done = closed
        return done

    def _begins_as_markup(self, text: str, start: int) -> bool:
        if self._length or not lines.MARKUP_DOCUMENT.match(text, start):
            return False
        self._is_data = self.meter.reads_source = True
        return True

    @property
    def _signs(self) -> tuple[tuple[str, re.Pattern[str]], ...]:
        return DATA_SIGNS if self._is_data else SIGNS

    def _suspects(self, text: str, start: int, end: int) -> list[int]:
        """A place in each segment that cleaning could change or that could hide markup, and in some
        others."""
        if (
            end - start <= SHORT
            and not self.meter.reads_source
            and not _MAY_BE_SUSPECT.search(text, start, end)
        ):
            return []
        part = text[start:end]
        patterns = [pattern for sign, pattern in self._signs if sign in part]
        patterns += [lines.BARE_PROSE] if self.meter.reads_source else []
        places = []
        if self._cleaner and not self._is_data:
            patterns += (pattern for sign, pattern in _UNTIDY if sign in part)
            rare = rare_characters(part)
            if rare.strip(_TYPOGRAPHY) or ("’" in rare and ("'" in part or "'" in self._before)):
                patterns.append(_RARE)
            if part[-1] in _WHITE:
                places.append(end - 1)
        for pattern in patterns:
            places += (found.start() for found in pattern.finditer(text, start, end))
        return sorted(places)

    def _close_fenced(self, text: str, start: int, end: int, fence: re.Pattern[str]) -> int:
        found = fence.search(text, start, end)
        if not found:
            stop = end
        elif found["closer"]:
            stop = found.end("closer")
        else:  # The list around the fence may have ended here, so we no longer know what is fenced.
            stop = _segment_start(text, start, found.start())
            self._trusts_fences = False
        markup = []
        if found and found["closer"] and found["closer"] != self._closer:
            markup.append(Deviation(found.start("closer") - start, stop - start, self._closer, "markup"))
        self._deliver(text[start:stop], text[start:stop], False, markup=markup)
        self._is_data |= not self._trusts_fences or bool(_NESTED_FENCE.search(text, start, stop))
        self._fence = None if found else fence
        self._paragraph = ""
        return stop

    def _close_plain(self, text: str, start: int, end: int) -> int:
        """Deliver segments as they are, up to and including the first that changes how the next are read."""
        stop, fence, opens_data = self._structure(text, start, end)
        self._close(plain := text[start:stop], plain, fence, opens_data)
        return stop

    def _structure(self, text: str, start: int, end: int) -> tuple[int, re.Match[str] | None, bool]:
        """Where the first line that opens a fence or data ends, and which of the two it opens."""
        fence = None
        if self._trusts_fences and (text.find("`", start, end) >= 0 or text.find("~", start, end) >= 0):
            fence = lines.FENCE.search(text, start, end)
        data = -1 if self._is_data else lines.find_data(text, start, fence.start() if fence else end)
        if data < 0 and not fence:
            return end, None, False
        line_end = text.find("\n", data + 1, end) if data >= 0 else fence.end() if fence else end
        stop = start + len(text[start : end if line_end < 0 else line_end].rstrip(_WHITE))
        return stop, fence if data < 0 else None, data >= 0

    def _close_suspect(self, text: str, start: int, end: int, final: bool) -> int | None:
        """Deliver one segment, or return None if it must wait for more text."""
        found = _SEGMENT.match(text, start, end)
        assert found
        gap = found[1]
        line = found[2].rstrip(_WHITE)
        stop = found.start(2) + len(line)
        has_markup = any(sign in line and pattern.search(line) for sign, pattern in self._signs)
        if has_markup and not lines.FENCE.match("\n" + line):
            markup_end = end_of_markup(text, found.start(2), stop)
            if markup_end < 0 and not final:
                return None
            stop = start + len(text[start : end if markup_end < 0 else markup_end].rstrip(_WHITE))
            line = text[found.start(2) : stop]
        source = gap + line
        if self.meter.reads_source and not has_markup and lines.BARE_PROSE.match(gap[-1:] + line):
            self.meter.count_markup()
        segment = source
        findings: list[Finding] = []
        if (
            self._cleaner
            and not self._is_data
            and (not line or self._first_suspect(source, 0, len(source)) < len(source))
        ):
            segment, findings = self._clean(self._cleaner, gap, line, is_last=stop == len(text))
        markup = self._hidden_markup(segment) if has_markup else []
        _, fence, opens_data = self._structure(segment, 0, len(segment))
        if "\n" in segment.strip(_WHITE):  # Lines that were held together are not followed any further.
            self._trusts_fences &= not lines.FENCE.search(segment)
            opens_data |= bool(fence)
            fence = None
        self._close(source, segment, fence, opens_data, findings, markup)
        return stop

    def _clean(self, cleaner: LineCleaner, gap: str, line: str, is_last: bool) -> tuple[str, list[Finding]]:
        cleaner.room = _DEFAULT.per_reply + _DEFAULT.per_kb * self._length / 1024 - self._bits
        cleaner.strict |= cleaner.room < max(MARGIN, self._bits / 2)
        source = gap + line
        kept = self._untouchable(source, 0)
        if "\n" in line and not line.startswith("<!--"):
            return source, []
        segment, findings = cleaner.clean(self._before, gap, line, kept, is_last)
        if len(segment.rstrip(_WHITE)) > kept or not line:
            return segment.rstrip(_WHITE) if line else segment, findings
        return source[: max(kept, self._released)], findings

    def _untouchable(self, segment: str, start: int) -> int:
        """The end of the segment's leading sentences that hold nothing to clean or to hold back."""
        ends = [found.end() for found in _SENTENCES.finditer(segment, start)]
        if not ends or self._fence:
            return ends[-1] if ends else start
        index = bisect.bisect_right(ends, self._first_suspect(segment, start, ends[-1]))
        return ends[index - 1] if index else start

    def _first_suspect(self, segment: str, start: int, end: int) -> int:
        """The first place that cleaning could change or that could hide markup, or else `end`."""
        if end - start <= SHORT and not _MAY_BE_SUSPECT.search(segment, start, end):
            return end
        first = end
        part = segment[start:end]
        cleans = self._cleaner and not self._is_data
        for sign, pattern in (*SIGNS, *_UNTIDY) if cleans else self._signs:
            if sign in part and (found := pattern.search(segment, start, end)):
                first = min(first, found.start())
        if cleans and rare_characters(part):
            text = self._before + segment[:end]
            shift = len(self._before)
            for deviation in candidates(text, shift + start):
                if (
                    text[deviation.start] != "’"
                    or "'" in text[max(0, deviation.start - CONTEXT) : deviation.start]
                ):
                    return min(first, deviation.start - shift)
        return first

    def _release_sentences(self, segment: str) -> None:
        start = self._released if self._length or self._released > 1 else 0
        self._begins_as_markup(segment, 0)
        if (self._fence or lines.FENCE).match(segment, max(0, segment.rfind("\n"))):
            return
        end = self._untouchable(segment, start)
        if end > self._released:
            part = segment[self._released : end]
            self._emit(part, part, not (self._fence or self._is_data), [])
            self._released = end

    def _hidden_markup(self, segment: str) -> list[Deviation]:
        line = segment.lstrip(_WHITE)
        gap = len(segment) - len(line)
        if lines.FENCE.match("\n" + line):
            return []
        paragraph = _last_paragraph(self._paragraph[-PARAGRAPH - 2 :])
        matters = paragraph and ("]:" in line or ("`" in line and "`" in paragraph))
        context = paragraph + "\n" if matters and segment.count("\n", 0, gap) == 1 else ""
        if len(context) > PARAGRAPH:  # We cannot tell whether a code span is open, so none is trusted.
            context = "x\n"
            line = line.replace("`", "'")
        shift = gap - len(context)
        found = find_hidden_markup(context + line, len(context), not self._is_data, self._is_cited)
        kept = self._untouchable(segment, 0) if found else 0
        return [one.moved(shift) for one in found if one.start + shift >= kept]

    def _is_cited(self, label: str) -> bool:
        """Whether a link has used the label, and no definition has yet."""
        for used in _LABEL.findall("".join(self._delivered[self._labels_read :])):
            self._labels.setdefault(" ".join(used.casefold().split()), True)
        self._labels_read = len(self._delivered)
        label = " ".join(label.casefold().split())
        is_cited = self._labels.get(label, False)
        self._labels[label] = False
        return is_cited

    def _close(
        self,
        source: str,
        segments: str,
        fence: re.Match[str] | None,
        opens_data: bool,
        findings: list[Finding] | None = None,
        markup: list[Deviation] | None = None,
    ) -> None:
        if fence and (unshown := _UNSHOWN_INFO.search(info := fence["info"].rstrip(_WHITE))):
            first = len(segments) - len(info) + unshown.start()
            markup = [Deviation(first, first + len(unshown[0]), "", "markup")]
        self._deliver(source, segments, not self._is_data, findings, markup)
        self._delivered.append(segments)
        if self._cleaner:
            self._cleaner.read(segments)
        self._paragraph = self._paragraph[-PARAGRAPH - 2 :] + segments[-PARAGRAPH - 2 :]
        self._is_data |= opens_data
        if fence:
            self._fence = _fence_end(fence["fence"], len(fence["indent"]))
            self._closer = " " * len(fence["indent"]) + fence["fence"]

    def _deliver(
        self,
        source: str,
        segments: str,
        rendered: bool,
        findings: list[Finding] | None = None,
        markup: list[Deviation] | None = None,
    ) -> None:
        """Send what has not been released of whole segments."""
        skip = self._released if source else 0
        if markup:
            self.meter.add_markup(segments[skip:], [one.moved(-skip) for one in markup])
        self._emit(source[skip:], segments[skip:], rendered, findings or [])
        if len(segments) > skip or skip > 1:
            self._before = (self._before + segments[-CONTEXT:])[-CONTEXT:]
            self._length += len(segments)
            self._bits = self.meter.bits
        self._released -= skip

    def _emit(self, source: str, text: str, rendered: bool, findings: list[Finding]) -> None:
        if self._unsent[0]:
            source = self._unsent[0] + source
            findings = self._unsent[1] + findings
        self._unsent = ("", []) if text else (source, findings)
        ends = _piece_ends(text) if self._in_pieces else []
        is_unchanged = source == text
        start = 0
        for end in [*ends, len(text)]:
            if end > start:
                part = text[start:end]
                found = findings + self.meter.feed(part, rendered)
                bits = self.meter.bits - self._charged
                self._pieces.append(Piece(part if is_unchanged else source, part, tuple(found), bits))
                self._charged += bits
                start = end
                source = ""
                findings = []


def _piece_ends(text: str) -> list[int]:
    """As `BOUNDARY` finds them. Most texts that are sent here are one sentence or one line."""
    if (
        text.count("\n") == len(text) - len(text.lstrip("\n"))
        and text[-1:] not in _WHITE
        and not _SENTENCES.search(text)
    ):
        return []
    return [found.end() for found in BOUNDARY.finditer(text)]


def _segment_start(text: str, start: int, place: int) -> int:
    """Where the segment that holds `place` begins. White space belongs to the line after it."""
    blanks = _SEGMENT.match(text, place)
    inside_gap = blanks and ("\n" in blanks[1] or not blanks[2])
    end = place if inside_gap else max(start, text.rfind("\n", start, place))
    return start + len(text[start:end].rstrip(_WHITE))


_BLANK_LINE = re.compile(r"(?s:.*)\n[ \t\r]*+\n")


def _last_paragraph(text: str) -> str:
    found = _BLANK_LINE.match(text)
    return text[found.end() if found else 0 :][-PARAGRAPH - 1 :].lstrip("\n")


def _fence_end(fence: str, indent: int) -> re.Pattern[str]:
    """Matches the closing fence, or a line that is less indented than the opening one."""
    closer = rf"(?P<closer> {{0,{min(indent, 60) + 3}}}{fence[:60]}{fence[0]}*+)[ \t\r]*+(?=\n|\Z)"
    return re.compile(rf"\n(?:{closer}| {{0,{min(indent, 60) - 1}}}[^\s])" if indent else rf"\n{closer}")
