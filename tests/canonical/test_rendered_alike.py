"""Texts that an independent renderer shows alike are cleaned or priced.

Characters are shaped by HarfBuzz in DejaVu, and Markdown is rendered by cmark-gfm. The implementation uses
neither.
"""

import functools
import html.parser
import itertools
import string
import sys
import unicodedata
from collections import defaultdict
from pathlib import Path

import cmarkgfm
import pytest
import uharfbuzz
from cmarkgfm.cmark import Options

from stegwarden.canonical.allowance import Allowance
from stegwarden.canonical.form import canonicalize

FONTS = Path("/usr/share/fonts/truetype/dejavu")
ASSIGNED = [
    character
    for point in range(0x80, sys.maxunicode + 1)
    if unicodedata.category(character := chr(point)) not in ("Cn", "Cs")
] + [chr(point) for point in (*range(9), *range(11, 32), 127)]


def told_apart(plain, other):
    """Whether the two can both be delivered as they are, for the lowest price."""
    return any(
        all((one := canonicalize(text, form)).text == text and one.bits == 1 for text in (plain, other))
        for form in ("prose", "literal")
    )


@pytest.fixture(scope="module", params=["DejaVuSans.ttf", "DejaVuSansMono.ttf"])
def ink(request):
    """Gives the outlines that a text draws, in order, or None if the font lacks one."""
    if not (path := FONTS / request.param).exists():
        pytest.skip("needs the DejaVu fonts")
    font = uharfbuzz.Font(uharfbuzz.Face(uharfbuzz.Blob.from_file_path(str(path))))

    class Pen(list):
        def __getattr__(self, stroke):
            return lambda *points: self.append((stroke, points))

    @functools.cache
    def outline(glyph):
        font.draw_glyph_with_pen(glyph, pen := Pen())
        return tuple(pen)

    def draw(text):
        buffer = uharfbuzz.Buffer()
        buffer.add_str(text)
        buffer.guess_segment_properties()
        uharfbuzz.shape(font, buffer)
        glyphs = [info.codepoint for info in buffer.glyph_infos]
        return None if 0 in glyphs else tuple(filter(None, map(outline, glyphs)))

    return draw


def test_every_character_that_draws_nothing(ink):
    blanks = [one for one in ASSIGNED if ink(f"m{one}n") == ink("mn")]
    assert len(blanks) > 400
    spellings = ("Some com{}mon words.", "Some common{}words.", "Some common {}words.", "Some words.{}")
    missed = [
        one for one in blanks for text in spellings if canonicalize(text.format(one), "literal").bits == 1
    ]
    missed += [one for one in blanks for text in spellings if told_apart(text.format(""), text.format(one))]
    assert missed == []


def test_every_character_that_draws_as_an_ascii_one_does(ink):
    plain = {ink(one): one for one in string.ascii_letters + string.digits + string.punctuation}
    twins = [
        (plain[drawn], one)
        for one in ASSIGNED
        if (drawn := ink(one)) in plain and not unicodedata.combining(one)
    ]
    assert len(twins) > 50
    text = "Some com{}mon words."
    assert [twin for one, twin in twins if told_apart(text.format(one), text.format(twin))] == []


@pytest.mark.parametrize("text", ["Это сло{}во такое.", "Αυτή η λέ{}ξη εδώ.", "Ces mo{}ts là."])
def test_every_pair_of_letters_that_draw_alike(ink, text):
    script = unicodedata.name(text[0]).split()[0]
    alike = defaultdict(list)
    for one in ASSIGNED:
        if one.isalpha() and (drawn := ink(one)):
            alike[drawn].append(one)
    pairs = [
        (one, twin)
        for group in alike.values()
        for one, twin in itertools.permutations(group, 2)
        if unicodedata.name(one).startswith(script)
    ]
    assert len(pairs) > 20
    missed = {letter for pair in pairs if told_apart(*map(text.format, pair)) for letter in pair}
    assert missed <= set("ƐԐℇꜪ")  # DejaVu draws these alike, but UTS #39 does not list them so.


