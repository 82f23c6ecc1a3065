"""Telling natural language from code and data by its content, whatever markup stands around it."""

import ast
import re
import warnings

from stegwarden.paraphrasers import lexicon

MIN_PROSE_WORDS = 5
BYTES_PER_FUNCTION_WORD = 12
"""English prose has about one function word in this many bytes."""
MAX_PARSED_CHARS = 100_000
WORD = re.compile(r"(?<!\w)[^\W\d_]+(?:['’][^\W\d_]+)?(?!\w)")
FILE_NAME = re.compile(r"(?<![\w./\\~-])[\w./\\~-]{0,200}\w\.[A-Za-z][A-Za-z0-9]{0,7}(?![\w/])")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_DETERMINED = re.compile(r"\b(?:the|an?|these|those|my|your|its|our|their|each) ([a-z]+)")
_COMMAND = re.compile(r"\s*(?:\$ )?[a-z][\w.-]* (?:.* )?(?:[|>]|>>|&&|<<\S*|--?[a-z][\w-]*)(?: |=|$)")
_STATEMENT_END = re.compile(r"[;{}]\s*$")


def words(text: str) -> list[str]:
    return WORD.findall(text.lower())


def nouns(text: str) -> set[str]:
    """Its words that are nearly always nouns, and those that can be one and follow a determiner."""
    determined = {word for word in _DETERMINED.findall(text.lower()) if lexicon.share(word, "ADJ") < 0.5}
    return {
        word for word in words(text) if lexicon.share(word, "NOUN") >= (0.05 if word in determined else 0.85)
    }


def is_unspaced(text: str) -> bool:
    """As Chinese or Thai, where what looks like one word is many."""
    return any(len(word) > 8 and not word.isascii() for word in _LETTERS.findall(text))


def is_foreign(text: str) -> bool:
    """Whether most of its words are not English. Capitalised ones may be names, so they count last."""
    every = [re.split("['’]", word)[0] for word in WORD.findall(text)]
    lower = [word for word in every if word.islower()]
    judged = lower if len(lower) >= 3 else every
    return is_unspaced(text) or 2 * sum(lexicon.is_english(word.lower()) for word in judged) < len(judged)


def is_prose(text: str) -> bool:
    """Whether it is a run of words in any language, and not a name, a value, a command or a line of code."""
    found = words(text)
    if is_unspaced(text):
        return True
    if len(found) < MIN_PROSE_WORDS or 2 * sum(map(len, found)) < len("".join(text.split())):
        return False
    is_long = len(found) >= 2 * MIN_PROSE_WORDS or text.rstrip()[-1] in ".!?"
    return (is_long or any(map(lexicon.is_function_word, found))) and not is_code_line(text)


def is_code_line(line: str) -> bool:
    """A Python statement, a shell command with an option or a pipe, or a statement that ends as C's do."""
    line = line.strip().partition("\n")[0][:1000]
    if _STATEMENT_END.search(line) and any(mark in line for mark in "=(*"):
        return True
    is_command = bool(_COMMAND.match(line)) and line[-1] not in ".!?"
    return is_command or is_python(line + " pass" * line.endswith(":"))


def is_python(text: str) -> bool:
    """Whether it parses and does something. Comments, strings and "Note: this is not good" parse too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text).body if len(text) <= MAX_PARSED_CHARS else []
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return any(
        isinstance(node.value, ast.Call)
        if isinstance(node, ast.Expr)
        else not isinstance(node, ast.AnnAssign)
        for node in body
    )


def prose_bytes(text: str) -> int:
    """Roughly how much of a text is natural language, however it is cut up or padded with other things."""
    found = _LETTERS.findall(text.lower())
    english = BYTES_PER_FUNCTION_WORD * sum(map(lexicon.is_function_word, found))
    other = sum(len(word.encode()) for word in found if not word.isascii())
    return english + other
