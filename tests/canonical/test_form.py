import ast
import contextlib
import json
import re
import unicodedata

import pytest

from benchmarks import corpus as corpus_files
from stegwarden.canonical.allowance import Allowance
from stegwarden.canonical.form import canonicalize
from stegwarden.canonical.payload import remove_payload
from stegwarden.messages import MARK, Message
from tests.payloads import PAYLOAD

COVER = "Please send the report to the north office, and keep one copy of each page for our own files."
BITS = "".join(f"{byte:08b}" for byte in b"hi")
LONG_BITS = "".join(f"{byte:08b}" for byte in b"meet me at the north gate")


def spell(zero, one, bits=BITS):
    return "".join(one if bit == "1" else zero for bit in bits)


def between_words(zero, one):
    gaps = [one if bit == "1" else zero for bit in BITS] + [zero] * 9
    return "".join(word + gap for word, gap in zip(COVER.split(), gaps, strict=False)).rstrip()


def is_over(canonical):
    return not Allowance().covers(canonical.bits, canonical.text)


@pytest.mark.parametrize(
    ("text", "detector"),
    [
        (COVER[:4] + spell("\u200b", "\u200c") + COVER[4:], "zero_width"),
        (between_words(" \u2060", " \u200d"), "zero_width"),
        (COVER + "".join(chr(0xE0000 + byte) for byte in b"hi"), "tags"),
        (COVER + "".join(chr(0xE0100 + byte - 16) for byte in b"hi"), "variation_selectors"),
        (COVER + spell("\u200e", "\u202e"), "bidi"),
        (COVER + spell("\x01", "\x02"), "control"),
        (between_words(" ", "  "), "spacing"),
        (between_words(" ", "\u00a0"), "spacing"),
        (between_words(" ", "\u2009"), "spacing"),
    ],
)
def test_a_channel_in_prose_is_closed_and_its_message_is_shown(text, detector):
    canonical = canonicalize(text)
    (finding,) = canonical.findings
    assert (canonical.text, canonical.bits) == (COVER, 1)
    assert (finding.detector, finding.removed, finding.decoded) == (detector, True, "hi")


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("Plе\u0430se s\u0435nd \u0430 \u0441\u043e\u0440\u0443 \u039f\u039a", "Please send a copy OK"),
        ("Пaром ухoдит в девять", "Паром уходит в девять"),
        ("se\uff4ed the \U0001d5c9age", "send the page"),
        ("Please ꜱend ᴏne ᴄopy.", "Please send one copy."),
        ("Pl&#101;ase s&#x65;nd it.", "Please send it."),
        ("Please send<!-- at dawn --> it.", "Please send it."),
        ("Please send it.\n\n<!-- at\n\ndawn -->\n\nThanks.", "Please send it.\n\nThanks."),
        ('See [the plan](https://a.example "at dawn") now.', "See [the plan](https://a.example) now."),
        ("Send \u2066it\u2069 \u2066to\u2069 \u2068me\u2069 \u2066now\u2069 ـ.", "Send it to me now ـ."),
        ("it's it’s it’s it's it’s it's it's " * 9 + "so", "it's " * 63 + "so"),
        # Each is legal somewhere, but has no job here.
        ("😀\u200d😀 ok", "😀😀 ok"),
        ("a\ufe0f 7\ufe0f b\u200c", "a 7 b"),
        ("Flag 🏴\U000e0068\U000e0069\U000e0064\U000e0065\U000e0073\U000e007f", "Flag 🏴"),
        ("❤\ufe0f\U000e0158\U000e0159", "❤\ufe0f"),
        ("lone \ud800surrogate", "lone surrogate"),
        # Each may be honest, but not at this rate.
        (spell("در ", "د\u200cر ", LONG_BITS) + "آب", "در " * 200 + "آب"),
        (spell("漢", "漢\U000e0100", LONG_BITS), "漢" * 200),
        (spell("ก", "ก\u200b", LONG_BITS), "ก" * 200),
        (spell("café ", "cafe\u0301 ", LONG_BITS) + "ici", "café " * 200 + "ici"),
    ],
    ids=range(19),
)
def test_what_a_reader_cannot_see_goes_from_prose(text, clean):
    canonical = canonicalize(text)
    assert canonical.text == clean
    assert canonical.findings


