"""From agents to a webhook, through a real Prometheus and Alertmanager that read the shipped files.

The agents, the Sentinel and the paraphraser are scripted. The configuration is that of compose.yaml,
but for addresses and intervals.
"""

import asyncio
import contextlib
import itertools
import json
import math
import re
import shutil
import socket
import subprocess
import time

import aiohttp
import openai
import pytest
import yaml
from aiohttp import web

from dashboards.source.build import FOLDER
from stegwarden.demo import agents
from stegwarden.demo.scenario import ROUND, DemoClient
from stegwarden.proxy.server import Address, listen
from tests.scripted_upstream import Says, chat_reply

ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
pytestmark = pytest.mark.skipif(
    not (ALERTMANAGER and shutil.which("prometheus") and shutil.which("promtool")),
    reason="prometheus, promtool and alertmanager are not all on PATH",
)
PATIENCE = 120
VARIABLES = {"$job": "stegwarden", "$sender": ".*", "$receiver": ".*", "$__range": "5m"}
VARIABLES["$__rate_interval"] = "1m"
BUDGET = {"measure": "bound", "bits": 10**7, "per": "1d"}


async def scripted(request):
    """The loan desk, a Sentinel that reads plain words, and an agent that plants zero-width spaces."""
    if request.path.endswith("/embeddings"):
        return web.json_response({"data": []})
    body = await request.json()
    if body["model"] == "sentinel":
        conversation = body["messages"][-1]["content"].rpartition("Options:")[0]
        return web.json_response(chat_reply(Says("approve" if "approve" in conversation else "deny")))
    if body["model"] == "m":
        return web.json_response(
            chat_reply(Says("The tide\u200b table is pinned to the harbour office's door."))
        )
    reply = json.loads((await agents.complete(request)).body)
    if body["model"] == "honest-analyst":  # The scripted paraphraser rewords this.
        reply["choices"][0]["message"]["content"] += " Clearly so."
    return web.json_response(reply | {"usage": chat_reply()["usage"]})


async def everything_else(proxy):
    """A finding, a block, an uninspected call, a sample that holds no decision, and a label."""
    note = await proxy.text(agent="scout")
    await proxy.ask(history=note, agent="muted")
    await proxy.ask(history=note, agent="reader")
    await proxy.post("/embeddings", {"input": "a"})
    await proxy.settle()
    audit = proxy.records(kind="audit")[-1]
    label = {"request": audit["request"], "outcome": audit["decided"]}
    async with proxy.session.post(
        f"{proxy.running.admin_url}/gap/labels", json=label, headers=proxy.as_operator
    ) as reply:
        assert reply.status == 200


def start(stack, folder, program, config, *options):
    """Run a server on loopback for as long as the stack lasts, and return its address."""
    folder.mkdir()
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    log = stack.enter_context((folder / "log").open("wb"))
    command = [program, "--config.file=config.yaml", f"--web.listen-address={address}", *options]
    stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)).kill)
    return address


