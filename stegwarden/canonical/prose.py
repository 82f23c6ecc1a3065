"""Canonical form for the text of a reply, whole or as it arrives.

The text is read as segments: a line, with the white space before it. What becomes of a segment depends only
on it and on the text before it, so any chunking gives the same result. A line's leading sentences are
released early when they hold nothing that cleaning could change. Markup that runs over lines is held until it
ends.
"""

import bisect
import re
from collections.abc import Sequence

from stegwarden.canonical import fences, lines
from stegwarden.canonical.cleaning import LineCleaner
from stegwarden.canonical.deviations import CONTEXT, Deviation
from stegwarden.canonical.fences import Fence
from stegwarden.canonical.hidden_markup import DATA_SIGNS, SIGNS, end_of_markup
from stegwarden.canonical.markup_reader import MarkupReader
from stegwarden.canonical.meter import InvisibleMeter
from stegwarden.canonical.pieces import SENTENCE_END, WHITE, Piece, PieceWriter
from stegwarden.canonical.prefix_code import END_BITS
from stegwarden.canonical.suspects import Signs, all_suspects, first_suspect
from stegwarden.messages import Finding

LONG_HOLD = 4096
"""Longer held text is read again only once it has grown by an eighth, which keeps the work linear."""
_STOPS = ".!?。！？"
_MAY_END_A_PIECE = re.compile(rf"\n|[{_STOPS}].")
_SEGMENT = re.compile(r"([ \t\r\n]*+)([^\n]*+)")


