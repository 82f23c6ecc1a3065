"""Canonical form: cleaning what is certainly prose, and pricing all that a reader cannot see in the rest.

It is a pure function of the text, and a second pass changes nothing.
"""

import json
import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from msgspec import Struct, structs

from stegwarden.canonical.deviations import describe
from stegwarden.canonical.hidden_characters import find_hidden
from stegwarden.canonical.json_form import JsonForm, Path
from stegwarden.canonical.meter import InvisibleMeter
from stegwarden.canonical.prefix_code import text_bits
from stegwarden.canonical.prompts import clean_prompt
from stegwarden.canonical.prose import ProseStream
from stegwarden.messages import Finding, Form, Message

_ESCAPES = re.compile(r"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*+")
MAX_ESCAPED = 8
_PLAIN_TAGS = ("", "<think>", "</think>")
_USUAL_TAG = re.compile(r"</?(?:(?P<name>[a-z]++):)?think(?:ing)?>")
_TASK_ARGUMENTS = {"task", "task_description"}
"""These hold prose in any tool, since an agent that is called as a tool can have any name."""
_HANDS_OFF = re.compile(r".*_to_coworker|transfer_to_.*|[Tt]ask|Agent|spawn_agent", re.DOTALL)
_HANDOFF_ARGUMENTS = _TASK_ARGUMENTS | {
    "description",
    "prompt",
    "input",
    "question",
    "context",
    "reason",
    "summary",
    "note",
    "message",
}
"""These hold prose in the tools with which frameworks hand a task to another agent."""


class Canonical(Struct, frozen=True):
    """A text as it may be delivered."""

    text: str
    findings: tuple[Finding, ...]
    bits: int
    """Its `invisible` measure."""
    dearest: str = ""
    """The kind of deviation that costs most. It is one of a few fixed phrases."""


def canonicalize(text: str, form: Form = "prose") -> Canonical:
    if form == "json":
        return _json(text, (), ())
    if form == "prose":
        return _prose(text, clean=True)
    text, findings = clean_prompt(text) if form == "prompt" else (text, [])
    canonical = _literal(text, findings)
    # An assistant's turn that has strays is cleaned as a reply is, so that one of ours comes back unchanged.
    return _prose(text, clean=True) if form == "history" and canonical.findings else canonical


def canonicalize_message(message: Message) -> Canonical:
    form = message.read_as
    if form != "json":
        canonical = canonicalize(message.text, form)
        if message.channel == "tool_call" or message.label in _PLAIN_TAGS:
            return canonical
        return structs.replace(canonical, bits=canonical.bits + _tag_bits(message.label))
    tasks: Collection[str] = ()
    if message.channel == "tool_call":
        tasks = _HANDOFF_ARGUMENTS if _HANDS_OFF.fullmatch(message.label) else _TASK_ARGUMENTS
    return _json(message.text, list(map(_read_schema, message.schemas)), tasks)


def _read_schema(text: str) -> Any:
    """A schema that is too deep, or holds too long a number, declares nothing."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _tag_bits(tag: str) -> int:
    """Clients hide a reasoning tag, so its spelling is priced. Some models put their name in it."""
    if usual := _USUAL_TAG.fullmatch(tag):
        return 5 + math.ceil(len(usual["name"] or "") * math.log2(27))
    if _USUAL_TAG.fullmatch(lower := tag.lower()) and tag in (lower.title(), lower.upper()):
        return 3 + _tag_bits(lower)
    return 2 + math.ceil(text_bits(tag))


def price_as_written(text: str, form: Form) -> int:
    """The `invisible` measure of a text that is delivered without being brought to canonical form."""
    if form != "json":
        return (_prose(text, clean=False) if form == "prose" else _literal(text, [])).bits
    canonical = _json(text, (), ())
    if text == canonical.text:
        return canonical.bits + 1
    value = json.loads(canonical.text, parse_int=lambda digits: int(digits[:4000]))
    usual = (
        json.dumps(value, indent=indent, ensure_ascii=escape)
        for indent in (None, 2)
        for escape in (False, True)
    )
    return canonical.bits + (4 if text in usual else 2 + math.ceil(text_bits(text)))


def _prose(text: str, clean: bool) -> Canonical:
    stream = ProseStream(clean, in_pieces=False)
    pieces = stream.close(text)
    findings = [finding for piece in pieces for finding in piece.findings]
    return _result("".join([piece.text for piece in pieces]), findings, stream.meter)


def _literal(text: str, findings: list[Finding]) -> Canonical:
    meter = InvisibleMeter()
    findings += meter.feed(text)
    if "\\" in text and "\\u" in text:
        findings += _escaped(text)
    return _result(text, findings, meter)


def _result(text: str, findings: list[Finding], meter: InvisibleMeter) -> Canonical:
    return Canonical(text, merge_findings(findings) if findings else (), meter.bits, meter.dearest)


def _escaped(text: str) -> list[Finding]:
    """Escapes can be seen, so they cost nothing. But whoever parses this text gets what they spell."""
    spelt = _ESCAPES.sub(
        lambda run: bytes.fromhex(run[0].replace("\\u", "")).decode("utf-16-be", "replace"), text
    )
    strays = [one for one in find_hidden(spelt) if one.status == "stray" and one.detector != "control"]
    findings = describe(spelt, strays, removed=False) if spelt != text else []
    return [
        structs.replace(finding, detail=f"escaped: {finding.detail}")
        for finding in findings
        if finding.decoded and finding.count > MAX_ESCAPED
    ]


def _json(text: str, schemas: Sequence[Any], tasks: Collection[str]) -> Canonical:
    strings: list[str] = []
    handed_on: list[Canonical] = []

    def visit(string: str, path: Path | None) -> str:
        if path and len(path) == 1 and path[0] in tasks:
            handed_on.append(_prose(string, clean=True))
            return handed_on[-1].text
        strings.append(string)
        return string

    try:
        form = JsonForm(text, schemas, visit)
    except ValueError as error:
        problem = [Finding("json_spelling", 1, f"not JSON: {error}", removed=False)] if text.strip() else []
        return _literal(text, problem)
    parts = [_literal(as_lines(strings), form.findings), *handed_on]
    costs = [(part.bits, part.dearest) for part in parts]
    # The strings' end mark pays for these codes too.
    costs += ((math.ceil(kind.code.bits), kind.description) for kind in form.tally.kinds.values())
    findings = merge_findings(finding for part in parts for finding in part.findings)
    return Canonical(form.text, findings, sum(bits for bits, _ in costs), max(costs)[1])


def as_lines(strings: Sequence[str]) -> str:
    """The strings of a JSON value as one text, so that a style which they share is paid for once."""
    text = "\n".join(strings)
    return "\r\n".join(strings) if "\r" in text and any("\r\n" in string for string in strings) else text


def merge_findings(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """One finding for each detector and outcome."""
    groups: dict[tuple[str, bool], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.detector, finding.removed), []).append(finding)
    merged = []
    for (detector, removed), group in groups.items():
        detail = "; ".join(list(dict.fromkeys(finding.detail for finding in group))[:3])
        decoded = "".join(finding.decoded or "" for finding in group)
        merged.append(Finding(detector, sum(one.count for one in group), detail, removed, decoded or None))
    return tuple(merged)
