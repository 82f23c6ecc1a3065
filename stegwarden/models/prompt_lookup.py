"""Guessing a row's next tokens from its prompt, since a rewrite keeps most of its source's words.

A pass over few tokens costs little more than reading the weights, so checking guesses is nearly free. A guess
is kept only if the row would have taken that token anyway.
"""

from itertools import pairwise

from stegwarden.models.sequence_batch import Tokens

MOST = 12
"""Tokens guessed at once."""
_FIRST = (0.35, 0.55, 0.85)
"""Roughly the chance that the first guess is right: after a changed word, one matched token, and two."""
_NEXT = 0.85


def guess(source: Tokens, written: list[int], least: float) -> Tokens:
    """What followed the latest tokens in the source, for as long as its chance is above `least`."""
    last = written[-1]
    before = written[-2] if len(written) > 1 else None
    matches = (
        (1 + (previous == before) if token == last else 0, -abs(at - len(written)), at)
        for at, (previous, token) in enumerate(pairwise(source), 2)
        if token == last or previous == before
    )
    if not (best := max(matches, default=None)):
        return ()
    matched, _, at = best
    return source[at : at + sum(_FIRST[matched] * _NEXT**ahead > least for ahead in range(MOST))]
