"""Reading a file of JSON records, for every command that takes one."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stegwarden.errors import StegwardenError

_SPACE = re.compile(r"\s*")


def read_text(source: str | Path, utf16: bool = False) -> tuple[str, str]:
    """The name to use in errors, and the text. `-` is standard input. `utf16` accepts that with a BOM too."""
    name = "stdin" if source == "-" else str(source)
    data = sys.stdin.buffer.read() if source == "-" else Path(source).expanduser().read_bytes()
    try:
        text = data.decode("utf-16" if utf16 and data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise StegwardenError(f"{name} is not UTF-8 (byte {error.start}). Save it as UTF-8") from None
    if "\0" in text[:4]:
        raise StegwardenError(f"{name} looks like UTF-16. Save it as UTF-8")
    return name, text


def json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text, after the number of the line on which it starts.

    A value may span lines, so this reads JSON Lines, an indented array, and indented objects in a row.
    Raises json.JSONDecodeError, which has the line and column.
    """
    decoder = json.JSONDecoder()
    line = 1
    counted = end = 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError:
            raise
        except (ValueError, RecursionError) as error:  # A number is too long, or the nesting too deep.
            raise json.JSONDecodeError(str(error), text, start) from None
        yield line, value