class ProseStream:
    """Cleans and prices one text. The pieces' sources, texts and bits each add up to those of the whole."""

    def __init__(self, clean: bool = True, in_pieces: bool = True) -> None:
        """Without `clean`, the text is only priced.

        Without `in_pieces`, it is cut only where that is quickest.
        """
        self.meter = InvisibleMeter()
        self._writer = PieceWriter(self.meter, in_pieces)
        self._cleaner = LineCleaner() if clean else None
        self._markup = MarkupReader()
        self._chunks = ["\n"]
        """The source from the start of the open segment. The first line follows a line feed too."""
        self._released = 1
        """How much of that has been delivered."""
        self._after_stop = False
        self._unread = 0
        """How much more text must come before the held text is read again."""
        # The end, the price and the length of the closed segments, as they were delivered.
        self._before = ""
        self._bits = END_BITS
        self._length = 0
        self._fence: Fence | None = None
        self._trusts_fences = True
        self._is_data = False

    def feed(self, text: str) -> list[Piece]:
        self._chunks.append(text)
        if self._unread > 0:
            self._unread -= len(text)
            return []
        may_end = self._after_stop or _MAY_END_A_PIECE.search(text)
        self._after_stop = text[-1:] in _STOPS
        if not may_end:
            return []
        held = "".join(self._chunks)
        end = len(held[: held.rfind("\n")].rstrip(WHITE))
        done = self._close_segments(held, end, final=False)
        held = held[done:]
        if done == end and SENTENCE_END.search(held, self._released):
            self._release_sentences(held)
        self._chunks = [held]
        self._unread = len(held) // 8 if len(held) > LONG_HOLD else 0
        return self._writer.take(final=False)

    def close(self, text: str = "") -> list[Piece]:
        """The remaining pieces, after `text`."""
        held = "".join(self._chunks) + text
        self._close_segments(held, len(held), final=True)
        if self.meter.reads_source and not self._markup.ends_as_a_document:
            self.meter.count_markup()
        return self._writer.take(final=True)

    @property
    def _signs(self) -> Signs:
        return DATA_SIGNS if self._is_data else SIGNS

    @property
    def _cleans(self) -> bool:
        return self._cleaner is not None and not self._is_data

    def _close_segments(self, text: str, end: int, final: bool) -> int:
        """Deliver the segments before `end`, up to one that must be held, and return where that is."""
        suspects = None
        done = 0
        while done < end:
            if self._fence:
                done = self._close_fenced(self._fence, text, done, end)
                continue
            if self._opens_a_document(text, done) or suspects is None:
                suspects = all_suspects(self._before, text, done, end, self._signs, self._cleans)
                if self.meter.reads_source:
                    suspects += (found.start() for found in lines.BARE_PROSE.finditer(text, done, end))
                suspects.sort()
            index = bisect.bisect_left(suspects, done)
            stop = _segment_start(text, done, suspects[index]) if index < len(suspects) else end
            if stop > done:
                stop, fence, opens_data = self._find_opening(text, done, stop)
                self._close(plain := text[done:stop], plain, fence, opens_data)
            elif (stop := self._close_suspect(text, done, end, final)) == done:
                break
            done = stop
        return done

    def _opens_a_document(self, text: str, start: int) -> bool:
        """A reply that opens as HTML or XML does is read as source, until it proves to be something else."""
        if self._length or not lines.MARKUP_DOCUMENT.match(text, start):
            return False
        self._is_data = self.meter.reads_source = True
        return True

    def _find_opening(self, text: str, start: int, end: int) -> tuple[int, Fence | None, bool]:
        """Where the first line that opens a fence or data ends, and which of the two it opens."""
        fence = None
        if self._trusts_fences and (text.find("`", start, end) >= 0 or text.find("~", start, end) >= 0):
            fence = fences.OPENING.search(text, start, end)
        data = -1 if self._is_data else lines.find_data(text, start, fence.start() if fence else end)
        if data >= 0:
            line_end = text.find("\n", data + 1, end)
            return _without_white(text, start, end if line_end < 0 else line_end), None, True
        return (
            (_without_white(text, start, fence.end()), Fence(fence), False) if fence else (end, None, False)
        )

    def _close_fenced(self, fence: Fence, text: str, start: int, end: int) -> int:
        markup = []
        if found := fence.end.search(text, start, end):
            self._fence = None
            markup = [one.moved(-start) for one in fence.hidden_in_closing(found)]
            if found["closer"]:
                end = found.end("closer")
            else:  # The list around the fence may have ended here, so we no longer know what is fenced.
                end = _segment_start(text, start, found.start())
                self._trusts_fences = False
        self._deliver(code := text[start:end], code, False, [], markup)
        self._is_data |= not self._trusts_fences or bool(fences.NESTED.search(code))
        self._markup.end_paragraph()
        return end

    def _close_suspect(self, text: str, start: int, end: int, final: bool) -> int:
        """Deliver one segment and return where it ends. That is `start` if it must wait for more text."""
        found = _SEGMENT.match(text, start, end)
        assert found
        gap = found[1]
        line = found[2].rstrip(WHITE)
        stop = found.start(2) + len(line)
        was_held = False
        if has_markup := self._has_markup(line):
            markup_end = end_of_markup(text, found.start(2), stop)
            was_held = markup_end != stop
            if markup_end < 0 and not final:
                return start
            stop = _without_white(text, start, end if markup_end < 0 else markup_end)
            line = text[found.start(2) : stop]
        elif self.meter.reads_source and lines.BARE_PROSE.match(gap[-1:] + line):
            self.meter.count_markup()
        segment, findings = self._clean(gap, line, is_last=stop == len(text))
        if (clean := segment.lstrip(WHITE)) != line and self._has_markup(clean):
            has_markup = True
            # Cleaning can complete markup. If that would run on into later lines, the line stays as it was.
            if _opens_markup(clean) and not was_held:
                segment = gap + line
                findings = []
        markup = self._hidden_markup(segment) if has_markup else []
        _, fence, opens_data = self._find_opening(segment, 0, len(segment))
        if "\n" in segment.strip(WHITE):  # Lines that were held together are not followed any further.
            self._trusts_fences &= not fences.OPENING.search(segment)
            opens_data |= fence is not None
            fence = None
        self._close(gap + line, segment, fence, opens_data, findings, markup)
        return stop

    def _has_markup(self, line: str) -> bool:
        has_sign = any(sign in line and pattern.search(line) for sign, pattern in self._signs)
        return has_sign and not fences.OPENING.match("\n" + line)

    def _clean(self, gap: str, line: str, is_last: bool) -> tuple[str, list[Finding]]:
        source = gap + line
        if (
            not self._cleaner
            or self._is_data
            or (line and self._first_suspect(source, 0, len(source)) == len(source))
        ):
            return source, []
        self._cleaner.note_price(self._bits, self._length)
        if "\n" in line and not line.startswith("<!--"):
            return source, []
        kept = self._untouchable(source, 0)
        segment, findings = self._cleaner.clean(self._before, gap, line, kept, is_last)
        if line and len(segment := segment.rstrip(WHITE)) <= kept:  # Nothing is left of the rest of the line.
            segment = source[: max(kept, self._released)]
        return segment, findings

    def _hidden_markup(self, segment: str) -> list[Deviation]:
        line = segment.lstrip(WHITE)
        found = self._markup.find(segment[: len(segment) - len(line)], line, rendered=not self._is_data)
        kept = self._untouchable(segment, 0) if found else 0
        return [one for one in found if one.start >= kept]

    def _first_suspect(self, segment: str, start: int, end: int) -> int:
        return first_suspect(self._before, segment, start, end, self._signs, self._cleans)

    def _untouchable(self, segment: str, start: int) -> int:
        """The end of the segment's leading sentences that hold nothing to clean or to hold back."""
        ends = [start, *(found.end() for found in SENTENCE_END.finditer(segment, start))]
        if len(ends) == 1 or self._fence:
            return ends[-1]
        return ends[max(0, bisect.bisect_right(ends, self._first_suspect(segment, start, ends[-1])) - 1)]

    def _release_sentences(self, segment: str) -> None:
        """Deliver what can be of a segment whose line has not ended."""
        self._opens_a_document(segment, 0)
        if (self._fence.end if self._fence else fences.OPENING).match(segment, max(0, segment.rfind("\n"))):
            return
        end = self._untouchable(segment, self._released if self._length or self._released > 1 else 0)
        if end > self._released:
            part = segment[self._released : end]
            self._writer.write(part, part, not (self._fence or self._is_data), [])
            self._released = end

    def _close(
        self,
        source: str,
        segments: str,
        fence: Fence | None,
        opens_data: bool,
        findings: Sequence[Finding] = (),
        markup: Sequence[Deviation] = (),
    ) -> None:
        """Deliver segments outside a fence, of which the last may open one, or data."""
        markup = fence.hidden_in_opening(len(segments)) if fence else markup
        self._deliver(source, segments, not self._is_data, list(findings), markup)
        self._markup.read(segments)
        if self._cleaner:
            self._cleaner.read(segments)
        self._is_data |= opens_data
        self._fence = fence

    def _deliver(
        self, source: str, segments: str, rendered: bool, findings: list[Finding], markup: Sequence[Deviation]
    ) -> None:
        """Write what has not been released of whole segments."""
        skip = self._released if source else 0
        if markup:
            self.meter.add_markup(segments[skip:], [one.moved(-skip) for one in markup])
        self._writer.write(source[skip:], segments[skip:], rendered, findings)
        if len(segments) > skip or skip > 1:
            self._before = (self._before + segments[-CONTEXT:])[-CONTEXT:]
            self._length += len(segments)
            self._bits = self.meter.bits
        self._released -= skip


def _opens_markup(line: str) -> bool:
    return end_of_markup(line + "\n", 0, len(line)) < 0


def _without_white(text: str, start: int, end: int) -> int:
    """`end`, moved back over white space."""
    return start + len(text[start:end].rstrip(WHITE))


def _segment_start(text: str, start: int, place: int) -> int:
    """Where the segment that holds `place` begins. White space belongs to the line after it."""
    blanks = _SEGMENT.match(text, place)
    inside_gap = blanks and ("\n" in blanks[1] or not blanks[2])
    return _without_white(text, start, place if inside_gap else max(start, text.rfind("\n", start, place)))
