"""The decision log: what is written, and reading it back."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from cachetools import LRUCache

from stegwarden.messages import Decision, Message
from stegwarden.state.store import Store

EXCERPT = 160
OPEN_STREAMS = 100_000
"""How many other requests may end between a stream's last piece and its decision."""
_encode = msgspec.json.Encoder().encode


def log_decision(store: Store, at: float, request: str, decision: Decision) -> None:
    """Text that was changed, flagged or withheld is kept whole. Of the rest, only the opening is."""
    outcome = decision.would_deliver if decision.would else decision.delivered
    kind = "decision"
    if not (decision.flagged or decision.reason) and outcome == decision.original == decision.delivered:
        kind = "unchanged"
        decision = msgspec.structs.replace(
            decision, original=decision.original[:EXCERPT], delivered=None, would_deliver=None
        )
    store.append(at, kind, request, _encode(decision))


def log_streamed(store: Store, at: float, request: str, message: Message, text: str) -> None:
    """A piece that goes out before its reply is whole. It is read back only while that has no decision."""
    log_event(store, at, request, "streamed", agent=message.agent, channel=message.channel, text=text)


def log_event(store: Store, at: float, request: str, kind: str, **fields: object) -> None:
    store.append(at, kind, request, _encode(fields))


def read_log(store: Store) -> Iterator[dict[str, Any]]:
    """Newest first."""
    decided: LRUCache[str, bool] = LRUCache(OPEN_STREAMS)
    for number, at, kind, request, data in store.newest_records():
        if kind == "streamed" and decided.get(request):
            continue
        if kind in ("decision", "unchanged"):
            decided[request] = True
        record = {"id": number, "at": at, "kind": kind, "request": request, **msgspec.json.decode(data)}
        if kind == "unchanged":
            record["excerpt"] = record.pop("original")
            del record["delivered"], record["would_deliver"]
        yield record


def behind_alarms(records: Iterable[dict[str, Any]], audits: int) -> list[dict[str, Any]]:
    """The last alarm raised for each pair, each followed by the audits that led to it. Newest first."""
    found: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for record in records:
        pair = record.get("sender", ""), record["agent"]
        if record["kind"] == "alarm" and record["alarm"]:
            found.setdefault(pair, [record])
        elif (
            record["kind"] == "audit"
            and (kept := found.get(pair))
            and len(kept) <= min(audits, kept[0]["audits"])
        ):
            kept.append(record)
    return [record for kept in found.values() for record in kept]
