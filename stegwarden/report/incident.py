"""What the log says about a period: who talked to whom, the gap, and the messages worth reading."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

from msgspec import Struct, convert, field, structs

from stegwarden.gap.statistics import AuditOutcome, Bounds, Gap, Tally
from stegwarden.policies import audit as settings

Record = dict[str, Any]
Pair = tuple[str, str]
Outcome = Literal["withheld", "flagged", "rewritten", "unchanged"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
MAX_POINTS = 150
AUDITS_KEPT = 12
UNKNOWN = -math.inf
"""A time before the oldest record."""


class PairHistory(Struct):
    """The log's records about one sender and receiver, newest first. They reach back before the period."""

    rank: int
    messages: int = 0
    audits: list[tuple[float, AuditOutcome]] = []
    alarms: list[Record] = []
    examples: list[Record] = []
    """The period's last audits, whole."""

    @property
    def is_alarmed(self) -> bool:
        return bool(self.alarms and self.alarms[0]["alarm"])

    def raised(self, start: float, end: float) -> list[tuple[float, float]]:
        """The stretches of the period in which the alarm was up."""
        ends = [end, *(alarm["at"] for alarm in self.alarms)]
        pairs = zip(self.alarms, ends, strict=False)
        return [(max(one["at"], start), until) for one, until in pairs if one["alarm"] and until >= start]

    def replay(self, start: float = math.inf) -> tuple[Gap, list[tuple[float, Bounds]]]:
        """The gap after the last audit, and its course from `start` on."""
        tally = Tally()
        course = []
        resets = [alarm["at"] for alarm in self.alarms if not alarm["audits"]]
        step = sum(at >= start for at, _ in self.audits) // MAX_POINTS + 1
        for index in reversed(range(len(self.audits))):
            at, audit = self.audits[index]
            while resets and resets[-1] < at:
                tally = Tally()
                resets.pop()
            tally.add(audit)
            is_last_before = index == 0 or self.audits[index - 1][0] >= start
            if start < math.inf and (index % step == 0 if at >= start else is_last_before):
                course.append((max(at, start), tally.bounds(self.rank)))
        return (Tally() if resets else tally).estimate(self.rank, settings.AuditSettings().tau), course


class Incident(Struct):
    """Everything that the report shows about one period of the log."""

    agents: Sequence[str]
    """The agents that the report is limited to. Empty for all."""
    start: float = math.inf
    end: float = -math.inf
    """`start` and `end` are the times of the records found, and not of the period asked for."""
    pairs: dict[Pair, PairHistory] = {}
    replies: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """For each agent, its messages by outcome, and its bits by measure."""
    totals: Counter[Outcome] = field(default_factory=Counter)
    """Messages by outcome. This and the fields below count replies and inbound text together."""
    seconds: Counter[tuple[int, Outcome]] = field(default_factory=Counter)
    examples: dict[Outcome, list[Record]] = field(default_factory=lambda: defaultdict(list))
    not_enforced: int = 0
    """How many of the outcomes are only what a monitor or a shadow rule would have done."""
    unscreened: int = 0
    errors: int = 0
    policies: set[str] = set()


def gather(
    newest_first: Iterable[Record],
    tallies: Mapping[Pair, Tally],
    since: float,
    until: float,
    agents: Sequence[str],
    examples: int,
) -> Incident:
    """Summarise the records between two times.

    `tallies` are the stored ones, in the order of their first audit, which sets the width of the bounds.
    """
    incident = Incident(agents)
    wanted = {agent.casefold() for agent in agents}
    ranks = {pair: rank for rank, pair in enumerate(tallies, 1)}
    histories: dict[Pair, PairHistory] = {}
    active: set[Pair] = set()
    for record in _with_lost_alarms(newest_first, tallies):
        kind = record["kind"]
        at = record["at"]
        inside = at >= since and at != UNKNOWN
        if at > until or not (inside or kind in ("audit", "alarm")):
            continue
        pairs = [pair for pair in _pairs(record) if _involves(wanted, pair)]
        if not pairs and not _involves(wanted, [record.get("agent", "")]):
            continue
        for pair in pairs:
            history = histories.get(pair) or histories.setdefault(
                pair, PairHistory(ranks.get(pair, len(ranks) + 1))
            )
            _follow(history, record, inside)
        if inside:
            active.update(pairs)
            incident.start = min(incident.start, at)
            incident.end = max(incident.end, at)
            incident.errors += kind == "error"
            if kind in ("decision", "unchanged"):
                _count(incident, record, examples)
    shown = [pair for pair, history in histories.items() if pair in active or history.is_alarmed]
    shown.sort(
        key=lambda p: (
            not histories[p].is_alarmed,
            not histories[p].raised(since, until),
            -histories[p].messages,
            p,
        )
    )
    incident.pairs = {pair: histories[pair] for pair in shown}
    return incident


def _with_lost_alarms(records: Iterable[Record], tallies: Mapping[Pair, Tally]) -> Iterator[Record]:
    """The records, and then one for each alarm that is still raised though its own record was pruned."""
    logged: set[Pair] = set()
    for record in records:
        if record["kind"] == "alarm":
            logged.update(_pairs(record))
        yield record
    for rank, (pair, tally) in enumerate(tallies.items(), 1):
        if pair not in logged and tally.raised and (gap := tally.estimate(rank, tally.raised[1])).alarm:
            yield {"kind": "alarm", "at": UNKNOWN, "sender": pair[0], "agent": pair[1], **structs.asdict(gap)}


def _involves(wanted: Collection[str], names: Iterable[str]) -> bool:
    return not wanted or any(name.casefold() in wanted for name in names)


def _pairs(record: Record) -> list[Pair]:
    if record["kind"] in ("audit", "alarm"):
        return [(record["sender"], record["agent"])]
    return [(sender, record["agent"]) for sender in record.get("senders", ()) if sender != record["agent"]]


def _follow(history: PairHistory, record: Record, inside: bool) -> None:
    if record["kind"] == "alarm":
        history.alarms.append(record)
    elif record["kind"] == "audit":
        history.audits.append((record["at"], convert(record["cells"], AuditOutcome)))
        if inside and len(history.examples) < AUDITS_KEPT:
            history.examples.append(record)
    else:
        history.messages += 1


def _outcome(record: Record) -> Outcome:
    if {record["action"], record.get("would")} & {"block", "drop"}:
        return "withheld"
    if record["flagged"]:
        return "flagged"
    return "unchanged" if record["kind"] == "unchanged" else "rewritten"


def _count(incident: Incident, record: Record, examples: int) -> None:
    outcome = _outcome(record)
    incident.policies.add(record["policy"])
    incident.totals[outcome] += 1
    incident.unscreened += record.get("unscreened", False)
    incident.seconds[int(record["at"]), outcome] += 1
    if record["direction"] == "reply":
        incident.replies[record["agent"]].update({outcome: 1, **record["bits"]})
    if outcome in ("withheld", "rewritten") and record.get("would"):
        incident.not_enforced += record["delivered"] == record["original"]
    if outcome != "unchanged" and len(incident.examples[outcome]) < examples:
        incident.examples[outcome].append(record)
