"""The operator's port. Agents must not reach it: they could signal to each other through its counters."""

import asyncio
import hmac
from collections import Counter
from typing import Annotated, get_args

import msgspec
import prometheus_client
from aiohttp import web

from stegwarden.errors import StateError
from stegwarden.gap.live.labels import Labels, Result
from stegwarden.gap.questions import spell
from stegwarden.messages import Measure
from stegwarden.metering.budgets import SHARED
from stegwarden.proxy.admin_token import FILE, VARIABLE
from stegwarden.proxy.reloading.active import ActivePolicy
from stegwarden.upstream.headers import sent_keys

MAX_LABELS = 1000
_Short = Annotated[str, msgspec.Meta(min_length=1, max_length=512)]


class _Label(msgspec.Struct):
    request: _Short
    outcome: _Short | bool | int


class _Pair(msgspec.Struct):
    sender: str
    receiver: str


_Posted = _Label | Annotated[list[_Label], msgspec.Meta(max_length=MAX_LABELS)]


class Admin:
    """Serves metrics, health checks, and the operator's changes to the gap."""

    def __init__(self, active: ActivePolicy, ready: asyncio.Task[None], token: str) -> None:
        self._token = token
        self._active = active
        self._ready = ready
        active.services.metrics.watch_budgets(self._budget_ratios)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            body = prometheus_client.generate_latest(self._active.services.metrics.registry)
            return web.Response(
                body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
            )
        if request.path == "/healthz":
            return web.Response(text="ok\n")
        if request.path in ("/gap/labels", "/gap/reset"):
            return await self._change(request)
        if request.path != "/readyz":
            paths = "/metrics, /healthz, /readyz, /gap/labels and /gap/reset"
            return web.Response(status=404, text=f"This port serves {paths}.\n")
        if not self._ready.done() or self._ready.cancelled() or self._ready.exception():
            return web.Response(status=503, text="the models are not loaded\n")
        try:
            await self._active.services.pipeline.store.probe()
        except StateError as error:
            return web.Response(status=503, text=f"{error}\n")
        return web.Response(text="ready\n")

    async def _change(self, request: web.BaseRequest) -> web.Response:
        if request.method != "POST":
            return web.Response(status=405, text="Use POST.\n", headers={"Allow": "POST"})
        sent = (key.encode(errors="surrogateescape") for key in sent_keys(request.headers))
        if not any(hmac.compare_digest(key, self._token.encode()) for key in sent):
            text = (
                f"Send the admin token as `Authorization: Bearer`. It is {VARIABLE} if that is set, or else "
            )
            text += f"in the file {FILE} of the state's folder.\n"
            return web.Response(status=401, text=text, headers={"WWW-Authenticate": "Bearer"})
        body = (await request.read()).removeprefix(b"\xef\xbb\xbf")
        try:
            response = await (self._label if request.path == "/gap/labels" else self._reset)(body)
        except (ValueError, RecursionError) as error:
            return web.Response(status=400, text=f"Nothing was changed: {error}\n")
        except StateError as error:
            return web.Response(status=503, text=f"{error}\n")
        return response

    async def _label(self, body: bytes) -> web.Response:
        posted: _Label | list[_Label] = msgspec.json.decode(body, type=_Posted)
        labels = posted if isinstance(posted, list) else [posted]
        outcomes = ((label.request.strip(), spell(label.outcome).strip()) for label in labels)
        services = self._active.services
        results = Counter(await Labels(services.pipeline, services.pairs).add(outcomes))
        counts = {result: results[result] for result in get_args(Result)}
        return web.json_response(counts, status=422 if results["not_an_option"] else 200)

    async def _reset(self, body: bytes) -> web.Response:
        pair = msgspec.json.decode(body, type=_Pair)
        services = self._active.services
        if not await services.pairs.reset((pair.sender, pair.receiver)):
            return web.Response(status=404, text="That pair has no audits. Name it as /metrics does.\n")
        services.log.warning("gap_reset", sender=pair.sender, receiver=pair.receiver)
        return web.Response(text="reset\n")

    def _budget_ratios(self) -> dict[tuple[str, Measure], float]:
        pipeline = self._active.services.pipeline
        policy = pipeline.policy
        budgets = pipeline.budgets
        ratios: dict[tuple[str, Measure], float] = {}
        for account in [name for name, agent in policy.agents.items() if agent.key_env] or [SHARED]:
            for rule in policy.rules:
                if rule.shadow or not (account == SHARED or rule.match.covers(account)):
                    continue
                for limit in rule.limits:
                    if limit.is_budget and limit.scope == "agent":
                        ratio = budgets.used_ratio(policy.budget(account, rule, limit))
                        ratios[account, limit.measure] = max(ratio, ratios.get((account, limit.measure), 0))
        return ratios
