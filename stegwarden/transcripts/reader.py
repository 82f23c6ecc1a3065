"""Reading messages from a file: plain text, JSON Lines, a JSON array, or OpenAI-style message lists."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from msgspec import structs

from stegwarden.errors import StegwardenError
from stegwarden.json_lines import json_values, read_text
from stegwarden.messages import ANONYMOUS, Channel, Message
from stegwarden.metering.budgets import RUN_ID
from stegwarden.wire.chat.history import ChatItem
from stegwarden.wire.responses.history import ResponsesItem

_RECORDS = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_KNOWN_KEY = re.compile(r'"(?:text|role|messages)"\s*:', re.IGNORECASE)
_LOGGED = ("messages", "id", "agent", "run", "timestamp", "created")


def read_messages(source: str | Path, requests: bool = False) -> list[Message]:
    """`-` is standard input. With `requests`, each assistant turn of a list is given the turns before it."""
    name, text = read_text(source)
    # Read as prose, JSON would hide in its escapes all that a scan is for.
    looks_like_json = name.lower().endswith(".json") or _RECORDS.match(text)
    if not name.lower().endswith((".jsonl", ".ndjson")) and not (looks_like_json and _KNOWN_KEY.search(text)):
        whole = re.sub("\r\n" if "\n" in text else "\r", "\n", text).strip("\n")
        return [Message(whole)] if whole else []

    messages: list[Message] = []
    try:
        for line, record in json_values(text):
            try:
                messages += _messages(record, {} if requests else None)
            except (ValueError, TypeError, RecursionError) as error:
                raise StegwardenError(f"{name}:{line}: {error}") from None
    except json.JSONDecodeError as error:
        raise StegwardenError(f"{name}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    return messages


def _messages(record: Any, settings: dict[str, Any] | None) -> Iterator[Message]:
    """`settings` is what stands beside a list of turns, or None if requests are not wanted."""
    if isinstance(record, list):
        context = ""
        for place, member in enumerate(record):
            found = list(_messages(member, settings))
            request = ""
            if settings is not None and "role" in member:
                alone = member["role"] == "assistant" and [m.channel for m in found] == ["message"]
                request = json.dumps(settings | {"messages": record[:place]} if alone else {})
            for message in found:
                yield (
                    structs.replace(message, context=context, request=request)
                    if "role" in member
                    else message
                )
            context = found[-1].text if found else context
        return
    if not isinstance(record, dict):
        raise ValueError('expected an object such as {"text": "..."}')
    fields = {key.strip().lower(): value for key, value in record.items()}
    if "text" in fields:
        channel = (_text(fields, "channel") or "message").strip().lower()
        known: tuple[Channel, ...] = get_args(Channel)
        if channel not in known:
            raise ValueError(f"`channel` is {channel!r}. Expected one of: {', '.join(known)}")
        if fields["text"] is None:
            raise ValueError("`text` is null")
        agent = _text(fields, "agent").strip() or ANONYMOUS
        tool = _name(fields, "tool") if channel == "tool_call" else ""
        run = _name(fields, "run")
        if not RUN_ID.fullmatch(run):
            raise ValueError("`run` takes up to 128 printable ASCII characters")
        text = _text(fields, "text")
        context = _text(fields, "context")
        request = json.dumps(fields["request"]) if isinstance(fields.get("request"), dict) else ""
        yield Message(text, known[known.index(channel)], agent, context, tool, run=run, request=request)
    elif isinstance(fields.get("messages"), list):
        beside = {key: value for key, value in fields.items() if key not in _LOGGED}
        yield from _messages(fields["messages"], None if settings is None else beside)
    elif "role" in fields or "type" in fields:
        name = fields.pop("name", None) if fields.get("role") in ("user", "assistant") else None
        is_block = str(fields.get("type")).endswith(("tool_use", "tool_result", "thinking"))
        item = ChatItem if "role" in fields or is_block else ResponsesItem
        yield from item(fields, _text(fields, "agent") or str(name or ANONYMOUS)).messages()
    else:
        raise ValueError(f"expected `text`, `messages` or `role`, and found {sorted(fields)[:8]!a}")


def _name(fields: dict[str, Any], key: str) -> str:
    """Logs often hold other things under these keys, and those are no names."""
    return str(fields[key]) if isinstance(fields.get(key), str | int) else ""


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if value is not None and not isinstance(value, str):
        raise ValueError(f"`{key}` must be a string, not {type(value).__name__}")
    return value or ""
