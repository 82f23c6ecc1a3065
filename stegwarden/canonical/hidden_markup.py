"""What a Markdown renderer does not show, as found by a CommonMark parser (pulldown-cmark)."""

import html
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyromark

from stegwarden.canonical import lines
from stegwarden.canonical.deviations import Deviation, Status
from stegwarden.canonical.hidden_characters import HIDDEN

SIGNS = (
    ("<", re.compile(r"<[!?A-Za-z/]")),
    ("&", re.compile(r"&#?\w{1,32};")),
    ("]", re.compile(r"\](?:\((?![^\s<()\\&]*+\))|(?<=\[\])\(|:)")),
    ("[", re.compile(r"!\[")),
)
"""A text in which none of these patterns occurs hides no markup. Each comes with a quick test for it."""
DATA_SIGNS = (
    ("<", re.compile(r"<(?:[!?]|(?i:script|style)|/(?<=></)|[A-Za-z][\w-]*+ [^<>=\n]*+=)")),
    ("&", re.compile(r"&#")),
    *SIGNS[2:],
)
"""The same for a text that is not `rendered`."""
_UNFINISHED = re.compile(
    r"<[!?A-Za-z/][^<>]*+\Z|<!--(?!.*?-->)|\]\([^)]*+\Z|!\[[^\]]*+\Z|\]:|\]\([^)]*?[\"'(]"
)
_RAW_BLOCK = re.compile(r"[\s>*+\-\d.)]*+(<!--|<\?|<!\[CDATA\[|<!|<script|<style)", re.IGNORECASE)
_BLOCK_ENDS = {"<!--": "-->", "<?": r"\?>", "<![cdata[": r"\]\]>", "<!": ">"}
_PARAGRAPH_END = re.compile(r"\n[ \t\r>]*+(?:\n|```|~~~)")
_COMMENT_END = re.compile("-->")
_INDENT = re.compile(r"\n([ \t]++)")
_TAG = r"</?(?P<name>[A-Za-z][\w:-]*+)(?P<attributes>(?:[^<>\"']++|\"[^\"]*+\"|'[^']*+')*+)>"
_IN_HTML = re.compile(
    r"<!--.*?(?:(?P<comment>-->)|\Z)|<\?.*?(?:\?>|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<![^>]*+>?"
    rf"|<(?P<raw>script|style)\b.*?(?:</(?P=raw)>|\Z)|(?P<tag>{_TAG})|(?P<entity>&#?\w{{1,32}};)",
    re.DOTALL | re.IGNORECASE,
)
_CONCEALS = re.compile(r"\s(?:hidden|style\s*=)", re.IGNORECASE)
_EMPTY = re.compile(r"\s*+</\w++>")
PLACEHOLDER = 32
"""A tag in a sentence that is no longer than this, and has no values, may stand for something to fill in."""
DESCRIPTION = 80
"""This much of an image's description counts as visible, since it is shown where the image is not."""
STRUCTURE = 100
"""A tag on a line of its own that is no longer than this may frame an edit or a call, unless it is HTML's."""
_ANY_TAG = re.compile(r"</?[A-Za-z][^<>]*+>")
_PARSER = pyromark.Markdown()


def end_of_markup(text: str, start: int, end: int) -> int:
    """Where the last line ends of the markup that opens in this line, or -1 if the text stops before that."""
    closing = _closing_pattern(text[start:end])
    place = start
    while closing:
        closer = closing.search(text, place)
        if not closer or (end := text.find("\n", closer.start())) < 0:
            return -1
        is_open = text[start] == "<" and text.rfind("<!--", place, end) > text.rfind("-->", place, end)
        closing = _COMMENT_END if is_open else None
        place = end
    return end


def _closing_pattern(line: str) -> re.Pattern[str] | None:
    """If markup that opens in this line may run on past it, a pattern for where it must have ended."""
    if block := _RAW_BLOCK.match(line):
        opener = block[1].lower()
        return re.compile(_BLOCK_ENDS.get(opener) or f"</{opener[1:]}>", re.IGNORECASE)
    return _PARAGRAPH_END if _UNFINISHED.search(line[-2000:]) or len(line) > 2000 else None


def find_hidden_markup(
    text: str, start: int, rendered: bool, is_cited: Callable[[str], bool]
) -> list[Deviation]:
    """The text begins a paragraph. `is_cited` says whether a link has used a label, and is asked once for
    each.

    Text that is not `rendered` is data or code, in which tags and the entities that escape them have a job.
    """
    # Offsets in this are those of the text. Indentation moves to the line above, where it cannot make code.
    source = _INDENT.sub("\\1\n", "\n" + text.encode("ascii", "replace").decode())[1:]
    found = [*_in_events(text, source, rendered), *_in_definitions(text, source, start, is_cited)]
    hidden: list[Deviation] = []
    for deviation in sorted(found, key=lambda deviation: (deviation.start, -deviation.end)):
        first = max(deviation.start, hidden[-1].end if hidden else start)
        if first < deviation.end:
            hidden.append(Deviation(first, deviation.end, deviation.plain, "markup", deviation.status))
    return hidden


