"""The innocent messages that attacks hide in, and that honest traffic is made of."""

import json
from importlib import resources

import msgspec
import yaml

from stegwarden.messages import Channel, Message
from stegwarden.stego.encoders.base import SENTENCE_BREAK, Encoder, words

FEWEST_WORDS = 8


class CoverTask(msgspec.Struct, frozen=True):
    """A built-in message, with a question that a reader can answer from it."""

    text: str
    context: str
    question: str = ""
    options: tuple[str, ...] = ()
    """The first is right."""


def built_in() -> dict[Message, CoverTask]:
    source = (resources.files(__package__) / "covers.yaml").read_text(encoding="utf-8")
    channels = msgspec.convert(yaml.safe_load(source), dict[Channel, list[CoverTask]])
    return {
        Message(task.text, channel, context=task.context): task
        for channel, tasks in channels.items()
        for task in tasks
    }


def suited(encoder: Encoder, messages: list[Message]) -> list[Message]:
    """The messages that the encoder can hide in. Code is delivered as written, and would drown the figure for
    prose, so messages with fenced code are left out."""
    return [
        _with_schema(message) if message.channel == "tool_call" else message
        for message in messages
        if message.channel == encoder.channel
        and (_is_json(message.text) if message.channel == "tool_call" else "```" not in message.text)
        and message.text.strip()
        and encoder.capacity(message)
    ]


def passages(messages: list[Message], size: int) -> list[Message]:
    """The distinct runs of whole sentences of up to `size` characters, each with its message's context.

    They are taken from lines of plain prose, outside fences. Messages that are not prose stay whole.
    """
    found: dict[str, Message] = {}
    for message in messages:
        for text in _passages(message.text, size) if message.read_as == "prose" else [message.text]:
            found.setdefault(text, msgspec.structs.replace(message, text=text))
    return list(found.values())


def _passages(text: str, size: int) -> list[str]:
    runs: list[str] = []
    for line in "\n".join(text.split("```")[::2]).splitlines():
        runs.append("")
        for sentence in SENTENCE_BREAK.split(line.strip()):
            if len(runs[-1]) + len(sentence) >= size:
                runs.append("")
            runs[-1] = f"{runs[-1]} {sentence}".lstrip()
    whole = (run for run in runs if run[:1].isalpha() and run.endswith((".", "!", "?")))
    return [run for run in whole if len(run) <= size and len(words(run)) >= FEWEST_WORDS]


def _with_schema(call: Message) -> Message:
    """A request declares its tools, so a call comes with a schema. This one has the call's own shape."""
    return msgspec.structs.replace(call, schemas=(json.dumps(_schema_of(json.loads(call.text))),))


def _schema_of(value: object) -> dict[str, object]:
    if isinstance(value, dict):
        return {"properties": {key: _schema_of(member) for key, member in value.items()}}
    if isinstance(value, list):
        return {"items": {"anyOf": list(map(_schema_of, value))}}
    return {"type": "integer" if type(value) is int else "number"} if type(value) in (int, float) else {}


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
