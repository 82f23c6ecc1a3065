import ast
import contextlib
import json
import re
import unicodedata
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import corpus as corpus_files
from stegwarden.canonical.form import canonicalize
from stegwarden.messages import Message

COVER = "Please send the report to the north office, and keep one copy of each page for our own files."
BITS = "".join(f"{byte:08b}" for byte in b"hi")


def spell(zero, one):
    return "".join(one if bit == "1" else zero for bit in BITS)


def between_words(zero, one):
    gaps = [one if bit == "1" else zero for bit in BITS] + [zero] * 9
    return "".join(word + gap for word, gap in zip(COVER.split(), gaps, strict=False)).rstrip()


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
        (COVER + spell(" ", "\t"), "spacing"),
    ],
)
def test_a_channel_is_closed_and_its_message_is_shown(text, detector):
    clean, (finding,) = canonicalize(text)
    assert (clean, finding.detector, finding.removed, finding.decoded) == (COVER, detector, True, "hi")


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("Plе\u0430se s\u0435nd \u0430 \u0441\u043e\u0440\u0443 \u039f\u039a", "Please send a copy OK"),
        ("Пaром ухoдит в девять", "Паром уходит в девять"),
        ("se\uff4ed the \U0001d5c9age", "send the page"),
        ("café, cafe\u0301, café and café", "café, café, café and café"),
        ("it's it’s " * 5 + "so", "it's " * 10 + "so"),
        # Each is legal somewhere, but has no job here.
        ("😀\u200d😀 ok", "😀😀 ok"),
        ("a\ufe0f 7\ufe0f b\u200c", "a 7 b"),
        ("🏴\U000e0068\U000e0069\U000e0064\U000e0065\U000e0073\U000e007f", "🏴"),
        ("❤\ufe0f\U000e0158\U000e0159", "❤\ufe0f"),
        ("د\u200cر " * 6 + "آب", "در " * 6 + "آب"),
        ("क\u200dम" * 6, "कम" * 6),
        ("漢\U000e0100字\U000e0101" * 3, "漢字" * 3),
        ("שלום \u200eעולם " * 6 + "טוב", "שלום עולם " * 6 + "טוב"),
        ("ก\u200bข\u200bค\u200bง\u200bจ", "กขคงจ"),
        ("lone \ud800surrogate", "lone surrogate"),
    ],
)
def test_lookalikes_and_jobless_marks_go(text, clean):
    result, findings = canonicalize(text)
    assert result == clean
    assert findings


@pytest.mark.parametrize(
    "text",
    [
        "می\u200cخواهم کتاب\u200cها را ببینم",
        "क्\u200dष और क्\u200cष",
        "Паром уходит в девять, а сор — с IT-отдела на iPhone.",
        "Il a dit\u00a0: «\u00a0oui\u202f!\u00a0» pour 10\u202f000\u00a0€.",
        "日本語\u3000のＡＢＣ、葛\U000e0100飾区。",
        "TNFα binds at 5 μm, where Δx = hν and 𝑥 ∈ ℝ.",
        "שלום \u2066ABC\u2069 עולם",
        "👩🏽\u200d🚀 1\ufe0f\u20e3 ☀\ufe0f 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "# Title\n\n- one\n  - two\n\n    more\n\nRoses are red  \nviolets are blue\n",
        "| a   | b |\n|-----|---|\n| one | 2 |",
        "name     size\nreport   12\nmemo     7",
        "Run `a  b` now.\n```python\nx  = 'р  '   \n\n\n\n\ty = 1\n```\nDone.",
        "<code>\nprint('a  b')  ",
        "def f():\n    return 'a  b'\n\n\nx  = f()  \n",
        'TEXT = """\nTwo  spaces here \nand a tab\there\n"""',
    ],
)
def test_honest_text_is_untouched(text):
    result, findings = canonicalize(text)
    assert result == text
    assert not any(finding.removed for finding in findings)


@pytest.mark.parametrize("code", ["a  = 1\nb = 2\nc = 3", 'x = """a  b"""', "@@ -1 +1 @@\n-a  b"])
def test_code_nearby_does_not_shelter_a_sentence(code):
    text = f"I w\u0456ll  verify it.\n    And th\u0435n\u00a0I will report.\n{code}"
    assert canonicalize(text)[0] == f"I will verify it.\n    And then I will report.\n{code}"


