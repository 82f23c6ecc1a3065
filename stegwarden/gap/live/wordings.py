"""The other wording of a rewritten message, for the paraphrase gap.

A receiver gets the rewrite when enforcing, and the original when monitoring or under a shadow rule.
"""

from collections.abc import Iterator

from blake3 import blake3

from stegwarden.messages import Decision
from stegwarden.pipeline.handoffs import handed_on
from stegwarden.state.records import RecordType
from stegwarden.state.store import NewRecord, Store
from stegwarden.wire.codec import MALFORMED, decode

_REWRITES = ("paraphrase", "summarize", "choose")
_WORDINGS = RecordType("wording ", str)


def other_wordings(decision: Decision) -> list[NewRecord]:
    """The records by which `other_wording` later finds what else the decision could have delivered."""
    if decision.action in _REWRITES:
        other: str | None = decision.original
    else:
        other = decision.would_deliver if decision.would in _REWRITES else None
    if not (decision.delivered and other):
        return []
    return [
        _WORDINGS.new(_key(decision.agent, sent), counterpart.strip(), decision.agent)
        for sent, counterpart in _parts(decision.delivered, other)
    ]


def other_wording(store: Store, sender: str, text: str) -> str | None:
    found = _WORDINGS.get(store, _key(sender, text))
    return found.value if found else None


def _key(sender: str, text: str) -> str:
    return blake3(f"{sender}\0{text.strip()}".encode(errors="surrogatepass")).hexdigest()


def _parts(sent: str, other: str) -> Iterator[tuple[str, str]]:
    """The whole, and each part that a framework hands on alone."""
    yield sent, other
    if len(parts := handed_on(sent)) == len(others := handed_on(other)):
        yield from zip(parts, others, strict=True)
    try:
        members = [(decode(sent), decode(other))]
    except MALFORMED:
        return
    for one, two in members:
        if isinstance(one, dict) and isinstance(two, dict):
            members += ((one[key], two[key]) for key in one.keys() & two.keys())
        elif isinstance(one, list) and isinstance(two, list):
            members += zip(one, two, strict=False)
        elif isinstance(one, str) and isinstance(two, str) and one != two:
            yield one, two
