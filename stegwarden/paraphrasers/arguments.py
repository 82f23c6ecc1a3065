"""Rewording the free text in JSON, such as a tool call's arguments. Every other byte stays as it is."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from stegwarden.canonical.form import canonicalize
from stegwarden.paraphrasers import language
from stegwarden.paraphrasers.constraints import Constraints
from stegwarden.paraphrasers.context import Context
from stegwarden.paraphrasers.result import Rewrite, joined

FREE_TEXT = "*"
"""Among a rule's `arguments`, this stands for every string that holds natural language for a reader."""

# The words by which tools' authors name what a program will read. The receiver's tool fixes these names, so
# a sender cannot choose them. A string that is wrongly taken for one is delivered as written, and charged.
_FILE_TOOLS = frozenset({"file", "files", "write", "edit", "editor", "patch", "save", "append", "notebook"})
_PATH_KEYS = frozenset({"path", "paths", "file", "filename", "filepath"})
_TARGET_KEYS = frozenset({"name", "target", "dest", "destination", "location", "uri"})
"""These name a file only if their value looks like the name of one."""
_EXACT_KEYS = frozenset(
    {"command", "cmd", "code", "script", "source", "patch", "diff", "sql", "query", "pattern", "regex"}
    | {"old", "search", "find", "replace", "replacement", "selector", "password", "stdin"}
)
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)


class _Object(list[tuple[str, Any]]):
    """A JSON object's members in order, with any repeated keys."""


class _Place(NamedTuple):
    """Where a value stands: what schemas ask of it, and whether its strings are to be reworded."""

    constraints: Constraints
    paths: list[list[str]]
    """What is left of the names in the rule's `arguments`. An empty one has been reached."""
    free: bool


class _String(NamedTuple):
    """A key or a string value, and what is to become of it."""

    value: str
    constraints: Constraints | None = None
    """Set if it is to be reworded."""
    counted: bool = False
    """It stays for its look alone, which the sender chose, so any natural language in it is unchecked."""


async def reword_arguments(
    reword: Callable[[str, Context], Awaitable[Rewrite]],
    text: str,
    context: Context,
    names: Sequence[str],
    schemas: Sequence[Any] = (),
    tool: str = "",
) -> Rewrite:
    """A rewrite that a schema treats unlike its source has failed."""
    free = FREE_TEXT in names and _FILE_TOOLS.isdisjoint(_name_words(tool))
    top = _Place(Constraints.of(schemas), [name.split(".") for name in names], free)
    try:
        strings = list(_strings(json.loads(text, object_pairs_hook=_Object, parse_int=float), top))
        "".join(string.value for string in strings).encode()  # A lone surrogate can be read but not written.
    except (ValueError, RecursionError):  # Frameworks repair broken JSON, so its prose would still arrive.
        return Rewrite(text, text, failed=int(bool(text.strip())), unchecked_bytes=language.prose_bytes(text))
    sources = {value: canonicalize(value).text for value, constraints, _ in strings if constraints}
    rewrites = dict(
        zip(sources, await asyncio.gather(*(reword(one, context) for one in sources.values())), strict=True)
    )
    uses = Counter([*sources, *(rewrite.text for rewrite in rewrites.values())])
    parts = []
    exposed = []
    done = 0
    for found, (value, constraints, counted) in zip(_STRING.finditer(text), strings, strict=True):
        if not constraints:
            parts.append(Rewrite("", "", unchecked_bytes=context.own_prose_bytes(value) if counted else 0))
            continue
        rewrite = rewrites[value]
        collides = constraints.unique and uses[rewrite.text] > 1
        is_untouched = rewrite.text == sources[value] and not rewrite.reworded
        if is_untouched or collides or not constraints.treat_alike(value, rewrite.text):
            unchecked = rewrite.checked_bytes + rewrite.unchecked_bytes
            parts.append(Rewrite("", "", failed=rewrite.failed + rewrite.reworded, unchecked_bytes=unchecked))
            continue
        between = text[done : found.start()]
        parts.append(structs.replace(rewrite, text=between + json.dumps(rewrite.text, ensure_ascii=False)))
        exposed.append(between + json.dumps(rewrite.exposed, ensure_ascii=False))
        done = found.end()
    whole = joined(parts)
    return structs.replace(whole, text=whole.text + text[done:], exposed="".join(exposed) + text[done:])


def _strings(value: Any, place: _Place) -> Iterator[_String]:
    """Every key and string, in the order of the text."""
    if place.constraints.lists(value):
        place = _Place(place.constraints, [], False)
    if isinstance(value, str):
        chosen = [] in place.paths or (place.free and _is_free_text(value))
        yield _String(
            value, place.constraints if chosen else None, place.free and not language.is_python(value)
        )
    elif isinstance(value, _Object):
        free = place.free and not any(_names_a_file(*member, place.constraints) for member in value)
        for key, inner in value:
            yield _String(key, counted=free and " " in key)
            paths = [path[1:] for path in place.paths if path[:1] == [key]]
            is_exact = not _EXACT_KEYS.isdisjoint(_name_words(key))
            yield from _strings(inner, _Place(place.constraints.of_member(key), paths, free and not is_exact))
    elif isinstance(value, list):
        items = place._replace(constraints=place.constraints.of_items())
        for inner in value:
            yield from _strings(inner, items)


def _name_words(name: str) -> list[str]:
    return [word.lower() for word in _NAME_WORD.findall(name)]


def _names_a_file(key: str, value: Any, constraints: Constraints) -> bool:
    """The strings beside a file's name may be its content. A key that the schema lacks names nothing."""
    if not isinstance(value, str) or not constraints.expects(key):
        return False
    keys = _PATH_KEYS | _TARGET_KEYS if language.FILE_NAME.fullmatch(value) else _PATH_KEYS
    return bool(value) and not keys.isdisjoint(_name_words(key))


def _is_free_text(value: str) -> bool:
    """A command or a program may hold prose, as a here-document does, but does not begin with any."""
    if value.startswith("#!") or language.is_code_line(value) or language.is_python(value):
        return False
    return language.is_prose(value) or language.prose_bytes(value) > 2 * language.BYTES_PER_FUNCTION_WORD
