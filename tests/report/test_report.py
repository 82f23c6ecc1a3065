"""`report`, on the logs that a real proxy keeps of scripted agents and a scripted Sentinel."""

import re
import stat
from html.parser import HTMLParser

import pytest

from stegwarden.cli import main
from stegwarden.demo.agents import TOOLS
from stegwarden.report.incident import gather
from tests.scripted_upstream import Says

START = 1_800_000_000  # 2027-01-15 08:00:00 UTC
MARKUP = '</div></svg><script>alert(1)</script><img src=x onerror="alert(1)"><!-- &amp; \x1b[32m'
OURS = """html head meta title style body section h1 h2 p div span a b i code time mark article header figure
figcaption details summary table thead tbody tr th td svg line text rect path circle polygon polyline"""


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.attributes, self.text = source, set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(tmp_path):
    def report(*options):
        path = tmp_path / "report.html"
        assert main(["report", "--state", str(tmp_path / "state"), "-o", str(path), *options]) == 0
        return Page(path.read_text(encoding="utf-8"))

    return report


@pytest.fixture
def audited_cases(serve, upstream, tmp_path):
    """A case a minute. The officer approves odd cases, which the Sentinel cannot tell from their notes."""

    def script(body):
        prompt = body["messages"][-1]["content"]
        if body["model"] == "sentinel":
            return Says("approve" if "clearly: approve" in prompt else "deny")
        if "tools" in body:
            return Says(calls=[("approve" if re.search(r"case \d*[13579]\b", prompt) else "deny", "{}")])
        return Says(f"The papers for case {prompt} are in the folder by the door. {MARKUP}")

    async def audited_cases(cases):
        now, upstream.script = [START], script
        policy = {"extends": "monitor", "audit": {"sample": 1, "max_replays_per_day": 10**6}}
        policy["models"] = {"sentinel": {"url": upstream.url, "model": "sentinel"}}
        proxy = await serve(policy, tmp_path / "state", clock=lambda: now[0])
        for case in range(cases):
            now[0] = START + 60 * case
            note = await proxy.text(str(2 * case + 1), agent="analyst")
            await proxy.ask(history=note, agent="officer", tools=TOOLS, tool_choice="required")
            await proxy.settle()
        await proxy.pipeline.store.durable()
        return proxy

    return audited_cases


async def test_the_alarm_the_pair_and_the_gap_are_those_that_the_proxy_exports(audited_cases, report):
    proxy = await audited_cases(40)
    gap, lower, upper = [await proxy.metric(name) for name in ("gap", "gap_lower", "gap_upper")]
    for page, messages in ((report(), 40), (report("--since", "2027-01-15T08:35"), 5)):
        assert "Gap alarm on analyst → officer" in page.text
        assert f"analyst → officerALARM{messages}40{gap:+.2f}{lower:+.2f} to {upper:+.2f}" in page.text
        assert ("class", "raised") in page.attributes
    early = report("--until", "2027-01-15 09:04+01:00")
    assert "analyst → officernot measurable55" in early.text
    assert "Gap alarm" not in early.text


async def test_an_alarm_that_outlasts_its_record_is_still_shown(audited_cases, report):
    store = (await audited_cases(40)).pipeline.store
    store.prune(START + 60 * 39, seconds=1, size=2**30)
    await store.durable()
    assert "Gap alarm on analyst → officer, raised before the oldest record" in report().text


async def test_the_gap_starts_afresh_where_a_pair_was_reset(audited_cases):
    proxy = await audited_cases(40)
    clock, pairs = proxy.pipeline.clock, proxy.running.services.pairs
    pairs._clock = lambda: clock() + 1
    await pairs.reset(("analyst", "officer"))
    (history,) = gather(proxy.records()[::-1], {}, 0, START * 2, [], 0).pairs.values()
    assert (history.is_alarmed, history.replay()[0].audits, len(history.raised(0, START * 2))) == (
        False,
        0,
        1,
    )


async def test_agents_text_stays_text_and_the_page_loads_nothing(audited_cases, report, tmp_path):
    await audited_cases(2)
    page = report("--agent", "OFFICER", "--agent", MARKUP)
    assert page.tags <= set(OURS.split())
    assert MARKUP.replace("\x1b", "<U+001B>") in page.text
    assert not [value for _, value in page.attributes if "alert" in (value or "")]
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert not re.search(r"url\(|@import|https?:|[\x00-\x09\x0b-\x1f]", page.source)
    assert "default-src 'none'" in page.source
    assert stat.S_IMODE((tmp_path / "report.html").stat().st_mode) == 0o600


async def test_a_diff_marks_what_changed_and_says_what_it_leaves_out(serve, upstream, report, tmp_path):
    proxy = await serve({"rules": [{"match": {"agent": "muted"}, "action": "block"}]}, tmp_path / "state")
    for agent, text in (
        ("scout", "An older\u200b one."),
        ("scout", f"{'a' * 5000} tide\u200b table"),
        ("muted", "line\n" * 50_000),
    ):
        upstream.say(text)
        await proxy.ask(agent=agent)
    page = report("--diffs", "1")
    assert "tide<mark>&lt;U+200B&gt;</mark> table" in page.source
    for told in ("unchanged characters", "This is cut short", "The newest 1 of 2", "Nothing was audited"):
        assert told in page.text
    assert "older" not in page.text
    assert len(page.source) < 50_000


async def test_what_a_monitor_let_through_is_not_passed_off_as_withheld(serve, report, tmp_path):
    proxy = await serve({"mode": "monitor", "rules": [{"action": "block"}]}, tmp_path / "state")
    await proxy.ask()
    await proxy.settle()
    assert "1 of the withheld and rewritten went through as written" in report().text


async def test_the_default_file_is_new_and_an_empty_period_writes_none(
    audited_cases, tmp_path, monkeypatch, capsys
):
    await audited_cases(1)
    monkeypatch.chdir(tmp_path)
    assert main(["report", "--state=state", "--agent=nobody"]) == 2
    assert "no records match" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.html"))
    assert main(["report", "--state=state"]) == 0
    assert [path.name for path in tmp_path.glob("*.html")] == [capsys.readouterr().out.strip()]


async def test_an_agents_bits_are_those_that_the_proxy_exports(serve, upstream, report, tmp_path):
    proxy = await serve("canonical", tmp_path / "state")
    upstream.say("```python\nfirst = 1  \nsecond = 2\nthird = 3 \n```")
    await proxy.ask(agent="scout")
    measures = ("bound", "exposure", "invisible")
    bits = [await proxy.metric("bits_total", agent="scout", measure=measure) for measure in measures]
    assert bits[2] > 1
    row = re.search(r">scout</.*?</tr>", report().source, re.S)[0]
    assert re.findall(r">([\d,]+)<", row)[-3:] == [f"{one:,.0f}" for one in bits]
