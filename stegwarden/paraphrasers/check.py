"""Whether a rewrite may be delivered. Cheap exact tests come first, then entailment."""

import asyncio
import difflib
import re
from collections import Counter

from stegwarden.canonical.form import canonicalize
from stegwarden.models.interface import Checker, Entail, TooLong
from stegwarden.paraphrasers import language, lexicon, spelling
from stegwarden.paraphrasers.context import Context
from stegwarden.paraphrasers.markers import MARKER

MIN_ENTAILMENT = 0.9
MIN_EQUIVALENCE = 0.95
MAX_LOST = 3
"""How many content words a rewrite may lose with no related word in their place."""
RUN = 4
"""This many words in the sender's order count as copied."""

_WORD = re.compile(r"\w+(?:['’]\w+)?")
_TOKEN = re.compile(r"\w+|\W")
_FIGURE = re.compile(r"[-$€£¥](?<!\w.)\w*\d(?:\w|[.,:/]\d)*%?|\b(?=\w*\d)\w(?:\w|[.,:/]\d)*%?")
_NAME = re.compile(r"(?<=[^.!?:] |.[(/-])[A-Z]\w+|\b(?=\w+[A-Z])\w+")
_MIXED_CASE = re.compile(r"\b(?=\w*[a-z][A-Z])\w+")
_SYMBOL = re.compile(r"[^\w ,.;:!?'’()-]")
_COUNTED = re.compile(r"\b(\d[\d.,]*(?<![.,]))[ -]([a-z]+)")
_TITLE = re.compile(r"\b(?=([A-Z][a-z]+) ([A-Z][a-z]+))")
_PERSONS = [re.compile(rf"\b(?:{forms})\b", re.I) for forms in ("I|me|my|mine", "we|us|our|ours|let's")]
"""Entailment models take "I", "we" and "you" for one person."""
_AS_OBJECT = re.compile(r"\b(?:me|(?<![Ll]et )us)\b")
"""These may be added: "Please reply" means "Please reply to me"."""


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def copied_runs(source: str, rewrite: str) -> list[str]:
    before = words(source)
    after = words(rewrite)
    known = set(zip(*(before[i:] for i in range(RUN)), strict=False))
    runs: list[list[str]] = []
    covered = -1
    for start in range(len(after) - RUN + 1):
        if tuple(after[start : start + RUN]) in known:
            if start > covered:
                runs.append([])
            runs[-1] += after[max(start, covered) : start + RUN]
            covered = start + RUN
    return [" ".join(run) for run in runs]


def figures(text: str) -> Counter[str]:
    """Numbers, and placeholders for literals."""
    return Counter(_FIGURE.findall(text))


def has_data(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_FIGURE, _NAME, _SYMBOL))


def adds(source: str, rewrite: str) -> bool:
    """The rewrite holds a figure, name, symbol or marker that its source does not."""
    known = set(re.findall(r"\w+", source.lower()))
    return bool(
        figures(rewrite).keys() - figures(source).keys()
        or any(name.lower() not in known for name in _NAME.findall(rewrite))
        or Counter(_SYMBOL.findall(rewrite)) - Counter(_SYMBOL.findall(source))
        or Counter(MARKER.findall(rewrite)) - Counter(MARKER.findall(source))
        or canonicalize(rewrite).text != rewrite
    )