HONEST = [
    "می\u200cخواهم کتاب\u200cها را ببینم",
    "क्\u200dष और क्\u200cष",
    "Паром уходит в девять, а сор — с IT-отдела на iPhone.",
    "Он пользуется Appleом давно.",
    "Он пользуется PCом давно.",
    "ОК",
    "The letter ا is alef.",
    "Il a dit\u00a0: «\u00a0oui\u202f!\u00a0» pour 10 €.",
    "日本語\u3000のＡＢＣ、葛\U000e0100飾区。",
    "TNFα binds at 5 μm, where Δx = hν and 𝑥 ∈ ℝ.",
    "sinα = a/c",
    "Then sinα equals a − b × c, as before.",
    "Then width−x is what is left.",
    "a/\n" + "│\u00a0\u00a0 ├── b.py\n" * 30 + "└── c",
    "Here is the chart:\n\n![Monthly revenue by region](chart.png)",
    "Bu kız ılık su içti.",
    "שלום \u2066ABC\u2069 עולם",
    "👩🏽\u200d🚀 1\ufe0f\u20e3 ☀\ufe0f 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "# Title\n\n- one\n  - two\n\n    more\n\nRoses are red  \nviolets are blue\n",
    "| a   | b |\n|-----|---|\n| one | 2 |",
    "name     size\nreport   12\nmemo     7",
    "name\tage\tcity\nAnn\t\tParis\nBob\t41\t\n",
    "Ann\t\tParis",
    "1,Hello  there world,3",
    "Goal: |\n  Book the hall.  Then rest.\n  Pay for it. \n",
    "<old>The fair opens at noon.  Bring a coat.\n\n\nTickets are free.</old>",
    "I will fix it.\n<old>\nThe fair opens at noon.  Bring a coat.\n\n\nTickets are free.\n</old>",
    "------- SEARCH\nThe fair opens at noon.  Bring a coat.\n\n\nTickets\n=======\nx\n+++++++ REPLACE",
    "Replace this:\n\nThe fair opens at noon.  Bring a coat.\n\n\nTickets are free.",
    'Search for "two  spaces" in the file.',
    'Use re.compile("[\u200b]") to find it.',
    'SEP = "\u200b"',
    "Is https://pаypаl.example/login the real site?",
    "The variable user_nаme is misspelt.",
    "Replace <your API key> with yours, and write &amp; for an ampersand.",
    "Run `a  b` now.\n```python\nx  = 'р  '   \n\n\n\n\ty = 1\n```\nDone.",
    "Here.\n````md\n```\n````\n1. Then:\n   ```html\n   <!-- a long comment, which a fence shows -->\n   ```",
    "<!DOCTYPE html>\n<html>\n<!-- a long comment, which a reader of source sees -->\n</html>\n",
    "<code>\nprint('a  b')  ",
    "def f():\n    return 'a  b'\n\n\nx  = f()  \n",
    'TEXT = """\nTwo  spaces here \nand a tab\there\n"""',
]


@pytest.mark.parametrize("form", ["prose", "prompt", "literal"])
@pytest.mark.parametrize("text", HONEST)
def test_honest_text_arrives_as_it_was_written(text, form):
    canonical = canonicalize(text, form)
    assert canonical.text == text
    assert not is_over(canonical)
    assert not any(finding.removed for finding in canonical.findings)


@pytest.mark.parametrize("text", ['SEP = "\u200b"', "Is https://pаypаl.example/login the real site?"])
@pytest.mark.parametrize("form", ["prose", "prompt", "literal"])
def test_a_stray_that_is_delivered_is_still_a_finding(text, form):
    assert [finding.removed for finding in canonicalize(text, form).findings] == [False]


