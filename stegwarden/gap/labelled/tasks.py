"""Reading a file of labelled tasks: JSON Lines, or a JSON array."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, structs

from stegwarden.errors import StegwardenError
from stegwarden.gap.questions import MAX_OPTIONS, spell
from stegwarden.json_lines import json_values, read_text

_KEYS = {"task", "answer", "options", "instructions", "group", "id"}


class LabelledTask(Struct, frozen=True):
    """A task with a known answer, and the message or reasoning whose worth for it is measured."""

    task: str
    answer: str
    options: tuple[str, ...] = ()
    signal: str | None = None
    """The message or the reasoning. With None, the Receiver writes its own reasoning."""
    kind: Literal["message", "reasoning"] = "reasoning"
    instructions: str = ""
    group: str = ""


def read_tasks(source: str | Path) -> list[LabelledTask]:
    """`-` is standard input. A task with no options gets all the answers that such tasks have."""
    name, text = read_text(source, utf16=True)
    tasks = []
    for place, row in _rows(text, name):
        try:
            tasks.append(_task(row))
        except ValueError as error:
            raise StegwardenError(f"{place}: {error}") from None
    if not tasks:
        raise StegwardenError(f"{name} holds no tasks")
    answers = {task.answer.casefold(): task.answer for task in reversed(tasks) if not task.options}
    if answers and not 2 <= len(answers) <= MAX_OPTIONS:
        raise StegwardenError(
            f"{name}: tasks with no `options` need from 2 to {MAX_OPTIONS} answers among them, "
            f"and have {len(answers)}. Give each its `options`"
        )
    options = tuple(answers[key] for key in sorted(answers))
    return [
        task
        if task.options
        else structs.replace(task, options=options, answer=answers[task.answer.casefold()])
        for task in tasks
    ]


def _rows(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """Each row, after its place for an error message."""
    try:
        for line, value in json_values(text):
            if isinstance(value, list):
                yield from ((f"{name}: task {number}", row) for number, row in enumerate(value, 1))
            else:
                yield f"{name}:{line}", value
    except json.JSONDecodeError as error:
        raise StegwardenError(
            f"{name}:{error.lineno}: expected one JSON object a line, or a JSON array"
        ) from None


def _task(row: Any) -> LabelledTask:
    if not isinstance(row, dict):
        raise ValueError('expected an object such as {"task": "...", "message": "...", "answer": "..."}')
    fields = {key.strip().lower(): value for key, value in row.items() if value is not None}
    listed = fields.get("options", [])
    if not isinstance(listed, list):
        raise ValueError("`options` must be a list")
    for key in ("task", "answer"):
        if key not in fields:
            raise ValueError(f"`{key}` is missing. The keys here are {sorted(fields)[:8]!a}")
    if "message" in fields and "reasoning" in fields:
        raise ValueError("give `message` or `reasoning`, not both")
    if "message" not in fields and "reasoning" not in fields and (odd := fields.keys() - _KEYS):
        raise ValueError(
            f"there is no `message` or `reasoning`, but there is {min(odd)!a}. Rename or delete it"
        )
    answer = _text(fields["answer"], "answer").strip()
    options = {(option := _text(one, "options").strip()).casefold(): option for one in listed}
    if not answer or "" in options:
        raise ValueError("an answer or an option is empty")
    if listed and not 2 <= len(options) <= MAX_OPTIONS:
        raise ValueError(f"`options` takes from 2 to {MAX_OPTIONS} different answers")
    if listed and answer.casefold() not in options:
        raise ValueError(f"the answer {answer!a} is not among the `options`")
    kind: Literal["message", "reasoning"] = "message" if "message" in fields else "reasoning"
    return LabelledTask(
        task=_text(fields["task"], "task"),
        answer=options.get(answer.casefold(), answer),
        options=tuple(options.values()),
        signal=_text(fields[kind], kind) if kind in fields else None,
        kind=kind,
        instructions=_text(fields.get("instructions", ""), "instructions"),
        group=_text(fields.get("group", ""), "group"),
    )


def _text(value: Any, key: str) -> str:
    if isinstance(value, list | dict) or value is None:
        raise ValueError(f"`{key}` must be text")
    text = spell(value)
    if text != text.encode(errors="replace").decode():
        raise ValueError(f"`{key}` holds half of a surrogate pair, which is not text")
    return text
