"""The Prometheus metrics of traffic, budgets and the policy."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from stegwarden.errors import StateError
from stegwarden.messages import Action, Channel, Decision, Measure

MAX_AGENTS = 100
MAX_UNKNOWN = 100
OTHER = "other"
DETECTORS = (
    *("zero_width", "tags", "variation_selectors", "bidi"),
    *("control", "lookalikes", "spacing", "json_spelling", "markup", "invisible"),
    *("encoded", "cipher", "acrostic", "formatting", "likelihood", "replay"),
)
UNINSPECTED = (
    *("unknown_route", "busy", "embeddings", "provider_state", "provider_tool", "opaque_reasoning"),
    *("media", "audio", "unknown_item", "unreadable", "too_large", "upstream_error", "internal_error"),
    *("not_rederived", "reasoned_again", "unscreened", "guardrail_reply", "encrypted_message"),
)
_SECONDS = (0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)


class Metrics:
    """One proxy's registry. Agents past a cap share the label `other`, so series stay bounded."""

    def __init__(self, agents: Iterable[str] = ()) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._messages = self.series(
            Counter, "messages", "Messages in replies.", "agent", "channel", "action"
        )
        self._bits = self.series(Counter, "bits", "Bits delivered in replies.", "agent", "measure")
        self._inbound = self.series(
            Counter, "inbound_messages", "New messages in requests.", "agent", "channel"
        )
        self._inbound_bits = self.series(
            Counter, "inbound_bits", "Bits in requests that no reply paid for.", "agent"
        )
        self._findings = self.series(Counter, "findings", "Findings.", "detector")
        self.uninspected = self.series(Counter, "uninspected", "Content that was not inspected.", "reason")
        self._unknown = self.series(
            Counter, "unknown", "Replies with a field or an item that is not known.", "kind"
        )
        self._unknown_names: set[str] = set()
        self.requests = self.series(Counter, "requests", "Requests from agents.", "route", "status")
        self.duration = self.series(
            Histogram, "request_seconds", "Whole requests.", "route", buckets=_SECONDS
        )
        self.pipeline = self.series(
            Histogram, "pipeline_seconds", "Deciding a reply.", "route", buckets=_SECONDS
        )
        self.rederivations = self.series(
            Counter, "rederive_calls", "Upstream calls made to generate an answer again.", "agent"
        )
        self.reloads = self.series(Counter, "policy_reloads", "Attempts to change the policy.", "result")
        self.policy_stale = Gauge(
            "stegwarden_policy_stale", "1 if the last reload was refused.", registry=self.registry
        )
        self._policy = Gauge(
            "stegwarden_policy_info", "The policy in force.", ["hash"], registry=self.registry
        )
        for metric, values in (
            (self._findings, DETECTORS),
            (self.uninspected, UNINSPECTED),
            (self.reloads, ("applied", "refused")),
        ):
            for value in values:
                metric(value)
        self._agents: set[str] = set()
        self._cap = MAX_AGENTS
        self.add_agents(agents)

    def series(self, kind: Any, name: str, text: str, *labels: str, **options: Any) -> Callable[..., Any]:
        """Register a metric. Returns a cached lookup of its series, since the library's is slow."""
        return functools.cache(
            kind(f"stegwarden_{name}", text, labels, registry=self.registry, **options).labels
        )

    def add_agents(self, agents: Iterable[str]) -> None:
        """The policy's agents have labels of their own, whatever the cap."""
        for agent in agents:
            if agent not in self._agents:
                self._cap += 1
                self._open(agent)

    def show_policy(self, hash_: str) -> None:
        self._policy.clear()
        self._policy.labels(hash_).set(1)

    def label(self, agent: str) -> str:
        if agent not in self._agents:
            if len(self._agents) >= self._cap:
                return OTHER
            self._open(agent)
        return agent

    def _open(self, agent: str) -> None:
        """Series start at zero, or a rate would miss the first event."""
        self._agents.add(agent)
        for channel in get_args(Channel):
            for action in get_args(Action):
                self._messages(agent, channel, action)
        for measure in get_args(Measure):
            self._bits(agent, measure)
        self.rederivations(agent)

    def count(self, decision: Decision) -> None:
        agent = self.label(decision.agent)
        if decision.direction == "reply":
            self._messages(agent, decision.channel, decision.action).inc()
            self._bits(agent, "bound").inc(decision.bits.bound)
            self._bits(agent, "exposure").inc(decision.bits.exposure)
            self._bits(agent, "invisible").inc(decision.bits.invisible)
        else:
            self._inbound(agent, decision.channel).inc()
            self._inbound_bits(agent).inc(decision.bits.bound)
        if decision.unscreened:
            self.uninspected("unscreened").inc()
        for finding in decision.findings:
            self._findings(finding.detector).inc()

    def count_unknown(self, name: str) -> bool:
        """True the first time. Names past a cap share the label `other`."""
        if name not in self._unknown_names and len(self._unknown_names) >= MAX_UNKNOWN:
            name = OTHER
        is_new = name not in self._unknown_names
        self._unknown_names.add(name)
        self._unknown(name).inc()
        return is_new

    def watch_budgets(self, ratios: Callable[[], dict[tuple[str, Measure], float]]) -> None:
        self.registry.register(_BudgetCollector(ratios))


class _BudgetCollector:
    """Read at each scrape, since a window empties without any traffic."""

    def __init__(self, ratios: Callable[[], dict[tuple[str, Measure], float]]) -> None:
        self._ratios = ratios

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(
            "stegwarden_budget_used_ratio",
            "The share spent of the fullest budget.",
            labels=("agent", "measure"),
        )
        try:
            for labels, ratio in self._ratios().items():
                family.add_metric(labels, ratio)
        except StateError:
            return  # The other metrics matter most when the state is failing.
        yield family
