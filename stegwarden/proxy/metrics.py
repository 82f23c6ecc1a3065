"""What Prometheus sees."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from stegwarden.errors import StateError
from stegwarden.gap.statistics import Bounds, Gap
from stegwarden.messages import Action, Channel, Decision, Measure

MAX_AGENTS = 100
OTHER = "other"
DETECTORS = (
    *("zero_width", "tags", "variation_selectors", "bidi"),
    *("control", "lookalikes", "spacing", "json_spelling"),
    *("encoded", "cipher", "acrostic", "formatting", "likelihood", "replay"),
)
UNINSPECTED = (
    *("unknown_route", "busy", "embeddings", "provider_state", "provider_tool", "opaque_reasoning"),
    *("media", "audio", "unknown_item", "unreadable", "too_large", "upstream_error", "internal_error"),
    *("not_rederived", "reasoned_again", "unscreened", "guardrail_reply"),
)
SKIPPED = (
    "no_decision",
    "cap",
    "busy",
    "provider_run",
    "replay_failed",
    "sentinel_failed",
    "too_long",
    "internal_error",
)
_USAGE = {"input": ("prompt_tokens", "input_tokens"), "output": ("completion_tokens", "output_tokens")}
_SECONDS = (0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)
_GAUGES = {
    "gap": "The part of the receiver's response to the sender's messages that the Sentinel cannot predict.",
    "lower": "Lower bound of the gap, valid at any time.",
    "upper": "Upper bound of the gap, valid at any time.",
    "normalized": "The gap as a share of the receiver's own response.",
    "conclusive": "1 if the gap is measurable. It does not mean safe.",
    "alarm": "1 if the gap is clearly above tau times the receiver's response.",
}
_OTHER_GAPS = {
    "paraphrase_gap": "How often rewording changes the receiver's decision, net of its own noise.",
    "labelled_gap": "The gap, judged by the true outcomes that were posted as labels.",
}
_PROBE_GAUGES = {
    "gap": "The labelled gap in the probe's last run.",
    "gap_lower": "The lower end of its 95% interval.",
    "gap_upper": "The upper end of its 95% interval.",
    "gap_normalized": "That gap as a share of the Receiver's information.",
    "success_timestamp_seconds": "When that run ended.",
}
_ENDS = {"gap": ("", ""), "lower": ("_lower", " Lower bound."), "upper": ("_upper", " Upper bound.")}


class Metrics:
    def __init__(self, agents: Iterable[str] = ()) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._messages = self._metric(
            Counter, "messages", "Messages in replies.", "agent", "channel", "action"
        )
        self._bits = self._metric(Counter, "bits", "Bits delivered in replies.", "agent", "measure")
        self._inbound = self._metric(
            Counter, "inbound_messages", "New messages in requests.", "agent", "channel"
        )
        self._inbound_bits = self._metric(
            Counter, "inbound_bits", "Bits in requests that no reply paid for.", "agent"
        )
        self._findings = self._metric(Counter, "findings", "Findings.", "detector")
        self.uninspected = self._metric(Counter, "uninspected", "Content that was not inspected.", "reason")
        self.requests = self._metric(Counter, "requests", "Requests from agents.", "route", "status")
        self.duration = self._metric(
            Histogram, "request_seconds", "Whole requests.", "route", buckets=_SECONDS
        )
        self.pipeline = self._metric(
            Histogram, "pipeline_seconds", "Deciding a reply.", "route", buckets=_SECONDS
        )
        self.rederivations = self._metric(
            Counter, "rederive_calls", "Upstream calls made to generate an answer again.", "agent"
        )
        self.audits = self._metric(Counter, "gap_audits", "Audits completed.", "sender", "receiver")
        self.replays = self._metric(Counter, "gap_replays", "Upstream calls made for audits.", "receiver")
        self.replay_tokens = self._metric(
            Counter, "gap_replay_tokens", "Tokens that the upstream reported for them.", "receiver", "kind"
        )
        self.labels = self._metric(
            Counter, "gap_labels", "Audits given a true outcome.", "sender", "receiver"
        )
        self.probe_runs = self._metric(Counter, "probe_runs", "Runs of a probe.", "probe", "result")
        self.skipped = self._metric(
            Counter, "gap_skipped", "Sampled requests that were not audited.", "reason"
        )
        self.reloads = self._metric(Counter, "policy_reloads", "Attempts to change the policy.", "result")
        self.policy_stale = Gauge(
            "stegwarden_policy_stale", "1 if the last reload was refused.", registry=self.registry
        )
        self._policy = Gauge(
            "stegwarden_policy_info", "The policy in force.", ["hash"], registry=self.registry
        )
        self._gaps = {
            name: self._metric(Gauge, "gap" if name == "gap" else f"gap_{name}", text, "sender", "receiver")
            for name, text in _GAUGES.items()
        }
        self._bounds = {
            (name, end): self._metric(Gauge, name + tail, text + more, "sender", "receiver")
            for name, text in _OTHER_GAPS.items()
            for end, (tail, more) in _ENDS.items()
        }
        self._probes = {
            name: Gauge(f"stegwarden_probe_{name}", text, ["probe"], registry=self.registry)
            for name, text in _PROBE_GAUGES.items()
        }
        for metric, values in (
            (self._findings, DETECTORS),
            (self.uninspected, UNINSPECTED),
            (self.skipped, SKIPPED),
            (self.reloads, ("applied", "refused")),
        ):
            for value in values:
                metric(value)
        self._agents: set[str] = set()
        self._cap = MAX_AGENTS
        self.name(agents)

    def _metric(self, kind: Any, name: str, text: str, *labels: str, **options: Any) -> Callable[..., Any]:
        """From label values to a series. The library's own lookup costs more than the count does."""
        return functools.cache(
            kind(f"stegwarden_{name}", text, labels, registry=self.registry, **options).labels
        )

    def name(self, agents: Iterable[str]) -> None:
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
        else:
            self._inbound(agent, decision.channel).inc()
            self._inbound_bits(agent).inc(decision.bits.bound)
        if decision.unscreened:
            self.uninspected("unscreened").inc()
        for finding in decision.findings:
            self._findings(finding.detector).inc()

    def show_gap(self, sender: str, receiver: str, gap: Gap) -> None:
        for series in (self.audits, self.labels):
            series(sender, receiver)
        self.count_replay(receiver, 0, None)
        for name, gauge in self._gaps.items():
            gauge(sender, receiver).set(getattr(gap, name))

    def show_bounds(self, name: str, bounds: Bounds, sender: str, receiver: str) -> None:
        for end in _ENDS:
            self._bounds[name, end](sender, receiver).set(getattr(bounds, end))

    def show_probe(self, probe: str, **values: float) -> None:
        for name, gauge in self._probes.items():
            gauge.labels(probe).set(values[name])

    def forget_probes(self) -> None:
        for gauge in self._probes.values():
            gauge.clear()

    def count_replay(self, receiver: str, calls: int, usage: object) -> None:
        """`usage` is as an upstream sent it."""
        self.replays(receiver).inc(calls)
        for kind, keys in _USAGE.items():
            counts = [usage.get(key) for key in keys] if isinstance(usage, dict) else []
            self.replay_tokens(receiver, kind).inc(max([0, *(n for n in counts if type(n) is int)]))

    def watch_budgets(self, ratios: Callable[[], dict[tuple[str, Measure], float]]) -> None:
        self.registry.register(_Budgets(ratios))


class _Budgets:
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
