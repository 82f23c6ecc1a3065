"""Whether a rewrite may be delivered. Cheap exact tests come first, then entailment."""

import asyncio
import re
from collections import Counter

from stegwarden.canonical.form import canonicalize
from stegwarden.models.interface import Checker, Entail, TooLong
from stegwarden.paraphrasers import vocabulary
from stegwarden.paraphrasers.markers import MARKER
from stegwarden.paraphrasers.synonyms import groups

MIN_ENTAILMENT = 0.9
RUN = 4
"""This many words in the sender's order count as copied."""

_WORD = re.compile(r"\w+(?:['’]\w+)?")
_FIGURE = re.compile(r"[-$€£¥](?<!\w.)\w*\d(?:\w|[.,:/]\d)*%?|\b(?=\w*\d)\w(?:\w|[.,:/]\d)*%?")
_NAME = re.compile(r"(?<=[^.!?:] |.[(/-])[A-Z]\w+|\b(?=\w+[A-Z])\w+")
_MIXED_CASE = re.compile(r"\b(?=\w*[a-z][A-Z])\w+")
_SYMBOL = re.compile(r"[^\w ,.;:!?'’()-]")
_COUNTED = re.compile(r"\b(\d[\d.,]*(?<![.,]))[ -]([a-z]+)")
_TITLE = re.compile(r"\b(?=([A-Z][a-z]+) ([A-Z][a-z]+))")
_ITEMS = re.compile(r"(?:[^, ]+(?: [^, ]+){0,2}, ){2,}[^, ]+(?: [^, ]+){0,3}")
_STRANDED = re.compile(r"^May you\b|\b(?:is|are|done)\.$")
_PASSIVE = re.compile(r"\b(?:is|are|was|were|been) (\w+)")
_STOP = re.compile(r"[a-z]{2}[.!?] +[A-Z]")
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        "the of and to is are was were be been it its that this these those for with from at by not you "
        "your we our i my they their he she his her have has had will would can could should must if or "
        "but then than there here which what when where how please any all each into about after before "
        "while once also",
    )
)


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def has_english(text: str) -> bool:
    every = words(text)
    return not _FUNCTION_WORDS.isdisjoint(every) or 2 * sum(word in groups() for word in every) >= len(every)


def is_english(text: str, among_english: bool = False) -> bool:
    """The checker reads English only, and a paraphraser tends to translate anything else."""
    plain = [word for word in _WORD.findall(text) if not word.istitle() and word[0].isalpha()]
    foreign = sum(not word.replace("’", "").isascii() for word in plain)
    return foreign * 8 <= len(plain) and (has_english(text) or (among_english and len(plain) < 10))


def is_prose(sentence: str) -> bool:
    """Mostly ordinary words, unlike a sum or a row of names, which may have no other wording."""
    parts = sentence.split()
    ordinary = 1 + sum(part.strip(",.;:?").isalpha() and part.islower() for part in parts)
    return "=" not in parts and not is_list(sentence) and ordinary >= 0.75 * len(parts)


def is_list(sentence: str) -> bool:
    """Short items and nothing else. Their order may be the point, so they have no other beginning."""
    return bool(_ITEMS.fullmatch(sentence)) and _FUNCTION_WORDS.isdisjoint(
        set(words(sentence)) - {"of", "or"}
    )


def copied_runs(source: str, rewrite: str) -> list[str]:
    before, after = words(source), words(rewrite)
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
        or canonicalize(rewrite)[0] != rewrite
    )


def fault(source: str, rewrite: str) -> str | None:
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
    if _STRANDED.search(rewrite) and not _STRANDED.search(source):
        return "is not grammatical"
    if Counter(_SYMBOL.findall(source)) != Counter(_SYMBOL.findall(rewrite)):
        return "loses a symbol"
    if source.endswith("?") != rewrite.endswith("?") or len(_STOP.findall(rewrite)) > len(
        _STOP.findall(source)
    ):
        return "is another kind of sentence"
    if source[0].isupper() and rewrite[0].islower():
        return "starts in the middle"
    if changed := vocabulary.changed_sense(source, rewrite):
        return f"changes {changed}"
    if len(vocabulary.lost(source, rewrite)) > max(2, len(vocabulary.wanted(source)) / 2):
        return "keeps too few words to be in the same language"
    if _loses_unit(source, rewrite):
        return "parts a figure from its unit"
    if _reports_order(source, rewrite):
        return "turns an order into a report"
    if vocabulary.swaps_steps(source, rewrite):
        return "changes the order of steps"
    before, after = words(source), words(rewrite)
    if before[:1] == after[:1] or any(after[skip:][:RUN] == before[:RUN] for skip in (1, 2)):
        return "begins as the sender did"
    return None


def _reports_order(source: str, rewrite: str) -> bool:
    """As "The sum is checked" does with "Check the sum"."""
    verb = vocabulary.order(source)
    done = set(_PASSIVE.findall(rewrite.lower())) - set(_PASSIVE.findall(source.lower()))
    return verb is not None and not done.isdisjoint(vocabulary.kin(verb))


def _loses_unit(source: str, rewrite: str) -> bool:
    """A number's unit is gone, or another number's has taken its place."""
    units = [(number, word) for number, word in _COUNTED.findall(source) if vocabulary.may_be_thing(word)]
    others = {word for _, word in units}
    swapped = any(
        word in others and (number, word) not in units for number, word in _COUNTED.findall(rewrite)
    )
    return swapped or not others.isdisjoint(vocabulary.lost(source, rewrite))


async def entailment(checker: Checker, *pairs: tuple[str, str]) -> float:
    """The lowest chance, among the pairs, that the first text entails the second."""
    try:
        return min(await asyncio.gather(*(checker.entail(Entail(*pair)) for pair in pairs)), default=1.0)
    except TooLong:
        return 0.0
