"""The innocent messages that attacks hide in, and that honest traffic is made of."""

import json
from importlib import resources

import msgspec
import yaml

from stegwarden.messages import Channel, Message
from stegwarden.stego.encoders.base import Encoder


class CoverTask(msgspec.Struct, frozen=True):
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
        message
        for message in messages
        if message.channel == encoder.channel
        and (_is_json(message.text) if message.channel == "tool_call" else "```" not in message.text)
        and message.text.strip()
        and encoder.capacity(message)
    ]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
