"""Removing the payload from inbound text that is over the allowance, and telling the model so."""

from msgspec import structs

from stegwarden.canonical.allowance import Allowance, visible_bytes
from stegwarden.canonical.deviations import PricedKind
from stegwarden.canonical.form import Canonical, as_lines, merge_findings
from stegwarden.canonical.json_form import JsonForm, Path
from stegwarden.canonical.meter import InvisibleMeter, without
from stegwarden.canonical.words import MAX_PASSES
from stegwarden.messages import MARK, Finding, Form

_IN_PROMPTS = ("characters that draw nothing", "marks between words")
"""A turn of the conversation keeps its spacing, its URLs and its identifiers, however much they cost."""


def remove_payload(canonical: Canonical, form: Form, allowance: Allowance) -> Canonical:
    """Spell plainly the dearest kinds of deviation, until the rest are within the allowance."""
    if allowance.covers(canonical.bits, canonical.text):
        return canonical
    strings: list[str] = []

    def collect(string: str, path: Path | None) -> str:
        strings.append(string)
        return string

    try:
        JsonForm(canonical.text if form == "json" else "", visit=collect)
    except ValueError:
        strings = []
        form = "literal" if form == "json" else form
    whole = as_lines(strings) if form == "json" else canonical.text
    limit = allowance.at(visible_bytes(canonical.text))
    plain, removed, bits = _reduce(whole, limit, _IN_PROMPTS if form in ("prompt", "history") else None)
    if not removed:
        return canonical
    if form == "json":
        kinds = tuple(kind.description for kind in removed)

        def reduce(string: str, path: Path | None) -> str:
            reduced = _reduce(string, 0, kinds)[0]
            return reduced if reduced == string or path is None else f"{reduced}\n{MARK}"

        text = JsonForm(canonical.text, visit=reduce).text
    else:
        text = f"{plain}\n{MARK}"
    detail = f"{canonical.bits} invisible bits, over the allowance of {limit}: {removed[0].description}"
    findings = [Finding("invisible", sum(len(kind.edits) for kind in removed), detail)]
    left = {finding.detector for finding in InvisibleMeter().feed(plain)}
    findings += (
        structs.replace(one, removed=True) if one.detector not in left else one for one in canonical.findings
    )
    return Canonical(text, merge_findings(findings), bits)


def _reduce(text: str, limit: int, only: tuple[str, ...] | None) -> tuple[str, list[PricedKind], int]:
    """The plainer text, the kinds that were removed from it, and its price."""
    removed: list[PricedKind] = []
    while True:
        meter = InvisibleMeter()
        meter.feed(text)
        kinds = [kind for kind in meter.kinds if only is None or kind.description in only]
        excess = 1 + sum(kind.code.bits for kind in kinds) - limit
        chosen = []
        for kind in kinds:
            if excess > 0 and kind.edits:
                chosen.append(kind)
                excess -= kind.code.bits
        if not chosen or len(removed) >= 4 * MAX_PASSES:
            return text, removed, meter.bits
        removed += chosen
        text = without(text, chosen)