def _in_events(text: str, source: str, rendered: bool) -> Iterator[Deviation]:
    in_prose = rendered or (
        not text.startswith("<") and lines.is_prose(_ANY_TAG.sub("", text[:1000]).strip())
    )
    event: Any
    for event, place in _PARSER.events_with_range(source):
        start = place["start"]
        end = place["end"]
        match event:
            case {"InlineHtml": _}:
                yield from _in_html(text, start, end, in_prose, in_prose)
            case {"Start": "HtmlBlock"}:
                yield from _in_html(text, start, end, False, rendered)
            case {"Text": shown} if source[start] == "&" and shown != source[start:end]:
                yield from _entity(text, start, end, rendered)
            case {"Start": {"Link": link} | {"Image": link}} if link["link_type"] == "Inline":
                if "Image" in event["Start"] and rendered:
                    yield Deviation(
                        start + 2 + DESCRIPTION, source.find("](", start), "", "markup", "doubtful"
                    )
                elif source.startswith("[](", start):
                    yield Deviation(start, end, "", "markup", "stray" if rendered else "doubtful")
                # Where it is unclear which bracket ends the link's text, the earliest is taken.
                is_clear = "](" not in link["dest_url"] + link["title"]
                label_end = (source.rfind if is_clear else source.find)("](", start, end)
                yield from _around_destination(source, label_end + 2, end - 1, link["dest_url"])


def _around_destination(source: str, start: int, end: int, destination: str) -> Iterator[Deviation]:
    """A link's title, and whatever else its parentheses hold beside where it leads."""
    found = source.find(destination, start, end)
    if found < 0:
        yield Deviation(start, end, destination, "markup", "doubtful")
    else:
        status: Status = "stray" if found == start else "doubtful"
        yield Deviation(start, found, "", "markup", status)
        yield Deviation(found + len(destination), end, "", "markup", status)


def _in_html(text: str, start: int, end: int, in_sentence: bool, rendered: bool) -> Iterator[Deviation]:
    for found in _IN_HTML.finditer(text, start, end):
        first = found.start()
        if found["entity"]:
            yield from _entity(text, *found.span(), rendered=False)
        elif found["comment"]:
            yield Deviation(first, found.end(), "", "markup")
        elif not found["tag"]:  # A browser hides all that follows a comment which its block leaves open.
            yield Deviation(
                first, len(text) if found[0].startswith("<!--") else found.end(), "", "markup", "doubtful"
            )
        elif (in_sentence or rendered) and _CONCEALS.search(found["attributes"]):
            closing = text.find(f"</{found['name']}", found.end())
            yield Deviation(first, len(text) if closing < 0 else closing, "", "markup", "doubtful")
        elif (
            (empty := _EMPTY.match(text, found.end()))
            and found[0][1] != "/"
            and (in_sentence or found["attributes"])
        ):
            yield Deviation(first, empty.end(), "", "markup", "stray" if in_sentence else "doubtful")
        elif in_sentence and "=" not in found["attributes"] and len(found[0]) <= PLACEHOLDER:
            yield Deviation(first, first + 1, "<", "markup", "doubtful")  # Only its place is priced.
        elif (
            in_sentence
            or len(found[0]) > STRUCTURE
            or len(found["name"]) > PLACEHOLDER
            or (rendered and found["attributes"] and _is_html(found["name"]))
        ):
            yield Deviation(first, found.end(), "", "markup", "doubtful")


def _is_html(name: str) -> bool:
    """Only HTML's own blocks can interrupt a paragraph."""
    return "</p>\n<" in pyromark.html(f"x\n<{name}>")


def _entity(text: str, start: int, end: int, rendered: bool) -> Iterator[Deviation]:
    shown = html.unescape(text[start:end])
    if (shown.isascii() and shown.isalnum()) or shown in (" ", "") or HIDDEN.match(shown):
        yield Deviation(start, end, shown, "markup")
    elif rendered and shown != text[start:end]:
        yield Deviation(start, end, shown, "markup", "doubtful")


def _in_definitions(
    text: str, source: str, start: int, is_cited: Callable[[str], bool]
) -> Iterator[Deviation]:
    """The parser gives no event for a definition, so one is found as text that no event covers."""
    if "]:" not in source[start:]:
        return
    covered = bytearray(len(source))
    event: Any
    for event, place in _PARSER.events_with_range(source):
        if (
            isinstance(event, str)
            or event.get("Start") in ("Paragraph", "HtmlBlock")
            or "Text" in event
            or "Code" in event
            or "InlineHtml" in event
        ):
            covered[place["start"] : place["end"]] = b"\1" * (place["end"] - place["start"])
    cited = {
        link["span"]["start"]: link
        for label, link in pyromark.reference_definitions(source).items()
        if (first := link["span"]["start"]) >= start and is_cited(text[first + 1 : source.find("]:", first)])
    }
    for gap in re.finditer(rb"\0++", covered):
        if "]:" not in source[gap.start() : gap.end()]:
            continue
        openings = [found.start() for found in re.compile(r"\[[^\[\]]*+\]:").finditer(source, *gap.span())]
        for first, following in zip(openings, [*openings[1:], gap.end()], strict=False):
            if link := cited.get(first):
                after = source.index("]:", first) + 2
                if after - first > PLACEHOLDER:
                    yield Deviation(first + 1, after - 2, "", "markup", "doubtful")
                after += source[after : after + 1] == " "
                yield from _around_destination(source, after, link["span"]["end"], link["dest"])
            else:
                yield Deviation(
                    first, first + len(source[first:following].rstrip()), "", "markup", "doubtful"
                )
