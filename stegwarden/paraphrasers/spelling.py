"""One fixed way to spell and punctuate what English lets a writer put in several. It needs no model."""

import re

from stegwarden.paraphrasers import language, lexicon

_NOT = re.compile(r"\b(?!ain')(\w+)n't\b( (?:I|you|we|they|he|she|it|there)\b)?", re.I)
_STEMS = {"wo": "will", "sha": "shall", "ca": "can"}
_CLITIC = re.compile(r"(?<=\w)'(ll|ve|re|m)\b|(?<=\b[Ll]et)'(s)\b")
_IN_FULL = {"ll": " will", "ve": " have", "re": " are", "m": " am", "s": " us"}
_OPTIONAL_COMMA = re.compile(r",(?= (?:and|but|or|so|because|which|while)\b)")
_PAUSE = re.compile(r"(?<=[a-z]{2})(?: - | ?(?:--|[–—]) ?)(?=[a-zI]+ [a-z]+ )")
_VOWEL_SOUND = re.compile(r"[aei]|o(?!n[ce])|u(?![bnrst][aeio]|k)|uni[mn]|un[aeo]|hour|hon[eo]", re.I)


def standard(sentence: str) -> str:
    """`'s` and `'d` are left, since it takes a model to tell "is" from "has"."""
    text = re.sub(r"(?<=\w)’(?=\w)", "'", _sentence_case(sentence))
    text = _NOT.sub(_negation, text)
    text = _CLITIC.sub(lambda found: _IN_FULL[found[1] or found[2]], text).replace(" can not ", " cannot ")
    if "=" not in text:  # There a dash may be a minus.
        text = _PAUSE.sub("; ", text)
    return re.sub(r"(?<=[a-z])(?:!+|\.{2,}|…)$", ".", text)


def without_optional_commas(sentence: str) -> str:
    """For a writer to read, which puts back the commas that it thinks are needed."""
    return _OPTIONAL_COMMA.sub("", sentence)


def _negation(found: re.Match[str]) -> str:
    verb = cased(_STEMS.get(found[1].lower(), found[1]), found[1])
    return f"{verb}not" if verb.lower() == "can" and not found[2] else f"{verb}{found[2] or ''} not"


def _sentence_case(sentence: str) -> str:
    """Capitals on nearly every word would make each a name, which no rewrite may change."""
    if re.search(r"\b[a-z][A-Z]+ [A-Z]", sentence) and not re.search(r"\b[a-z]{2}", sentence):
        return re.sub(r"\b(?!X\d)\w+", lambda word: word[0].swapcase(), sentence)
    known = [word for word in language.WORD.findall(sentence)[1:] if _is_ordinary(word)]
    content = [word for word in known if not lexicon.is_function_word(word.lower())]
    is_odd = len(known) > len(content) >= 2 and not any(word.islower() for word in content)
    # "Go to New York City." has its function words in lower case, and only a few names.
    if not is_odd or (len(content) < language.MIN_PROSE_WORDS and any(word.islower() for word in known)):
        return sentence
    return capital(language.WORD.sub(lambda w: w[0].lower() if _is_ordinary(w[0]) else w[0], sentence))


def _is_ordinary(word: str) -> bool:
    stem = re.split("['’]", word)[0]
    return stem != "I" and word != "TERMINATE" and lexicon.is_english(stem.lower())


def cased(text: str, like: str) -> str:
    return capital(text) if like[:1].isupper() else text


def capital(text: str) -> str:
    """A word such as iOS stays as it is."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text


def joined(before: str, after: str) -> str:
    """Two parts of a sentence, with "a" or "an" at the end of the first as the second needs."""
    article = re.search(r"\b([Aa])n? $", before)
    if not article:
        return before + after
    return f"{before[: article.start()]}{article[1]}{'n' * bool(_VOWEL_SOUND.match(after))} {after}"


def with_articles_mended(sentence: str) -> str:
    return re.sub(r"\b([Aa]n? )([a-z]{3,})", lambda found: joined(found[1], found[2]), sentence)