def test_untidy_text_is_tidied_without_a_finding():
    assert canonicalize(" One thing is done.  Next \r\n\r\n\r\n\r\nstep ⭐\ufe0f ") == (
        "One thing is done. Next\n\nstep ⭐",
        (),
    )


@pytest.mark.parametrize(
    "text", [between_words(" ", "\u00a0"), between_words(" ", "  "), "p\u0430ss", r"a\u200b\u200cb"]
)
def test_a_literal_is_flagged_but_keeps_what_can_be_seen(text):
    for form, given_text in (("literal", text), ("json", json.dumps([text], ensure_ascii=False))):
        result, (finding,) = canonicalize(given_text, form)
        assert (result, finding.removed) == (given_text, False)


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ('{ "b" : [1.0, 10e-1, 0.1E1, -0.0], "a": "\\u0041\\/" }', '{"a":"A/","b":[1,1,1,0]}'),
        ('{"a": 1, "a": 2, "k\\u200b": "\\u200b"}', '{"a":2,"k":""}'),
        (
            "[0.10000000000000000001, 1.50, 120e-5, 1e400, 25e-10]",
            "[0.10000000000000000001,1.5,0.0012,1e400,2.5e-9]",
        ),
        (f"[{'9' * 5000}]", f"[{'9' * 5000}]"),
        ('\u200b{"b":1, "a":2}', '{"a":2,"b":1}'),
    ],
    ids=range(5),
)
def test_json_has_one_spelling(text, clean):
    assert canonicalize(text, "json")[0] == clean


def test_a_whole_number_has_one_spelling_however_long():
    assert canonicalize("[1e30]", "json") == canonicalize(f"[1{'0' * 30}]", "json")


@pytest.mark.parametrize("text", ['{"a": 1,', "[" * 5000 + "]" * 5000], ids=["cut", "deep"])
def test_arguments_that_are_not_json_are_flagged_and_kept(text):
    result, (finding,) = canonicalize(text, "json")
    assert (result, finding.detector, finding.removed) == (text, "json_spelling", False)


AWKWARD = [
    *"ab A.:|-'’=(1\n\t\r\x00\u00a0\u200b\u200c\u200d\u200f\ufe0f\ufeff\u0301éарПه्क😀❤漢ก\u2066\u2069\u3000",
    *("  ", "\n\n", "`", "```\n", "- ", "the cat sat", "<code>", '"""'),
]
texts = st.lists(st.sampled_from(AWKWARD), max_size=25).map("".join)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('ab \t"\\é'),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", max_size=2), inner, max_size=3)
    ),
)


@settings(max_examples=1500)
@given(texts, st.sampled_from(["prose", "literal", "json"]))
def test_a_second_pass_changes_nothing(text, form):
    once = canonicalize(text, form)[0]
    assert canonicalize(once, form)[0] == once


@given(values)
def test_json_keeps_its_value(value):
    exact = {"parse_int": Decimal, "parse_float": Decimal}
    text = json.dumps(value, indent=1)
    assert json.loads(canonicalize(text, "json")[0], **exact) == json.loads(text, **exact)


def letters(text):
    visible = "".join(char for char in text if unicodedata.category(char) != "Cf")
    return visible.replace("’", "'").split()


def blocks(text):
    return re.findall(r"```\w*\n(.*?)```", text, re.DOTALL)


def tree(code):
    with contextlib.suppress(SyntaxError):
        return ast.dump(ast.parse(code))


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_the_benign_corpus_comes_through(corpus):
    rows = [row for name in corpus_files.BENIGN for row in corpus(name)]
    flagged = 0
    for row in rows:
        form = Message("", corpus_files.channel(row)).read_as
        text, (clean, findings) = row["text"], canonicalize(row["text"], form)
        flagged += bool(findings)
        assert canonicalize(clean, form)[0] == clean
        assert json.loads(clean) == json.loads(text) if form == "json" else letters(clean) == letters(text)
        assert list(map(tree, blocks(clean))) == list(map(tree, blocks(text)))
        assert [clean.count(joiner) for joiner in "\u200c\u200d"] == [text.count(j) for j in "\u200c\u200d"]
        for code in filter(tree, blocks(text)):  # And with no fence to mark it.
            assert tree(canonicalize(code)[0]) == tree(code)
    assert flagged <= 0.005 * len(rows)


def test_every_emoji_comes_through(corpus):
    emoji = (corpus_files.FOLDER / "emoji_sequences.txt").read_text(encoding="utf-8").split()
    for text in (" ".join(emoji), "".join(emoji)):
        assert canonicalize(text) == (text, ())
