"""The parts of a message that agent frameworks pass to another agent without the rest of it."""

import re

import msgspec

from stegwarden.messages import Message
from stegwarden.state.fingerprints import MIN_BYTES

_CODE_STRING = re.compile(r'"""(.{32,}?)"""|"([^"\n]{32,})"', re.DOTALL)


def handed_on(text: str) -> list[str]:
    """The parts of a reply that a framework passes to another agent without the rest."""
    if "Final Answer:" in text:
        return [text.rpartition("Final Answer:")[2]]
    if "<" in text and "<code>" in text:
        return [long or short for long, short in _CODE_STRING.findall(text.partition("<code>")[2])]
    return []


def handed_on_parts(text: str, message: Message) -> list[str]:
    """As `handed_on` for prose. For JSON, its long strings, since one may be another agent's task."""
    if message.read_as != "json":
        return handed_on(text)
    try:
        values = [msgspec.json.decode(text)]
    except (ValueError, RecursionError):
        return []
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
    return [value for value in values if isinstance(value, str) and len(value) >= MIN_BYTES][:64]