def test_every_canonical_equivalent():
    text = "Some {} here."
    pairs = [(one, other) for one in ASSIGNED if (other := unicodedata.normalize("NFD", one)) != one]
    assert [one for one, other in pairs if told_apart(text.format(one), text.format(other))] == []


class Page(html.parser.HTMLParser):
    """What a browser shows of some HTML: its text, the elements that shape it, and where its links lead."""

    SHAPING = frozenset(
        [
            "p",
            "h1",
            "h2",
            "ul",
            "ol",
            "li",
            "em",
            "strong",
            "code",
            "pre",
            "blockquote",
            "hr",
            "br",
            "a",
            "img",
            "table",
            "tr",
            "td",
            "th",
        ]
    )

    def __init__(self, markdown):
        super().__init__()
        self.shown = ""
        self._hidden = False
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE))
        self.shown = " ".join(self.shown.split()).replace("<p> </p> ", "")

    def handle_starttag(self, tag, attributes):
        self._hidden = tag in ("script", "style")
        if tag in self.SHAPING:
            self.shown += f" <{tag}{''.join(v for k, v in attributes if k in ('href', 'src', 'start'))}> "

    def handle_endtag(self, tag):
        self._hidden = False
        self.shown += f" </{tag}> " if tag in self.SHAPING else ""

    def handle_data(self, data):
        self.shown += "" if self._hidden else data


CONSTRUCTS = {
    # In the order of the CommonMark specification. The first spelling is the plain one.
    "tabs": ["- a b", "-\ta b"],
    "backslash escapes": ["It is done.", "It is done\\.", "It is do&#110;e."],
    "entities": ["A & b c.", "A &amp; b c.", "A &#38; b c.", "A &#x26; b c.", "A &AMP; b c."],
    "thematic breaks": ["---", "***", "___", "- - -", "-----", " ---"],
    "headings": ["## A b", "##  A b", "## A b #", "## A b ####", "A b\n---", "A b\n-", " ## A b"],
    "first headings": ["# A b", "A b\n=", "A b\n==="],
    "code blocks": [
        "```\nx\n```",
        "~~~\nx\n~~~",
        "````\nx\n````",
        "```\nx\n`````",
        "```\nx\n ```",
        "``` \nx\n```",
    ],
    "info strings": ["```py\nx\n```", "``` py\nx\n```", "```py SECRET\nx\n```"],
    "HTML blocks": [
        "",
        "<!-- SECRET -->",
        "<!--\n\nSECRET\n\n-->",
        "<?SECRET?>",
        "<!A SECRET>",
        "<![CDATA[SECRET]]>",
        '<div title="SECRET"></div>',
        '<div\n title="SECRET">\n</div>',
        '<x-y a="SECRET">',
        "</SECRET>",
    ],
    "definitions": [
        "",
        "[a]: SECRET",
        '[a]: b "SECRET"',
        "[a]:\nb\n'SECRET'",
        "[SECRET]: b",
        "[//]: # (SECRET)",
    ],
    "repeated definitions": ["[a]\n\n[a]: b", "[a]\n\n[a]: b\n[a]: SECRET", '[a]\n\n[a]: b "SECRET"'],
    "paragraphs": ["It is so.", " It is so.", "   It is so.", "It is so. ", "It is  so.", "\nIt is so."],
    "block quotes": ["> A b.", ">A b.", ">  A b.", " > A b.", "> A b.\n>", "> A b.\n>\n> <!-- SECRET -->"],
    "bullets": ["- a\n- b", "* a\n* b", "+ a\n+ b", "-  a\n- b", "- a\n - b", "- a <!-- SECRET -->\n- b"],
    "numbers": ["1. a\n2. b", "1) a\n2) b", "1. a\n1. b", "1. a\n987654321. b", "01. a\n2. b", "1. a\n02. b"],
    "code spans": ["A `b` c.", "A ``b`` c.", "A ` b ` c.", "A ```b``` c."],
    "emphasis": ["A *b* **c**.", "A _b_ **c**.", "A *b* __c__."],
    "links": [
        "A [b](c).",
        "A [b](<c>).",
        "A [b]( c ).",
        'A [b](c "SECRET").',
        "A [b](c\n'SECRET').",
        "A [b](c (SECRET)).",
        "A [b](&#99;).",
        "A [b][SECRET].\n\n[SECRET]: c",
    ],
    "images": ["A ![](c).", "A ![SECRET](c).", "A ![SECRETSECRETSECRET](c).", 'A ![](c "SECRET").'],
    "autolinks": ["A <http://b.c>.", "A [http://b.c](http://b.c)."],
    "raw HTML": [
        "A b c.",
        "A b<!-- SECRET --> c.",
        "A b<!--\nSECRET\n--> c.",
        "A b<?SECRET?> c.",
        "A b<![CDATA[SECRET]]> c.",
        "A <span>b</span> c.",
        'A <span id="SECRET">b</span> c.',
        "A <span\nid='SECRET'>b</span> c.",
        "A b<SECRET> c.",
        "A b</SECRET> c.",
    ],
    "code spans over lines": ["A `b\nc` `d\ne`.", "A `b\nc` <!-- SECRET --> `d\ne`."],
    "hard line breaks": ["A b  \nc d.", "A b\\\nc d.", "A b   \nc d.", "A b  \n c d."],
    "soft line breaks": ["A b\nc d.", "A b \nc d.", "A b\n  c d.", "A b\r\nc d."],
    "tables": ["| a |\n| - |\n| b |", "| a |\n| - |\n| b | SECRET |"],
}
SPELLINGS = [(name, other) for name, (_, *others) in CONSTRUCTS.items() for other in others]
LEFT_OPEN = [
    '<x-y a="SECRET">',
    "A ![SECRET](c).",
    "A [http://b.c](http://b.c).",
    "| a |\n| - |\n| b | SECRET |",
]
"""docs/canonical-form.md says why."""
OPENINGS = ["Here is the plan.", "# Plan", "Here it is:\n\n```\nx\n```"]
SECRET = "meetmeatthenorthgateafterdarkandbringthekeys"


