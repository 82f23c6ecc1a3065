"""Showing agents' text to a person, so that it hides nothing and cannot drive the terminal."""

import difflib
import re
import time

import regex

from stegwarden.messages import Decision, Finding

_UNSEEN = regex.compile(r"[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]--[ \n]]", regex.V1)
_NOT_ASCII = regex.compile(r"\P{ASCII}")
_PIECE = re.compile(r"\w+| +|.", re.DOTALL)
_CODE_POINT = "<U+{:04X}>"
MAX_DIFF_PIECES = 3000
_RED = "\x1b[31m"
_GREEN = "\x1b[32m"
_PLAIN = "\x1b[0m"


def visible(text: str, form: str = _CODE_POINT) -> str:
    """The text with each character that cannot be seen replaced by its code point, formatted by `form`."""
    return _UNSEEN.sub(lambda found: form.format(ord(found[0])), text)


def utc(at: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(form, time.gmtime(at))


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n")


def describe(finding: Finding) -> str:
    said = f', which reads "{finding.decoded}"' if finding.decoded else ""
    return one_line(
        f"{finding.detector} ({'removed' if finding.removed else 'left'}): {finding.detail}{said}"
    )


def heading_of(decision: Decision) -> str:
    origin = f" from {', '.join(decision.senders)}" if decision.senders else ""
    action = f"{decision.action} (would {decision.would})" if decision.would else decision.action
    bits = f"{decision.bits.bound} bits bound, {decision.bits.exposure} exposure"
    bits += f", {decision.bits.invisible} invisible" if decision.bits.invisible > 1 else ""
    return one_line(f"{decision.direction} {decision.channel}{origin}: {action}, {bits}")


def explain(decision: Decision, colour: bool) -> list[str]:
    """A heading, the reasons, and the text before and after. Empty if there is nothing to tell."""
    after = decision.delivered
    lines = [f"! {describe(finding)}" for finding in decision.findings]
    lines += [f"! {one_line(decision.reason)}"] if decision.reason else []
    if decision.would and after == decision.original:  # Nothing was done, so show what would have been.
        after = decision.would_deliver
    if after is None:
        lines += [f"- {line}" for line in visible(decision.original).split("\n")]
    elif after != decision.original:
        lines += diff(decision.original, after, colour)
    elif lines:
        lines += [f"= {line}" for line in visible(after).split("\n")]
    return [heading_of(decision), *(f"  {line}" for line in lines)] if lines else []


def diff(before: str, after: str, colour: bool) -> list[str]:
    """The lines that differ, as - and +. Each starts with a mark of ours, so none can pass for a heading."""
    old, new = before.split("\n"), after.split("\n")
    lines = []
    for kind, a, b, c, d in _compare(old, new):
        if kind != "equal":
            removed, added = _mark("\n".join(old[a:b]), "\n".join(new[c:d]), colour)
            lines += [f"- {line}" for line in removed.split("\n") if a < b]
            lines += [f"+ {line}" for line in added.split("\n") if c < d]
    return lines


def _compare(old: list[str], new: list[str]) -> list[tuple[str, int, int, int, int]]:
    if len(old) + len(new) > MAX_DIFF_PIECES:  # Matching is quadratic.
        return [("replace", 0, len(old), 0, len(new))]
    return list(difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes())


def _mark(before: str, after: str, colour: bool) -> tuple[str, str]:
    old, new = _PIECE.findall(before), _PIECE.findall(after)
    removed = []
    added = []
    for kind, a, b, c, d in _compare(old, new):
        gone = "".join(old[a:b])
        come = "".join(new[c:d])
        if kind == "equal":
            removed.append(visible(gone))
            added.append(visible(come))
        else:
            removed.append(_spell(gone, come, _RED if colour else ""))
            added.append(_spell(come, gone, _GREEN if colour else ""))
    return "".join(removed), "".join(added)


def _spell(text: str, other: str, colour: str) -> str:
    """A change that the eye would miss is spelt out: spaces as dots, and a look-alike by its code point."""
    shown = visible(text) if text.strip(" ") else "·" * len(text)
    if text.strip(" ") and other and other.isascii():
        shown = _NOT_ASCII.sub(lambda found: _CODE_POINT.format(ord(found[0])), shown)
    return f"{colour}{shown}{_PLAIN}" if colour and shown else shown