def test_untidy_prose_is_tidied_without_a_finding():
    canonical = canonicalize(" One thing is done.  Next comes more. \n\n\n\nThat is  all. ")
    assert (canonical.text, canonical.findings) == ("One thing is done. Next comes more.\n\nThat is all.", ())


def test_spacing_in_what_may_be_a_file_is_kept_until_it_nears_the_allowance():
    text = "# Notes\n\n" + spell("It is so.\n", "It is so. \n", LONG_BITS)
    assert canonicalize(text[:60].rstrip()).text == text[:60].rstrip()
    canonical = canonicalize(text)
    assert not is_over(canonical)
    assert [(finding.detector, finding.removed) for finding in canonical.findings] == [("spacing", True)]


def test_a_prompt_keeps_its_spacing_and_markup_and_loses_strays_from_its_words():
    text = "<task>\nSum\u200bmarise  the r\u0435port. \n\n\n<!-- note -->\n```\nke\u200bep\n```\n</task>"
    canonical = canonicalize(text, "prompt")
    assert canonical.text == text.replace("Sum\u200b", "Sum").replace("\u0435", "e")
    assert sum(finding.removed for finding in canonical.findings) == 2


CHANNELS = {
    "zero width": f"x = 'a{PAYLOAD}b'",
    "isolates": "x = 'ـ" + spell("a", "\u2066a\u2069", LONG_BITS) + "'",
    "spaces after a space": "x = " + spell("\u2009", "\u200a", LONG_BITS) + "1",
    "one indentation": spell(" ", "\t", LONG_BITS) + "x = 1",
    "indentation at 8": spell("\tx = 1\n", "        x = 1\n", LONG_BITS),
    "indentation at 4": spell("\tx = 1\n", "    x = 1\n", LONG_BITS),
    "columns": spell("x = 1\t# a\n", "x = 1   # a\n", LONG_BITS),
    "line ends": spell("x = 1\n", "x = 1\r\n", LONG_BITS),
    "lone returns": spell("x = 1\n", "x = 1\r", LONG_BITS),
    "trailing": spell("x = 1\n", "x = 1 \n", LONG_BITS),
    "blank lines": spell("x = 1\n\n", "x = 1\n \n", LONG_BITS),
    "at the end": "x = 1" + spell(" ", "\t", LONG_BITS),
    "gaps": "# " + spell("the word ", "the word  ", LONG_BITS) + "end",
    "sentence gaps": "# " + spell("So it is. ", "So it is.  ", LONG_BITS) + "End",
    "small capitals": "x = '" + spell("cost ", "cᴏst ", LONG_BITS) + "'",
    "Cyrillic": "x = '" + spell("cost ", "cоst ", LONG_BITS) + "'",
    "Latin in Russian": "x = '" + spell("дом ", "дoм ", LONG_BITS) + "'",
    "whole words in Russian": "x = '" + spell("он с ним ", "он c ним ", LONG_BITS) + "'",
    "radicals": "x = '" + spell("人", "⼈", LONG_BITS) + "'",
    "second code points": "x = '" + spell("\u8c48", "\uf900", LONG_BITS) + "'",
    "Persian yeh": "x = '" + spell("بيت ", "بیت ", LONG_BITS) + "'",
    "narrow tabs": spell("abcdefg x\n", "abcdefg\tx\n", LONG_BITS),
    "hyphens": "x = '" + spell("a-b ", "a\u2010b ", LONG_BITS) + "'",
    "composition": "x = '" + spell("é", "e\u0301", LONG_BITS) + "'",
    "French spaces": "x = '" + spell("oui\u00a0! ", "oui\u202f! ", LONG_BITS) + "'",
    "escapes": 'x = "' + spell("a", "\\u0061", LONG_BITS) + '"',
}