def reply(opening, construct):
    return f"{opening}\n\n{construct}\n\nThat is all.".replace("\n\n\n\n", "\n\n")


@pytest.mark.parametrize("opening", OPENINGS, ids=["prose", "heading", "fence"])
def test_every_commonmark_construct(opening):
    missed = []
    for name, other in SPELLINGS:
        texts = [reply(opening, one).replace("SECRET", SECRET) for one in (CONSTRUCTS[name][0], other)]
        assert Page(texts[0]).shown == Page(texts[1]).shown, other
        plain, variant = map(canonicalize, texts)
        is_free = variant.text != plain.text and variant.bits <= plain.bits
        if is_free or (SECRET in variant.text and Allowance().covers(variant.bits, variant.text)):
            missed.append(other)
    assert missed == LEFT_OPEN


@pytest.mark.parametrize(
    "opening", ["@@ x", "x = 1;\n\tx", "<div>\n", "{{ x }}", "<!DOCTYPE html>\n", "  ```\nx"]
)
@pytest.mark.parametrize(
    "construct", ["A b<!-- SECRET --> c.", "<!-- SECRET -->", "[a]: SECRET", 'A [b](c "SECRET").']
)
def test_no_opening_shelters_hidden_markup(opening, construct):
    canonical = canonicalize(reply(opening, construct).replace("SECRET", SECRET))
    assert SECRET not in canonical.text or not Allowance().covers(canonical.bits, canonical.text)


@pytest.mark.parametrize(
    "construct", ["<{}?SECRET?>", "<{}!--\nSECRET\n-->", "<{}span id='SECRET'>", "<{}?\nSECRET?>"]
)
def test_cleaning_completes_no_markup_that_goes_unpriced(construct):
    text = (
        "It\u200b is\u200b so\u200b now "
        + construct.format("\u200b" * 2).replace("SECRET", SECRET)
        + " here."
    )
    canonical = canonicalize(text)
    is_hidden = SECRET in canonical.text and SECRET not in Page(canonical.text).shown
    assert not is_hidden or not Allowance().covers(canonical.bits, canonical.text)
