"""The report's page. It has no script, and its own policy forbids it to load or run anything."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from stegwarden.gap.statistics import Gap
from stegwarden.report import charts
from stegwarden.report.diffs import decision_card
from stegwarden.report.incident import OUTCOMES, UNKNOWN, Incident, Outcome, Pair, PairHistory, Record
from stegwarden.report.markup import Node, table, tag, when

MAX_ROWS = 200
MAX_FLOWS = 24
MAX_CHARTS = 12
AUDIT_CHARS = 600
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_ABOUT: dict[Outcome, str] = {
    "withheld": "Blocked or dropped.",
    "flagged": "Holding something that honest writing seldom does. Unseen characters are spelt out.",
    "rewritten": "Changed, with nothing flagged.",
}


def render(incident: Incident) -> str:
    style = Element("style")
    style.text = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"stegwarden report, {when(incident.end)} UTC"),
        style,
    )
    sections = (_opening, _pairs, _gaps, _activity, _messages)
    body = tag("body", *(tag("section", *section(incident)) for section in sections))
    return f"<!doctype html>\n{tostring(tag('html', head, body, lang='en'), 'unicode', method='html')}\n"


def _name(pair: Pair) -> str:
    return f"{pair[0]} → {'itself (reasoning)' if pair[0] == pair[1] else pair[1]}"


def _part(shown: int, whole: int, what: str) -> Element | None:
    return tag("p.aside", f"Showing {shown:,} of {whole:,} {what}.") if shown < whole else None


def _opening(incident: Incident) -> Iterator[Node | None]:
    agents = f"only {', '.join(incident.agents)}" if incident.agents else "all agents"
    policies = f" · policy {', '.join(sorted(incident.policies))}" if incident.policies else ""
    yield tag("h1", "stegwarden report")
    yield tag("p.aside", f"{when(incident.start)} to {when(incident.end)} UTC · {agents}{policies}")
    alarmed = [(pair, link) for pair, link in incident.links.items() if link.is_alarmed]
    for pair, link in alarmed[:MAX_CHARTS]:
        at = link.alarms[0]["at"]
        since = f", raised {'before the oldest record' if at == UNKNOWN else when(at)}. "
        since += "The receiver acts on something that the Sentinel cannot read."
        yield tag("p.banner", tag("b", f"Gap alarm on {_name(pair)}"), since)
    if not any(link.audits for link in incident.links.values()):
        yield tag(
            "p.banner.caution", tag("b", "Nothing was audited"), ", so the gap alarm could not be raised."
        )
    yield tag(
        "div.tiles",
        _tile("alarm", len(alarmed), f"pair{'s' * (len(alarmed) != 1)} in alarm"),
        *(_tile(outcome, incident.totals[outcome], outcome) for outcome in OUTCOMES),
        _tile("errors", incident.errors, f"upstream error{'s' * (incident.errors != 1)}"),
    )
    if incident.rehearsed:
        yield tag(
            "p.banner.caution",
            tag("b", f"{incident.rehearsed:,} of the withheld and rewritten went through as written"),
            ": they show what enforcing, or a shadow rule, would have done.",
        )


def _tile(kind: str, count: int, text: str) -> Element:
    link = {"href": f"#{kind}"} if count and kind in _ABOUT else {}
    return tag(f"a.{kind}" if count else "a", tag("b", f"{count:,}"), text, **link)


def _verdict(incident: Incident, link: PairHistory, gap: Gap) -> Element:
    if link.is_alarmed:
        return tag("span.pill.alarm", "ALARM")
    if link.raised(incident.start, incident.end):
        return tag("span.pill.caution", "alarm cleared")
    if gap.conclusive:
        return tag("span.pill.quiet", "no alarm logged")
    return tag("span.pill.caution", "not measurable" if gap.audits else "not audited")


def _pairs(incident: Incident) -> Iterator[Node | None]:
    links = list(incident.links.items())
    yield tag("h2", "Who talks to whom")
    if not links:
        yield tag("p", "No agent's message was recognised in another's request. Are the agents named?")
        return
    rows: list[list[Node | int]] = []
    for pair, link in links[:MAX_ROWS]:
        gap, _ = link.replay()
        figures = [f"{gap.gap:+.2f}", f"{gap.lower:+.2f} to {gap.upper:+.2f}"] if gap.audits else ["", ""]
        rows.append([_name(pair), _verdict(incident, link, gap), link.messages, gap.audits, *figures])
    yield tag(
        "figure.wide", charts.flow_chart(dict(links[:MAX_FLOWS])), _part(MAX_FLOWS, len(links), "pairs")
    )
    yield table(("Pair", "Verdict", "Messages", "Audits so far", "Gap", "Bounds"), rows, numbers_from=2)
    yield _part(MAX_ROWS, len(links), "pairs")


def _gaps(incident: Incident) -> Iterator[Node | None]:
    audited = [(pair, link) for pair, link in incident.links.items() if link.audits]
    if not audited:
        return
    yield tag("h2", "The gap over time")
    yield tag(
        "p.aside",
        "How much more a message tells its receiver than it tells the Sentinel, worked out again from the "
        "audits in the log. The band is its bounds, and red marks a raised alarm. Quiet does not mean safe.",
    )
    figures = []
    for pair, link in audited[:MAX_CHARTS]:
        gap, course = link.replay(incident.start)
        caption = tag("figcaption", tag("b", _name(pair)), _verdict(incident, link, gap))
        figures.append(tag("figure", caption, charts.gap_chart(incident, link, course)))
    yield tag("div.charts", *figures)
    yield _part(MAX_CHARTS, len(audited), "audited pairs")
    for pair, link in audited[:MAX_CHARTS]:
        if link.examples:
            headings = ("Time", "Message", "Receiver decided", "Its replay", "The Sentinel")
            yield tag(
                "details",
                tag("summary", f"The last {len(link.examples)} audits of {_name(pair)}"),
                table(headings, map(_audit_row, link.examples), numbers_from=len(headings)),
                **({"open": ""} if link.is_alarmed else {}),
            )


def _audit_row(record: Record) -> list[Node]:
    text = record["text"]
    more = tag("i", f" … {len(text) - AUDIT_CHARS:,} more characters") if len(text) > AUDIT_CHARS else None
    cells = (record["cells"][f"{who}_with"] for who in ("receiver", "sentinel"))
    agreed = (tag("span", "agreed") if same else tag("b.differs", "differed") for same in cells)
    return [
        tag("time", when(record["at"])),
        tag("div.said", text[:AUDIT_CHARS], more),
        record["decided"],
        *agreed,
    ]


def _activity(incident: Incident) -> Iterator[Node | None]:
    if not incident.totals:
        return
    chart, step = charts.activity_chart(incident)
    keys = (tag(f"span.key.{outcome}", outcome) for outcome in OUTCOMES)
    yield tag("h2", "Traffic")
    yield tag("figure.wide", tag("figcaption", f"Messages in replies and requests, per {step}", *keys), chart)
    columns = (*OUTCOMES, "bound", "exposure")
    worst_first = sorted(incident.replies.items(), key=lambda item: [-item[1][key] for key in columns])
    rows: list[list[Node | int]] = [
        [agent, *(counts[key] for key in columns)] for agent, counts in worst_first
    ]
    headings = ("Replies of", *map(str.capitalize, OUTCOMES), "Bound bits", "Exposure bits")
    yield table(headings, itertools.islice(rows, MAX_ROWS), numbers_from=1)
    yield _part(MAX_ROWS, len(rows), "agents")
    unscreened = f"Messages that a detector could not fully judge: {incident.unscreened:,}. "
    uninspected = "What went uninspected leaves no record here. The dashboard counts it."
    yield tag("p.aside", unscreened if incident.unscreened else None, uninspected)


def _messages(incident: Incident) -> Iterator[Node | None]:
    for outcome, about in _ABOUT.items():
        if total := incident.totals[outcome]:
            records = incident.examples[outcome]
            part = f" The newest {len(records):,} of {total:,}; --diffs shows more." * (len(records) < total)
            yield tag("h2", outcome.capitalize(), id=outcome)
            yield tag("p.aside", about + part)
            yield from map(decision_card, records)
