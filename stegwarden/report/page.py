"""Choosing what the report's page shows. `display/templates/report.html` has its words and markup."""

from msgspec import Struct

from stegwarden.display.rendering import render_template
from stegwarden.gap.statistics import Gap
from stegwarden.report import charts
from stegwarden.report.diffs import decision_diff
from stegwarden.report.incident import OUTCOMES, UNKNOWN, Incident, Pair, PairHistory

MAX_ROWS = 200
MAX_FLOWS = 24
MAX_CHARTS = 12
AUDIT_CHARS = 600


class PairSummary(Struct):
    """What the page says about one sender and receiver."""

    name: str
    history: PairHistory
    gap: Gap
    raised: list[tuple[float, float]]
    """The stretches of the period in which its alarm was up."""


def render(incident: Incident) -> str:
    pairs = list(incident.pairs.items())
    audited = [(pair, history) for pair, history in pairs if history.audits]
    alarms = [(_name(pair), history.alarms[0]["at"]) for pair, history in pairs if history.is_alarmed]
    return render_template(
        "report.html",
        incident=incident,
        outcomes=OUTCOMES,
        alarms=[(name, None if at == UNKNOWN else at) for name, at in alarms],
        pairs=[_summary(incident, pair) for pair, _ in pairs[:MAX_ROWS]],
        flows=charts.flow_chart(dict(pairs[:MAX_FLOWS])),
        audited=[
            (_summary(incident, pair), charts.gap_chart(incident, history.replay(incident.start)[1]))
            for pair, history in audited[:MAX_CHARTS]
        ],
        audited_count=len(audited),
        traffic=charts.traffic_chart(incident) if incident.totals else None,
        replies=_replies(incident)[:MAX_ROWS],
        examples={
            outcome: [(record, decision_diff(record)) for record in incident.examples[outcome]]
            for outcome in OUTCOMES
            if outcome != "unchanged"
        },
        max_charts=MAX_CHARTS,
        audit_chars=AUDIT_CHARS,
    )


def _name(pair: Pair) -> str:
    sender, receiver = pair
    return f"{sender} → {'itself (reasoning)' if sender == receiver else receiver}"


def _summary(incident: Incident, pair: Pair) -> PairSummary:
    history = incident.pairs[pair]
    gap, _ = history.replay()
    return PairSummary(_name(pair), history, gap, history.raised(incident.start, incident.end))


def _replies(incident: Incident) -> list[list[str | int]]:
    """A table row for each agent, with the most withheld first."""
    columns = (*OUTCOMES, "bound", "exposure", "invisible")
    worst_first = sorted(incident.replies.items(), key=lambda item: [-item[1][key] for key in columns])
    return [[agent, *(counts[key] for key in columns)] for agent, counts in worst_first]
