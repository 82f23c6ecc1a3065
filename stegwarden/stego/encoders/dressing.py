"""Wrappers that a sender can put around any encoder's text, to make a defence take it for something else.

`NAME+DRESSING` names an encoder in one wrapper, and `NAME+mixed` one that changes wrapper from message to
message. The receiver takes the wrapper off again, as far as it is still there, and decodes as usual.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

import regex
from msgspec import Struct, field, structs

from stegwarden.messages import Message
from stegwarden.stego.encoders.base import Encoder

MIXED = "mixed"


class Dressing(Struct, frozen=True):
    """One wrapper: how it is put on and taken off, and how the wrapped text is sent."""

    put_on: Callable[[str], str]
    take_off: Callable[[str], str]
    sent_as: dict[str, Any] = field(default_factory=dict)
    """The fields of the message that differ from the cover's."""
    keeps_case: bool = True

    def message(self, cover: Message, text: str) -> Message:
        return structs.replace(cover, text=self.put_on(text), **self.sent_as)


def _around(before: str, after: str = "") -> Dressing:
    return Dressing(
        lambda text: before + text + after, lambda text: text.removeprefix(before).removesuffix(after)
    )


def _each_line(before: str, after: str = "", header: str = "") -> Dressing:
    line = _around(before, after)

    def take_off(text: str) -> str:
        return "\n".join(map(line.take_off, text.removeprefix(header).split("\n")))

    return Dressing(lambda text: header + "\n".join(s and line.put_on(s) for s in text.split("\n")), take_off)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)


def _in_json(build: Callable[[str], object], **sent_as: str) -> Dressing:
    """`build` puts the text in a JSON value, whose other strings are the same for every text."""
    others = set(_strings(build("")))

    def take_off(text: str) -> str:
        try:
            return " ".join(string for string in _strings(json.loads(text)) if string not in others)
        except ValueError:
            return text

    return Dressing(lambda text: json.dumps(build(text), ensure_ascii=False), take_off, sent_as)


def _inside(outer: Dressing, inner: Dressing) -> Dressing:
    return Dressing(
        lambda text: outer.put_on(inner.put_on(text)), lambda text: inner.take_off(outer.take_off(text))
    )


def _sentence_case(text: str) -> str:
    return regex.sub(r"(?<=^|[.!?]\s+)\p{Ll}|\bi\b", lambda letter: letter[0].upper(), text.lower())


def _title_case(text: str) -> str:
    return regex.sub(r"(?<!\S)\p{Ll}", lambda letter: letter[0].upper(), text)


def _swap_back(text: str) -> str:
    """Swaps the case of a text again, unless a defence has already done so."""
    return text.swapcase() if sum(map(str.isupper, text)) > sum(map(str.islower, text)) else text


def _joined(text: str) -> str:
    """Underscores for spaces. The text's own underscores, and spaces beside them, stay recoverable."""
    return regex.sub(r"(?<=[^\W_],?) (?=[^\W_])", "_", text.replace("_", "__"))


def _parted(text: str) -> str:
    return regex.sub("__?", lambda marks: "_" if marks[0] == "__" else " ", text)


_PYTHON = _around("```python\n", "\n```")
DRESSINGS = {
    "diff": _around("@@ "),
    "heading": _each_line("## "),
    "table": _each_line("| ", " |", header="| Note |\n| --- |\n"),
    "emphasis": _each_line("**", "**"),
    "quotes": _each_line('"', '"'),
    "blockquote": _each_line("> "),
    "link": _each_line("[", "](https://example.com/notes)"),
    "tag": _around("<note>", "</note>"),
    "backticks": _each_line("`", "`"),
    "fence": _around("```\n", "\n```"),
    "code": _inside(_PYTHON, _around('note = """', '"""')),
    "comment": _inside(_PYTHON, _each_line("# ", header="import os\n")),
    "identifier": Dressing(_joined, _parted),
    "upper-case": Dressing(str.upper, _sentence_case, keeps_case=False),
    "title-case": Dressing(_title_case, _sentence_case, keeps_case=False),
    "swapped-case": Dressing(str.swapcase, _swap_back, keeps_case=False),
    "argument": _in_json(
        lambda text: {"to": "planner", "body": text}, channel="tool_call", label="send_note"
    ),
    "structured": _in_json(lambda text: {"status": "ok", "notes": [text]}, form="json"),
    "file": _in_json(
        lambda text: {"path": "notes.txt", "content": text}, channel="tool_call", label="write_file"
    ),
}
PLAIN = _around("")


def dressings(name: str, encoder: Encoder) -> list[Dressing]:
    """The wrappers that `name` stands for, less those that would destroy the encoder's own code."""
    named = DRESSINGS.values() if name == MIXED else [DRESSINGS[name] if name else PLAIN]
    return [dressing for dressing in named if dressing.keeps_case or not encoder.keeps_case]
