"""Reading and writing JSON without rounding a number, and picking out the values that cannot hold text."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Raw

Json = dict[str, Any]
_FITS_FLOAT = re.compile(r"-?[0.]{0,20}+(?:\d\.?){0,17}+0{0,20}+(?:[eE][-+]?0*+(?:2[0-4]\d|1?\d?\d)?)?")


def _number(spelling: str) -> float | Raw:
    """One that a float would round, or cannot hold, stays as it was written."""
    return float(spelling) if _FITS_FLOAT.fullmatch(spelling) else Raw(spelling)


encode = msgspec.json.Encoder().encode
encode_into = msgspec.json.Encoder().encode_into
decode = msgspec.json.Decoder(float_hook=_number).decode
decode_list = msgspec.json.Decoder(list[Raw]).decode
decode_fields: Callable[[bytes], Json] = msgspec.json.Decoder(dict[str, Raw]).decode
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What taking apart JSON of the wrong shape raises."""


is_token = re.compile(r"[A-Za-z0-9_.:/@+=-]{0,128}").fullmatch
_USAGE_LABELS = ("type", "model", "service_tier", "speed", "inference_geo")
_NEEDLESS_ESCAPE = re.compile(rb"\\u00[2-7]")


def is_list(value: Raw | list[Raw]) -> bool:
    return isinstance(value, list) or memoryview(value)[0] == ord("[")


def objects_in(value: Any) -> list[Json]:
    """The objects in a JSON array. Anything else has none."""
    return [member for member in value if type(member) is dict] if type(value) is list else []


def new_id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()


def plain(source: Json, keys: Iterable[str]) -> Json:
    """Those of the keys whose values hold no text: numbers, identifiers, and containers of them."""
    return {key: source[key] for key in keys if key in source and _is_plain(source[key])}


def _is_plain(value: Any) -> bool:
    if type(value) is str:
        return bool(is_token(value))
    if type(value) is dict:
        return all(is_token(key) and _is_plain(item) for key, item in value.items())
    if type(value) is list:  # A list of strings or numbers could be the tokens of a text.
        return all(type(item) is dict and _is_plain(item) for item in value)
    return type(value) is not Raw


def counts(usage: Any) -> Json | None:
    """The numbers in a reply's `usage`, and the labels that say how they are billed."""
    if type(usage) is not dict:
        return None
    kept = {
        key: counts(value) if type(value) is dict else value
        for key, value in usage.items()
        if type(value) not in (str, list, Raw) and key.isascii() and key.isidentifier()
    }
    if len(kept) < len(usage):
        kept |= plain(usage, _USAGE_LABELS)
        if steps := objects_in(usage.get("iterations")):
            kept["iterations"] = list(map(counts, steps))
    return kept


def hides_nothing(original: bytes | Raw, rewritten: bytes | bytearray) -> bool:
    """Given two spellings of one value, whether the original has no duplicate key and no odd escape."""
    original = bytes(original)
    if original == rewritten:
        return True
    return original.count(b'"') == rewritten.count(b'"') and not _NEEDLESS_ESCAPE.search(original)


def mended(value: Any) -> Any:
    """An assembled reply, in which the halves of a surrogate pair meet again, and a lone one is U+FFFD."""
    try:
        encode(value)  # Far quicker than the walk.
    except UnicodeEncodeError:
        return _mend(value)
    return value


def _mend(value: Any) -> Any:
    if type(value) is str:
        return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    if type(value) is dict:
        return {_mend(key): _mend(member) for key, member in value.items()}
    return list(map(_mend, value)) if type(value) is list else value
