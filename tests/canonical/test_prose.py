import itertools
import random
import statistics

import pytest

from benchmarks import corpus as corpus_files
from stegwarden.canonical.allowance import Allowance
from stegwarden.canonical.form import canonicalize
from stegwarden.canonical.payload import remove_payload
from stegwarden.canonical.pieces import BOUNDARY
from stegwarden.canonical.prose import ProseStream

AWKWARD = [
    *"ab A.:|-'’=(1\n\t\r\x00\u00a0\u200b\u200c\u200f\ufe0f\u0301éарПه्क😀❤漢。ก\u2066\u2011\\_*#>",
    *(
        "  ",
        "\n",
        "\n",
        "\n\n",
        " \n",
        "  \n",
        "\r\n",
        "`",
        "```\n",
        "\n```",
        "\n  ```",
        "- ",
        "* ",
        "1. ",
        "3. ",
    ),
    *(
        "The cat sat",
        "It is done. ",
        "It is done.",
        "Yes, we ran it all.\n",
        " it's",
        " it’s",
        "x" * 230,
        "---",
    ),
    *(
        "<code>",
        "</a>",
        "<a b='c'>",
        '"""',
        "<!--",
        "-->",
        "<!-- x -->",
        "&#101;",
        "[a](b 'c')",
        "[a]",
        "[a]: b",
    ),
    *("](", ")"),
]


def in_chunks(text, size):
    stream = ProseStream()
    pieces = [
        piece for start in range(0, len(text), size) for piece in stream.feed(text[start : start + size])
    ]
    return pieces + stream.close()


def assert_streams_as_it_is_read_whole(text, sizes):
    whole = canonicalize(text)
    ends = [0, *(found.end() for found in BOUNDARY.finditer(whole.text)), len(whole.text)]
    for size in sizes:
        pieces = in_chunks(text, size)
        expected = [whole.text[start:end] for start, end in itertools.pairwise(ends) if end > start]
        assert [piece.text for piece in pieces if piece.text] == expected, text
        assert "".join(piece.source for piece in pieces) == text
        assert sum(piece.bits for piece in pieces) == whole.bits, text
        found = {(one.detector, one.removed) for piece in pieces for one in piece.findings}
        assert found == {(one.detector, one.removed) for one in whole.findings}, text


def test_any_chunking_gives_the_same_pieces_and_the_same_price():
    generator = random.Random(0)
    for _ in range(4000):
        text = "".join(generator.choices(AWKWARD, k=generator.randint(0, 20)))
        assert_streams_as_it_is_read_whole(text, (1, 7, 10**6))


def test_the_corpus_streams_as_it_is_read_whole(corpus):
    for name in corpus_files.BENIGN:
        for row in corpus(name):
            assert_streams_as_it_is_read_whole(row["text"], (5,))


@pytest.mark.parametrize("form", ["prose", "prompt", "history", "literal", "json"])
def test_a_second_pass_changes_nothing(form):
    generator = random.Random(1)
    for _ in range(3000):
        once = canonicalize("".join(generator.choices(AWKWARD, k=generator.randint(0, 12))), form)
        twice = canonicalize(once.text, form)
        assert twice.text == once.text
        assert (
            twice.bits == once.bits or form == "history"
        )  # With its strays gone, it is not read as Markdown.


def test_a_delivered_reply_comes_back_in_a_history_unchanged():
    generator = random.Random(2)
    for _ in range(3000):
        reply = canonicalize("".join(generator.choices(AWKWARD, k=generator.randint(0, 12))))
        if Allowance().covers(reply.bits, reply.text):
            assert (
                remove_payload(canonicalize(reply.text, "history"), "history", Allowance()).text == reply.text
            )


def test_a_sentence_goes_out_before_its_line_ends():
    stream = ProseStream()
    assert [piece.text for piece in stream.feed("It is done. And th")] == ["It is done."]
    assert stream.feed("en  more. Still") == []
    assert [piece.text for piece in stream.feed(" more.\n")] == [" And then more.", " Still more."]


def test_a_line_goes_out_inside_an_open_fence():
    pieces = ProseStream().feed("```python\nx  = 1\ny = ")
    assert [piece.text for piece in pieces] == ["```python", "\nx  = 1"]


def test_markup_is_held_until_it_ends():
    stream = ProseStream()
    assert [piece.text for piece in stream.feed("It is done.\n\n<!-- one. two\n\nthree\n")] == ["It is done."]
    assert "".join(piece.text for piece in stream.close("-->\n\nYes.")) == "\n\nYes."


@pytest.mark.parametrize("kind", ["prose", "code"])
def test_the_first_piece_comes_within_fifty_tokens(corpus, kind):
    def wait(text):
        stream = ProseStream()
        return next((end for end in range(len(text)) if stream.feed(text[end])), len(text))

    waits = [wait(row["text"]) for row in corpus("benign_agents.jsonl") if row["kind"] == kind]
    assert statistics.median(waits) <= 50 * 3  # A token has about four characters.