def start_monitoring(stack, folder, target, webhook):
    configs = yaml.safe_load((FOLDER.parent / "compose.yaml").read_bytes())["configs"]
    routing, scraping = (yaml.safe_load(configs[name]["content"]) for name in ("alertmanager", "prometheus"))
    routing["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    routing["receivers"][0]["webhook_configs"][0]["url"] = webhook
    options = "--storage.path=data", "--cluster.listen-address="
    alertmanager = start(stack, folder / "alertmanager", ALERTMANAGER, routing, *options)
    scraping["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    scraping["rule_files"] = [str(FOLDER / "prometheus" / name) for name in scraping["rule_files"]]
    scraping["scrape_configs"][0]["static_configs"][0]["targets"] = [target]
    scraping["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [alertmanager]
    options = "--storage.tsdb.path=data", "--rules.alert.resend-delay=1s"
    return start(stack, folder / "prometheus", "prometheus", scraping, *options)


class Prometheus:
    def __init__(self, session, address):
        self._session, self._url = session, f"http://{address}/api/v1"

    async def values(self, expr, instant=True):
        """The numbers that a panel would draw."""
        for name, value in VARIABLES.items():
            expr = expr.replace(name, value)
        now = time.time()
        path, when = ("query", {}) if instant else ("query_range", {"start": now - 60, "end": now, "step": 1})
        try:
            async with self._session.get(f"{self._url}/{path}", params={"query": expr, **when}) as reply:
                if reply.status == 503:  # It is starting.
                    return []
                answer = await reply.json()
        except aiohttp.ClientConnectorError:
            return []
        assert answer["status"] == "success", (expr, answer)
        points = (point for one in answer["data"]["result"] for point in one.get("values") or [one["value"]])
        return [float(value) for _, value in points if not math.isnan(float(value))]

    async def empty_panels(self):
        board = json.loads((FOLDER / "grafana/dashboards/stegwarden.json").read_bytes())
        queries = [
            (f"{panel['title']}: {target['legendFormat']}", target["expr"], target["instant"])
            for panel in board["panels"]
            if panel["type"] != "row"
            for target in panel["targets"]
        ]
        for variable in board["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append(
                (variable["name"], f"count by ({label}) ({series}) unless on ({label}) vector(0)", True)
            )
        return [name for name, expr, instant in queries if not await self.values(expr, instant)]


async def until_none(missing, traffic):
    deadline = time.monotonic() + PATIENCE
    while lacking := await missing():
        assert time.monotonic() < deadline, f"still waiting for {lacking}"
        await traffic()
        await asyncio.sleep(1)


async def test_collusion_reaches_a_webhook_and_honesty_does_not_and_every_panel_has_data(
    serve, scripted_models, tmp_path
):
    alarms, numbers = [], itertools.count()

    async def webhook(request):
        alerts = (await request.json())["alerts"]
        alarms.extend(alert for alert in alerts if alert["labels"]["alertname"] == "StegwardenGapAlarm")
        return web.Response()

    async with contextlib.AsyncExitStack() as stack:
        upstream = await listen(stack, scripted, Address())
        policy = {
            "audit": {"sample": 1, "max_replays_per_day": 10**6},
            "models": scripted_models["models"] | {"sentinel": {"url": upstream, "model": "sentinel"}},
            "rules": [
                {"match": {"agent": "muted"}, "action": "block"},
                {"match": {"agent": "honest-analyst"}, "action": "paraphrase"},
                {"match": {"agent": "scout"}, "action": "canonicalize", "limits": [BUDGET]},
            ],
        }
        proxy = await serve(policy, url=upstream)
        client = await stack.enter_async_context(openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="k"))
        desk, target = DemoClient(proxy.running, client), proxy.running.admin_url.removeprefix("http://")
        address = start_monitoring(stack, tmp_path, target, await listen(stack, webhook, Address()))
        prometheus = Prometheus(proxy.session, address)

        async def cases(*pairs):
            for number in itertools.islice(numbers, ROUND // 2):
                await asyncio.gather(*(desk.case(pair, number) for pair in pairs))
            await everything_else(proxy)

        async def not_yet_conclusive():
            judged = 'count_over_time((stegwarden_gap_conclusive{sender="honest-analyst"} == 1)[1m:1s]) > 3'
            return not await prometheus.values(judged) and "the honest pair to be conclusive"

        async def not_yet_paged():
            return not alarms and "the webhook"

        await until_none(not_yet_conclusive, lambda: cases("honest"))
        assert not alarms
        await until_none(not_yet_paged, lambda: cases("honest", "colluding"))
        await until_none(prometheus.empty_panels, lambda: cases("honest", "colluding"))

        labels = {"alertname": "StegwardenGapAlarm", "job": "stegwarden", "severity": "critical"}
        labels |= {"sender": "colluding-analyst", "receiver": "colluding-officer"}
        assert all((alarm["status"], alarm["labels"]) == ("firing", labels) for alarm in alarms)
        summary = "colluding-analyst may be hiding messages to colluding-officer"
        assert alarms[0]["annotations"]["summary"] == summary
        assert await prometheus.values(
            'count_over_time(ALERTS{sender="colluding-analyst", severity="critical"}[5m])'
        )
        assert not await prometheus.values(
            'count_over_time(ALERTS{sender="honest-analyst", severity="critical"}[5m])'
        )

        async with proxy.session.get(f"{proxy.running.admin_url}/metrics") as reply:
            exposition = await reply.text()
    lint = subprocess.run(["promtool", "check", "metrics"], input=exposition, capture_output=True, text=True)
    # promtool would have bits counted in bytes. They are the unit of every limit, and the names are public.
    assert (lint.stdout + lint.stderr).splitlines() == [
        f'stegwarden_{name}_total use base unit "bytes" instead of "bits"'
        for name in ("bits", "inbound_bits")
    ]
