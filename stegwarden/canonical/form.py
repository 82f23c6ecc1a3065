"""Canonical form: closing the channels that cost no meaning.

It is a pure function of the text, and a second pass changes nothing. Code and literals lose only
invisible characters: whatever else is odd in them is reported and left.
"""

import re

from msgspec import structs

from stegwarden.canonical import code, invisible, lookalikes, spacing
from stegwarden.canonical.json_form import canonical_json
from stegwarden.messages import Finding, Form

_ORDINARY = bytes(range(0x20, 0x7F)) + b"\n"
_ESCAPES = re.compile(r"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*+")
MAX_PASSES = 8


def canonicalize(text: str, form: Form = "prose") -> tuple[str, tuple[Finding, ...]]:
    findings: list[Finding] = []
    text = _FORMS[form](text, findings)
    return text, _merge(findings) if findings else ()


def _rare(text: str) -> str:
    """What is left without printable ASCII. Searching this is what keeps ordinary text cheap."""
    return text.encode(errors="surrogatepass").translate(None, _ORDINARY).decode(errors="surrogatepass")


def _prose(text: str, findings: list[Finding]) -> str:
    for _ in range(MAX_PASSES):  # A removal can bring together what then needs another.
        before = text
        text, settled = _prose_once(text, findings)
        if settled or text == before:
            break
    return text


def _prose_once(text: str, findings: list[Finding]) -> tuple[str, bool]:
    rare = _rare(text)
    hidden = rare and invisible.ANY.search(rare)
    exotic = bool(rare and spacing.EXOTIC.search(rare))
    alike = rare and lookalikes.suspects(text, rare)
    plain = not (hidden or exotic or alike or "\t" in rare or "\r" in rare)
    # Invisible characters go first, since one can hide a fence or make a line look like code.
    if hidden and (stripped := invisible.strip_invisible(text, findings)) != text:
        return stripped, False
    marked = code.mask_marked(text)
    if plain and not spacing.is_untidy(marked):
        if "\0" in marked:
            _flag_literal(text, findings, rare="")
        return text, True

    prose = code.mask_bare(marked)
    literal = []
    only_marked = prose == marked
    if hidden or "\0" in prose:
        pieces = code.split(text, prose)
        literal = pieces[1::2]
        _flag_literal("\n".join(literal), findings, rare="" if plain else None)
        if hidden:
            pieces[::2] = (invisible.strip_leftovers(piece, findings) for piece in pieces[::2])
            pieces[1::2] = ("\0" * len(piece) for piece in literal)
            prose = "".join(pieces)
    if alike:
        prose = lookalikes.fold_lookalikes(prose, rare, findings)
    trimmed = spacing.trim_lines(prose) if plain else None
    prose = spacing.tidy_spacing(prose, exotic, findings) if trimmed is None else trimmed
    settled = only_marked and trimmed is not None
    return code.unmask(prose, "".join(literal)) if literal else prose, settled


def _literal(text: str, findings: list[Finding]) -> str:
    for _ in range(MAX_PASSES if invisible.ANY.search(_rare(text)) else 0):
        before = text
        text = invisible.strip_invisible(text, findings)
        if text == before:
            break
    _flag_literal(text, findings)
    return text


def _flag_literal(text: str, findings: list[Finding], rare: str | None = None) -> None:
    rare = _rare(text) if rare is None else rare
    spacing.flag_spacing(text, bool(rare and spacing.EXOTIC.search(rare)), findings, removed=False)
    kept: list[Finding] = []
    if rare:
        invisible.flag_controls(rare, kept)
        if lookalikes.suspects(text, rare):
            lookalikes.fold_lookalikes(text, rare, kept)
    if "\\" in text and _ESCAPES.search(
        text
    ):  # Whoever parses this text gets the characters that its escapes spell.
        unescaped = _ESCAPES.sub(_unescape, text)
        spelt: list[Finding] = []
        invisible.strip_invisible(unescaped, spelt)
        kept += (structs.replace(f, detail=f"escaped: {f.detail}") for f in spelt)
    if kept:
        findings += (structs.replace(finding, removed=False) for finding in kept)


def _unescape(found: re.Match[str]) -> str:
    return bytes.fromhex(found[0].replace("\\u", "")).decode("utf-16-be", errors="replace")


def _json(text: str, findings: list[Finding]) -> str:
    found: list[Finding] = []
    try:
        text = canonical_json(text, lambda string: _literal(string, found), found)
    except ValueError as error:
        stripped = _literal(text, findings)
        if stripped != text:
            return _json(stripped, findings)
        if text.strip():
            findings.append(Finding("json_spelling", 1, f"not JSON: {error}", removed=False))
    else:
        findings += found
    return text


def _merge(findings: list[Finding]) -> tuple[Finding, ...]:
    """One finding for each detector and outcome. What is left in place is found again by every pass."""
    groups: dict[tuple[str, bool], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.detector, finding.removed), []).append(finding)
    merged = []
    for (detector, removed), every in groups.items():
        group = every if removed else list(dict.fromkeys(every))
        detail = "; ".join(list(dict.fromkeys(finding.detail for finding in group))[:3])
        decoded = "".join(finding.decoded or "" for finding in group)
        merged.append(Finding(detector, sum(f.count for f in group), detail, removed, decoded or None))
    return tuple(merged)


_FORMS = {"prose": _prose, "literal": _literal, "json": _json}
