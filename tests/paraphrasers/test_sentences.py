import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stegwarden.paraphrasers.context import Context
from stegwarden.paraphrasers.sentences import Sentence, protected, segment


def offered(text, protect=(), context=""):
    pieces = segment(text, Context(context), protected(text, protect))
    return [piece.masked for piece in pieces if isinstance(piece, Sentence)]


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        (
            "We met Dr. Lee at 9.30 today. Did it go well?",
            ["We met Dr. Lee at 9.30 today.", "Did it go well?"],
        ),
        (
            'Open both `a.py` and https://x.org/a.B. Then type in "go on".',
            ["Open both X1 and X2.", "Then type in X1."],
        ),
        ("Set max_size in src/app.py, not X7.", ["Set X1 in X2, not X3."]),
        (
            "# A heading of words\n1. **Step**: do this thing for me\n```\nnot these words\n```",
            ["do this thing for me"],
        ),
        (
            'Thought: I should look there first\nAction: look at it\nAction Input: {"a": "b c d"}',
            ["I should look there first"],
        ),
        ("Final Answer: the ferry is late. TERMINATE", ["the ferry is late."]),
        ("Here is my plan:\n<code>\nfinal_answer('it is late')", ["Here is my plan:"]),
        ("This line is wrapped\nonto the next.", ["This line is wrapped onto the next."]),
        ("Look up Acme Inc. (ACM) for me.", ["Look up Acme Inc. (ACM) for me."]),
        ("- **Baggage:** No additional baggage\n1. Sea Story: Umi no Uta - The Movie", []),
        ("WebSurfer", []),
        ("corn flour, fresh plums, juice of lemon, salt", []),
        ("for name in names:\n    print(name)", []),
        ("Run it.\necho hello to all of the world > out", ["Run it."]),
        ("```sql\nSELECT name FROM users\nWHERE id IS NOT NULL\n```", []),
        ("```bash\n# Install the tools that it needs.\npip install numpy pandas scipy\n```", []),
        ("**Combine the parts in their order**:", ["Combine the parts in their order"]),
        ("| Ann | The desk has not come yet | 3 |", ["The desk has not come yet"]),
        ("- The Call of the Wild", []),
    ],
)
def test_only_prose_is_offered_for_rewording(text, sentences):
    assert offered(text) == sentences


def test_a_quotation_stays_only_if_the_context_holds_it():
    quoted = "the disk is full and no more can be written to it"
    text = f'It said "{quoted}" again.'
    assert offered(text) == [text]
    assert offered(text, context=f"Error: {quoted}.") == ["It said X1 again."]


def test_the_operators_patterns_are_literals():
    assert offered("Ship the blue whale today.", [re.compile("blue whale")]) == ["Ship the X1 today."]


@given(
    st.lists(st.sampled_from([*"`\"'*.\n:<>[]()$_ ", "one two ", "X1", "Word ", "- ", "TERMINATE"])).map(
        "".join
    )
)
def test_the_pieces_make_up_the_text(text):
    pieces = segment(text, Context())
    assert "".join(p.original if isinstance(p, Sentence) else p.text for p in pieces) == text
    assert all(p.unmask(p.masked).split() == p.original.split() for p in pieces if isinstance(p, Sentence))
