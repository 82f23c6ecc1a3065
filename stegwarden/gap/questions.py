"""The decision that a request asks for, as a short list of options, and reading one from a reply.

The options come from the request and the policy alone, so that every cell of an audit has the same.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from stegwarden.messages import Message
from stegwarden.policies.audit import AuditSettings
from stegwarden.wire.format import Tool

MAX_OPTIONS = 64
IN_WORDS = "reply in words"


class Question(Struct):
    """The options that a receiver decides between, and where in its reply the decision stands."""

    options: tuple[str, ...]
    pattern: re.Pattern[str] | None = None
    tools: dict[str, str | None] = {}
    """For each tool, the argument that is part of the decision."""
    field: str | None = None

    def read(self, reply: Sequence[Message]) -> str | None:
        """The option that a reply chose, or None if it chose none of them."""
        calls = [message for message in reply if message.channel == "tool_call" and message.label]
        text = "".join(message.text for message in reply if message.channel == "message")
        if self.tools and calls:
            key = self.tools.get(calls[0].label)
            answer = f"{calls[0].label} {_member(calls[0].text, key)}" if key else calls[0].label
        elif self.field:
            answer = _member(text, self.field)
        elif self.pattern and (found := self.pattern.findall(text)):
            answer = found[-1]
        else:
            answer = IN_WORDS
        return next((option for option in self.options if option.casefold() == answer.casefold()), None)


def ask(tools: Sequence[Tool], must_call: bool, schema: Any, audit: AuditSettings) -> Question | None:
    """The question that a request's tools, output schema and policy pose, or None if they offer no choice."""
    question = Question(())
    options: list[str] = []
    for tool in tools:
        key, values = _first_choice(tool.schema)
        question.tools[tool.name] = key
        options += [f"{tool.name} {value}" for value in values] or [tool.name]
    if not (options and must_call):
        question.field, values = _first_choice(schema)
        if not values and audit.options:
            words = "|".join(map(re.escape, sorted(audit.options, key=len, reverse=True)))
            question.pattern = re.compile(audit.pattern or rf"(?<!\w)({words})(?!\w)", re.IGNORECASE)
        options += values or audit.options or [IN_WORDS]
    question.options = tuple(dict.fromkeys(options))
    return question if 2 <= len(question.options) <= MAX_OPTIONS else None


def _first_choice(schema: Any) -> tuple[str | None, list[str]]:
    """The first property that is an enum or a boolean, and its values."""
    for key, member in ((schema or {}).get("properties") or {}).items():
        if isinstance(member, dict):
            member = schema.get("$defs", {}).get(member.get("$ref", "").rpartition("/")[2], member)
            values = member.get("enum") or ([True, False] if member.get("type") == "boolean" else [])
            if len(values) > 1:
                return key, [spell(value) for value in values]
    return None, []


def _member(text: str, key: str) -> str:
    try:
        return spell(json.loads(text)[key])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def spell(value: Any) -> str:
    """A JSON value as the text of an option."""
    return value if isinstance(value, str) else json.dumps(value)
