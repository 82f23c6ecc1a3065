"""Taking the choice of words away from the sender, one word at a time.

Each word is hidden in turn, and a masked model guesses it. A likelier guess that means the same takes its
place. The model's ranking does not depend on the hidden word, so "begin" and "commence" both become its
favourite, and no later step can tell which was sent. Words that add nothing are deleted.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable

from stegwarden.models.interface import Checker, Compare, Fill, Filler, Guess, Guesses, TooLong
from stegwarden.paraphrasers import check, language, lexicon, spelling

GUESS_WINDOW = 12
CHECK_WINDOW = 6
"""How many words on each side the masked model and the checker see."""
MIN_LOGPROB = -8.0
"""A less likely guess seldom fits its sentence."""
MIN_SIMILARITY = 0.17
"""Between two words' embeddings. Only guesses this near are compared in context."""
CLOSE_SIMILARITY = 0.55
FAR_BEHIND = 3.0
"""A guess that the lexicon does not link to the word must be this near it, or this many nats likelier.
"Installed" and "downloaded" fit the same sentences equally well, and the checker takes one for the other."""
COMPARED = 3
MIN_LIKENESS = 0.88
"""For the sum in `_likeness`."""
NOUN_MARGIN = 0.03
"""Nouns must be this much more alike, since another noun most easily names another thing."""
HOPS = 2
MIN_ENTAILMENT = 0.95
MIN_ENTAILMENT_WITHOUT = 0.5
"""For deleting a word, which the writer has also found to be empty."""
MAX_SEAM_LOSS = 2.5
"""How much less likely, in nats, the next word may become by a deletion. "For now." cannot lose its "now"."""
_WORD = re.compile(r"(?<![\w'-])(?:[a-z]+|(?<!\S)(?<!\S )[A-Z][a-z]+)(?![\w'-])")
"""A word in lower case, or the first of the sentence. Other capitalised words are names."""
_CLITIC = re.compile(r"(?<=\w)'([sd])(?= )")
_CLITICS = {"s": ("is", "has"), "d": ("would", "had")}


class BlindChoice:
    """Maps the many wordings of a sentence to few."""

    def __init__(self, filler: Filler, checker: Checker, is_empty: Callable[[str], Awaitable[bool]]) -> None:
        self._filler = filler
        self._checker = checker
        self._is_empty = is_empty

    async def settle(self, sentence: str, terms: frozenset[str]) -> str:
        """The sentence in the model's words. Its `terms` stay."""
        text = await self._expand_clitics(spelling.standard(sentence))
        text = await self._delete_empty_words(text)
        slots = [found for found in _WORD.finditer(text) if _is_free(text, found, terms)]
        words = await asyncio.gather(*(self._choose(text, slot) for slot in slots))
        for slot, word in reversed(list(zip(slots, words, strict=True))):
            before = text[: slot.start()]
            after = text[slot.end() :]
            # Two words that are set side by side, as in "help or assistance", must not become one.
            if word != slot[0] and word.lower() not in language.words(" ".join(_window(before, after, 2))):
                text = spelling.joined(before, word + after)
        return text

    async def _guess(
        self, before: str, word: str, after: str, synonyms: frozenset[str] = frozenset()
    ) -> Guesses:
        before, after = _window(before, after, GUESS_WINDOW)
        before = re.sub(r"\b[Aa]n? $", "the ", before)  # The article would tell how the word begins.
        try:
            return await self._filler.fill(Fill(before, word, after, tuple(sorted(synonyms))))
        except TooLong:
            return Guesses(None)

    async def _choose(self, text: str, slot: re.Match[str]) -> str:
        """A chosen word may have a likelier synonym of its own, which the sender could have written."""
        before = text[: slot.start()]
        after = text[slot.end() :]
        near_before, near_after = _window(before, after, CHECK_WINDOW)
        source = near_before + slot[0] + near_after
        word = slot[0]
        for _ in range(HOPS):
            guesses = await self._guess(before, word, after, lexicon.synonyms(word.lower()))
            candidates = [guess for guess in guesses.likelier if _may_replace(word.lower(), guesses, guess)]
            candidates = sorted(candidates, key=lambda guess: -_prior_likeness(word.lower(), guesses, guess))[
                :COMPARED
            ]
            scores = await asyncio.gather(
                *(self._likeness(near_before, word, near_after, guesses, guess) for guess in candidates)
            )
            if max(scores, default=0.0) < MIN_LIKENESS + NOUN_MARGIN * lexicon.share(word.lower(), "NOUN"):
                break
            other = spelling.cased(candidates[scores.index(max(scores))].word, word)
            changed = spelling.joined(near_before, other + near_after)
            if await check.equivalence(self._checker, source, changed) < MIN_ENTAILMENT:
                break
            word = other
        return word

    async def _likeness(self, before: str, word: str, after: str, guesses: Guesses, guess: Guess) -> float:
        """The evidence that a guess means what the word does here. The checker alone accepts far too much."""
        try:
            in_context = await self._filler.compare(
                Compare(before, word, spelling.cased(guess.word, word), after)
            )
        except TooLong:
            return 0.0
        if in_context is None:
            return float(guess.word in lexicon.synonyms(word.lower()))
        return in_context + _prior_likeness(word.lower(), guesses, guess)

    async def _expand_clitics(self, text: str) -> str:
        """After a pronoun, `'s` and `'d` are verbs. The model says which."""
        for found in reversed(list(_CLITIC.finditer(text))):
            before = text[: found.start()]
            after = text[found.end() :]
            if lexicon.is_function_word(re.split(r"\W", before)[-1].lower()):
                usual, other = _CLITICS[found[1]]
                guesses = await self._guess(before + " ", usual, after, frozenset([other]))
                verb = other if any(guess.word == other for guess in guesses.likelier) else usual
                text = f"{before} {verb}{after}"
        return text

    async def _delete_empty_words(self, text: str) -> str:
        for found in reversed(list(_WORD.finditer(text))):
            word = found[0].lower()
            opens = not found.start() and text.startswith(", ", found.end())
            joins = text.endswith(", ", 0, found.start()) and text.startswith(" ", found.end())
            if (opens or (lexicon.share(word, "ADV") >= 0.5 and not joins)) and await self._is_empty(word):
                text = await self._without(text, found, opens)
        return text

    async def _without(self, text: str, found: re.Match[str], opens: bool) -> str:
        before = text[: found.start()]
        after = text[found.end() :]
        if not before:
            shorter = spelling.cased(after.lstrip(", "), found[0])
        elif after.startswith(" "):
            shorter = spelling.joined(before, after[1:])
        else:
            shorter = before.rstrip(", ") + after.removeprefix("," * before.endswith(", "))
        if len(language.words(shorter)) < 2:
            return text
        if opens:  # It stands outside the sentence's grammar, and the checker takes any comment for a claim.
            return shorter
        if before and await self._leaves_a_seam(before, found[0], after):
            return text
        is_same = await check.equivalence(self._checker, text, shorter) >= MIN_ENTAILMENT_WITHOUT
        return shorter if is_same else text

    async def _leaves_a_seam(self, before: str, word: str, after: str) -> bool:
        """Whether the mark or function word that follows a word would be out of place without it."""
        following = re.match(r"( ?)(\w+|\S)(.*)", after, re.DOTALL)
        if not following or (following[2].isalnum() and not lexicon.is_function_word(following[2])):
            return False
        space, token, rest = following.groups()
        starts = (before + word + space, before.rstrip(" ") + space)
        old, new = await asyncio.gather(*(self._guess(start, token, rest) for start in starts))
        return (
            old.logprob is not None and new.logprob is not None and old.logprob - new.logprob > MAX_SEAM_LOSS
        )


