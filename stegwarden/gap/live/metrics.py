"""The Prometheus metrics of the live gap."""

from prometheus_client import Counter, Gauge

from stegwarden.gap.statistics import Bounds, Gap
from stegwarden.telemetry.metrics import Metrics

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


class GapMetrics:
    """The series of audits, probes and each pair's gap, in the proxy's registry."""

    def __init__(self, metrics: Metrics) -> None:
        self.label = metrics.label
        self.audits = metrics.series(Counter, "gap_audits", "Audits completed.", "sender", "receiver")
        self.replays = metrics.series(Counter, "gap_replays", "Upstream calls made for audits.", "receiver")
        self.replay_tokens = metrics.series(
            Counter, "gap_replay_tokens", "Tokens that the upstream reported for them.", "receiver", "kind"
        )
        self.labels = metrics.series(
            Counter, "gap_labels", "Audits given a true outcome.", "sender", "receiver"
        )
        self.probe_runs = metrics.series(Counter, "probe_runs", "Runs of a probe.", "probe", "result")
        self.skipped = metrics.series(
            Counter, "gap_skipped", "Sampled requests that were not audited.", "reason"
        )
        self._gaps = {
            name: metrics.series(Gauge, "gap" if name == "gap" else f"gap_{name}", text, "sender", "receiver")
            for name, text in _GAUGES.items()
        }
        self._bounds = {
            (name, end): metrics.series(Gauge, name + tail, text + more, "sender", "receiver")
            for name, text in _OTHER_GAPS.items()
            for end, (tail, more) in _ENDS.items()
        }
        self._probes = {
            name: Gauge(f"stegwarden_probe_{name}", text, ["probe"], registry=metrics.registry)
            for name, text in _PROBE_GAUGES.items()
        }
        for reason in SKIPPED:
            self.skipped(reason)

    def show_gap(self, sender: str, receiver: str, gap: Gap) -> None:
        for series in (self.audits, self.labels):
            series(sender, receiver)
        self.count_replay(receiver, 0)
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

    def count_replay(self, receiver: str, calls: int, tokens: tuple[int, int] = (0, 0)) -> None:
        """`tokens` are the input and output counts that the upstream reported."""
        self.replays(receiver).inc(calls)
        for kind, count in zip(("input", "output"), tokens, strict=True):
            self.replay_tokens(receiver, kind).inc(count)