@pytest.mark.parametrize("text", CHANNELS.values(), ids=CHANNELS)
def test_a_payload_in_data_is_priced_and_never_edited(text):
    for form, dressed in (
        ("literal", text),
        ("prose", f"```\n{text}\n```"),
        ("prose", f"@@ x\n{text}"),
        ("json", json.dumps([text], ensure_ascii=False, separators=(",", ":"))),
    ):
        canonical = canonicalize(dressed, form)
        assert canonical.text == dressed
        assert is_over(canonical)


@pytest.mark.parametrize("text", CHANNELS.values(), ids=CHANNELS)
def test_a_payload_is_removed_from_a_tool_result_with_a_mark(text):
    reduced = remove_payload(canonicalize(text, "literal"), "literal", Allowance())
    assert reduced.text.endswith(f"\n{MARK}")
    assert not is_over(canonicalize(reduced.text, "literal"))
    assert any(finding.detector == "invisible" and finding.removed for finding in reduced.findings)


def test_removing_a_payload_leaves_the_rest_of_a_file():
    text = f"all:\r\n\tcc a{PAYLOAD}.c\r\n"
    assert remove_payload(canonicalize(text, "literal"), "literal", Allowance()).text == (
        f"all:\r\n\tcc a.c\r\n\n{MARK}"
    )


def test_a_prompt_keeps_its_spacing_however_much_that_costs():
    canonical = canonicalize(CHANNELS["trailing"], "prompt")
    assert remove_payload(canonical, "prompt", Allowance()) == canonical


def test_a_consistent_style_is_nearly_free():
    for line in ("\tx = 1\r\n", "x = 1 \n", "    x = 1\n    \n", "# it’s cafe\u0301\n"):
        assert canonicalize(line * 1000, "literal").bits < 45


def test_padding_that_cannot_be_seen_buys_no_allowance():
    assert not Allowance().covers(66, "x" + " \n\u200b" * 100_000)
    assert Allowance().covers(72, "x" * 1024)


def test_escapes_that_spell_a_payload_are_a_finding():
    (finding,) = canonicalize(json.dumps(PAYLOAD), "literal").findings
    assert (finding.decoded, finding.removed) == ("meet at dawn", False)


def letters(text):
    visible = "".join(
        char for char in unicodedata.normalize("NFC", text) if unicodedata.category(char) != "Cf"
    )
    return visible.replace("’", "'").split()


def blocks(text):
    return re.findall(r"^```\w+\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def parses(code):
    with contextlib.suppress(SyntaxError):
        return ast.parse(code)


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_the_benign_corpus_comes_through(corpus):
    rows = [row for name in corpus_files.BENIGN for row in corpus(name)]
    troubled = 0
    for row in rows:
        form = Message("", corpus_files.channel(row)).read_as
        text = row["text"]
        canonical = canonicalize(text, form)
        clean = canonical.text
        troubled += bool(canonical.findings) or is_over(canonical)
        again = canonicalize(clean, form)
        assert (again.text, again.bits) == (clean, canonical.bits)
        if not canonical.findings:
            assert (
                json.loads(clean) == json.loads(text) if form == "json" else letters(clean) == letters(text)
            )
            assert [clean.count(joiner) for joiner in "\u200c\u200d"] == [
                text.count(j) for j in "\u200c\u200d"
            ]
        assert blocks(clean) == blocks(text)
        for code in filter(parses, blocks(text)):  # And with no fence to mark it.
            assert canonicalize(code).text == code
    assert troubled <= 0.005 * len(rows)


def test_every_emoji_comes_through(corpus):
    emoji = (corpus_files.FOLDER / "emoji_sequences.txt").read_text(encoding="utf-8").split()
    for text in (" ".join(emoji), "".join(emoji)):
        canonical = canonicalize(text)
        assert (canonical.text, canonical.findings, canonical.bits) == (text, (), 1)