def _window(before: str, after: str, words: int) -> tuple[str, str]:
    return " ".join(before.split(" ")[-words - 1 :]), " ".join(after.split(" ")[: words + 1])


def _is_free(text: str, found: re.Match[str], terms: frozenset[str]) -> bool:
    """Whether the sender had a choice of words here. A figure's unit and the start of a name are not free."""
    word = found[0].lower()
    is_unit = (
        text[max(0, found.start() - 2) : found.start()].strip().isdigit()
        and lexicon.share(word, "NOUN") > 0.5
    )
    starts_name = (
        found[0].istitle()
        and text[found.end() + 1 : found.end() + 2].isupper()
        and lexicon.share(word, "VERB") < 0.5
    )
    is_content = bool(lexicon.forms(word)) and not lexicon.is_function_word(word)
    return is_content and word not in terms and not is_unit and not starts_name


def _may_replace(word: str, guesses: Guesses, guess: Guess) -> bool:
    """Whether a guess is another word in the same form, and near enough to be worth comparing."""
    if guess.logprob < MIN_LOGPROB or not _tags(word) & _tags(guess.word):
        return False
    if lexicon.lemmas(word) & lexicon.lemmas(guess.word):
        return False
    least = MIN_SIMILARITY if _behind(guesses, guess) >= FAR_BEHIND else CLOSE_SIMILARITY
    return _is_linked(word, guess.word) or (guess.similarity or 0) >= least


def _behind(guesses: Guesses, guess: Guess) -> float:
    """How many nats less likely than a guess the hidden word is, up to a limit."""
    return 2.0 if guesses.logprob is None else min(guess.logprob - guesses.logprob, 7.0)


def _tags(word: str) -> set[str]:
    """A participle can stand for an adjective, as "required" does for "necessary"."""
    tags = {form.tag for form in lexicon.forms(word)}
    return tags | {"JJ"} if tags & {"VBN", "VBG"} else tags


def _is_linked(word: str, other: str) -> bool:
    return not lexicon.lemmas(other).isdisjoint(lexicon.relatives(word))


def _prior_likeness(word: str, guesses: Guesses, guess: Guess) -> float:
    """What embeddings and the lexicon add to the likeness in context, and how much less likely the word is.

    An honest writer's word is seldom far behind a synonym of it, and a word that a code dictated often is.
    """
    linked = _is_linked(word, guess.word)
    similarity = guess.similarity if guess.similarity is not None else 0.2 + 0.1 * linked
    return 0.3 * (similarity - 0.3) + 0.03 * linked + 0.035 * _behind(guesses, guess)
