"""The gap of each sender and receiver. It outlasts a policy, for as long as the same thing is measured.

The store holds the truth, one small record a pair. Each change reads a record and writes it back in one
transaction. The gauges and `alarmed` are a cache, which `refresh` brings up to date.
"""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterator

import msgspec
from msgspec import field

from stegwarden.gap.baselines import Baselines
from stegwarden.gap.live.metrics import GapMetrics
from stegwarden.gap.statistics import Gains, Gap, Tally, received
from stegwarden.messages import Message
from stegwarden.policies import audit as settings
from stegwarden.policies import schema
from stegwarden.state.log import log_event
from stegwarden.state.store import Store

Pair = tuple[str, str]


class PairRecord(Tally):
    """All that is stored of one sender and receiver."""

    basis: str = ""
    """Empty in a tally from before this was recorded, which is taken to measure the same."""
    baselines: Baselines = field(default_factory=Baselines)
    reworded: Gains = field(default_factory=Gains)
    """The receiver's gain from the wording that it got, over the other wording."""
    labelled: Gains = field(default_factory=Gains)


_decode = msgspec.json.Decoder(PairRecord).decode
_EMPTY = b"{}"


def basis_of(policy: schema.Policy) -> str:
    """Who reads, and how a decision is read. Audits that differ in these are not of one quantity."""
    if not policy.audit:
        return ""
    sentinel = policy.models.sentinel
    name = sentinel if isinstance(sentinel, str) else sentinel.model
    reading = name, sorted(policy.audit.options), policy.audit.pattern
    return hashlib.sha256(msgspec.json.encode(reading)).hexdigest()[:12]


class PairGaps:
    """Keeps each pair's statistics in the state, and exports its gap and its alarm."""

    def __init__(
        self, store: Store, metrics: GapMetrics, policy: schema.Policy, clock: Callable[[], float] = time.time
    ) -> None:
        self._store = store
        self.metrics = metrics
        self._clock = clock
        self._shown: dict[Pair, tuple[int, bytes]] = {}
        self._alarms: set[Pair] = set()
        self.alarmed: set[str] = set()
        """The labels of senders with an alarm."""
        self.follow(policy)
        self.refresh()

    def follow(self, policy: schema.Policy) -> None:
        self._basis = basis_of(policy)
        self._tau = (policy.audit or settings.AuditSettings()).tau
        for pair, (rank, data) in self._shown.items():
            self._show_and_log(pair, rank, data, "")

    def refresh(self) -> None:
        for rank, (sender, receiver, data) in enumerate(self._store.pairs(), 1):
            if self._shown.get((sender, receiver)) != (rank, data):
                self.meet(sender, receiver)
                self._show((sender, receiver), rank, data)

    def marked(self, agent: str, messages: list[Message]) -> list[Message]:
        """An agent's messages, as `match.gap_alarm` is to see them."""
        if self.alarmed and self.metrics.label(agent) in self.alarmed:
            return [msgspec.structs.replace(message, alarmed=True) for message in messages]
        return messages

    def meet(self, sender: str, receiver: str) -> Pair:
        """A pair is exported from its first message on, so that one with no audits shows as inconclusive."""
        pair = self.metrics.label(sender), self.metrics.label(receiver)
        if pair not in self._shown:
            self._show(pair, 1, _EMPTY)
        return pair

    @contextlib.contextmanager
    def changing(self, pair: Pair, basis: str, request: str = "") -> Iterator[PairRecord]:
        """The pair's record, which is saved afterwards unless `basis` is that of an earlier policy."""
        if self._basis not in ("", basis):
            yield PairRecord()
            return
        rank, data = self._read(pair)
        record = self._under(basis, data)
        yield record
        record.basis = basis
        record.hold(rank, self._tau)
        self._save(pair, rank, msgspec.json.encode(record), request)

    async def reset(self, pair: Pair) -> bool:
        """Forget the pair's statistics, and with them its alarm. False if it has none."""
        rank, data = self._read(pair)
        if data != _EMPTY:
            self._save(pair, rank, _EMPTY, "")
        await self._store.durable()
        return data != _EMPTY

    def _read(self, pair: Pair) -> tuple[int, bytes]:
        rank, data = self._store.pair(*pair)
        if data and self._shown.get(pair) != (rank, data):  # Another replica may have logged an alarm.
            self._show(pair, rank, data)
        return rank, data or _EMPTY

    def _save(self, pair: Pair, rank: int, data: bytes, request: str) -> None:
        self._store.save_pair(*pair, data)
        self._show_and_log(pair, rank, data, request)

    @staticmethod
    def _under(basis: str, data: bytes) -> PairRecord:
        record = _decode(data)
        return PairRecord() if basis and record.basis not in ("", basis) else record

    def _show_and_log(self, pair: Pair, rank: int, data: bytes, request: str) -> None:
        was_raised = pair in self._alarms
        gap = self._show(pair, rank, data)
        if gap.alarm != was_raised:
            fields = {"sender": pair[0], "agent": pair[1], "tau": self._tau, **msgspec.structs.asdict(gap)}
            log_event(self._store, self._clock(), request, "alarm", **fields)

    def _show(self, pair: Pair, rank: int, data: bytes) -> Gap:
        self._shown[pair] = rank, data
        record = self._under(self._basis, data)
        gap = record.estimate(rank, self._tau)
        self.metrics.show_gap(*pair, gap)
        self.metrics.show_bounds("paraphrase_gap", record.reworded.bounds(rank, received), *pair)
        self.metrics.show_bounds("labelled_gap", record.labelled.bounds(rank), *pair)
        (self._alarms.add if gap.alarm else self._alarms.discard)(pair)
        self.alarmed = {sender for sender, _ in self._alarms}
        return gap