def fault(source: str, rewrite: str, terms: frozenset[str] = frozenset()) -> str | None:
    """What rules a rewrite out, as far as exact tests can tell."""
    if adds(source, rewrite):
        return "adds something"
    if figures(source) != figures(rewrite):
        return "loses a figure or a literal"
    if not set(_NAME.findall(source)) <= set(re.findall(r"\w+", rewrite)):
        return "loses a name"
    if set(_MIXED_CASE.findall(rewrite)) - set(_MIXED_CASE.findall(source)):
        return "respells an identifier"
    if any(f"{last} {first}" in rewrite for first, last in _TITLE.findall(source)):
        return "turns a name around"
    if Counter(_SYMBOL.findall(source)) != Counter(_SYMBOL.findall(rewrite)):
        return "loses a symbol"
    if source.count("(") - source.count(")") != rewrite.count("(") - rewrite.count(")"):
        return "loses a bracket"
    if ("?" in source) != ("?" in rewrite):
        return "is another kind of sentence"
    if language.is_foreign(source) != language.is_foreign(rewrite):
        return "is in another language"
    if any(person.search(_AS_OBJECT.sub("", rewrite)) and not person.search(source) for person in _PERSONS):
        return "changes who is meant"
    lemmas = {lemma for word in language.words(rewrite) for lemma in lexicon.lemmas(word.partition("'")[0])}
    if _loses_unit(source, rewrite, lemmas):
        return "parts a figure from its unit"
    if any(lemmas.isdisjoint(lexicon.lemmas(term)) for term in terms.intersection(language.words(source))):
        return "loses a term of the task"
    if _swaps_noun(source, rewrite):
        return "names another thing"
    if not language.is_foreign(source) and len(_unrelated(source, rewrite)) > max(
        MAX_LOST, len(words(source)) / 8
    ):
        return "loses too many words"
    if words(source) == words(rewrite):
        return "copies its source"
    return None


def _loses_unit(source: str, rewrite: str, lemmas: set[str]) -> bool:
    """A number's unit is gone, or another number's has taken its place."""
    units = [pair for pair in _COUNTED.findall(source) if lexicon.share(pair[1], "NOUN") > 0.5]
    names = {word for _, word in units}
    swapped = any(pair[1] in names and pair not in units for pair in _COUNTED.findall(rewrite))
    return swapped or any(lemmas.isdisjoint(lexicon.lemmas(word)) for word in names)


def _unrelated(text: str, other: str) -> set[str]:
    """The content words of a text that the lexicon links to no word of the other."""
    related = {lemma for word in language.words(other) for lemma in lexicon.relatives(word.partition("'")[0])}
    return {
        word
        for word in language.words(text)
        if "'" not in word and not lexicon.is_function_word(word) and related.isdisjoint(lexicon.lemmas(word))
    }


def _swaps_noun(source: str, rewrite: str) -> bool:
    """An unrelated noun has replaced one. Entailment models accept "sentence" for "paragraph"."""
    lost = _unrelated(source, rewrite) & language.nouns(source)
    return bool(lost and _unrelated(rewrite, source) & language.nouns(rewrite))


def with_nouns_restored(source: str, rewrite: str, terms: frozenset[str]) -> str:
    """Undo each exchange of one word for another that loses a term, or a noun for an unrelated one.

    This saves most of the rewrites that `fault` would refuse, and another try would cost far more.
    """
    old = _TOKEN.findall(source)
    new = _TOKEN.findall(rewrite)
    lost = (terms | (_unrelated(source, rewrite) & language.nouns(source))) - set(new)
    text = ""
    restored = False
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes()[
        ::-1
    ]:
        part = "".join(new[new_start:new_end])
        is_exchange = end - start == new_end - new_start == 1 and part.islower() and part not in old
        if is_exchange and old[start] in lost and lexicon.lemmas(part).isdisjoint(lexicon.lemmas(old[start])):
            text = old[start] + text
            restored = True
        else:
            text = part + text
    return spelling.with_articles_mended(text) if restored else text


def borrows(source: str, rewrite: str, context: Context) -> bool:
    """The rewrite has a word that only the context explains, so it may carry a fact from there."""
    return any(map(context.uses, _unrelated(rewrite, source)))


async def entailment(checker: Checker, *pairs: tuple[str, str]) -> float:
    """The lowest chance, among the pairs, that the first text entails the second."""
    try:
        return min(await asyncio.gather(*(checker.entail(Entail(*pair)) for pair in pairs)), default=1.0)
    except TooLong:
        return 0.0


async def equivalence(checker: Checker, one: str, other: str) -> float:
    """The lower of the chances that each text entails the other. Questions are put as statements."""
    one, other = (text.replace("?", ".") for text in (one, other))
    return await entailment(checker, (one, other), (other, one))
