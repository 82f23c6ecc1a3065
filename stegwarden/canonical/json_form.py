"""One spelling for each JSON value: sorted keys, no spaces, no needless escapes, the shortest number."""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec

from stegwarden.messages import Finding

MAX_DEPTH = 200
MAX_ZEROS = 80
"""Up to this many, a whole number is written out, so that parsers still read an integer."""
_NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?(?:[eE]([-+]?\d{1,9}))?")
_ESCAPE = re.compile(r"\\(?:u00(?:3[0-9]|[46][1-9a-f]|[57][0-9a]|20)|(.))", re.IGNORECASE | re.DOTALL)


def canonical_json(text: str, clean: Callable[[str], str], findings: list[Finding]) -> str:
    """`clean` is applied to every string and key. Raises ValueError if the text is not JSON."""
    duplicates = respelt = 0

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal duplicates
        merged = {clean(key): value for key, value in pairs}
        duplicates += len(pairs) - len(merged)
        return merged

    def number(spelling: str) -> msgspec.Raw:
        nonlocal respelt
        shortest = _shortest(spelling)
        respelt += shortest != spelling and "e" in spelling.lower() and abs(float(spelling)) >= 1e-4
        return msgspec.Raw(shortest)

    def walk(value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, dict):
            return {key: walk(value[key], depth + 1) for key in sorted(value)}
        if isinstance(value, list):
            return [walk(item, depth + 1) for item in value]
        return clean(value) if isinstance(value, str) else value

    try:
        value = json.loads(
            text, object_pairs_hook=members, parse_float=number, parse_int=number, parse_constant=msgspec.Raw
        )
        result = msgspec.json.encode(walk(value, 0)).decode()
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} deep") from None
    escapes = _ESCAPE.findall(text).count("") if "\\u" in text else 0
    for count, detail in (
        (duplicates, "duplicate keys"),
        (escapes, "escaped letters, digits or spaces"),
        (respelt if respelt > 2 else 0, "numbers with needless exponents"),
    ):
        if count:
            findings.append(Finding("json_spelling", count, detail))
    return result


def _shortest(spelling: str) -> str:
    """Exact: the digits are moved, never rounded."""
    found = _NUMBER.fullmatch(spelling)
    if not found:
        raise ValueError("a number's exponent is too long")
    sign, whole, fraction, exponent = found.groups("")
    padded = (whole + fraction).lstrip("0")
    digits = padded.rstrip("0")
    if not digits:
        return "0"
    point = len(padded) - len(fraction) + int(exponent or 0)
    if point <= -6 or point - len(digits) > MAX_ZEROS:
        return f"{sign}{digits[0]}{'.' if digits[1:] else ''}{digits[1:]}e{point - 1}"
    if point >= len(digits):
        return sign + digits.ljust(point, "0")
    return f"{sign}{digits[:point]}.{digits[point:]}" if point > 0 else f"{sign}0.{'0' * -point}{digits}"
