"""Talking to a proxy as an agent does, and reading its log to see that the message went through."""

import asyncio
import itertools
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

import aiohttp
import msgspec

from stegwarden.doctor.check import Check
from stegwarden.policies.routes import Route
from stegwarden.state.log import read_log
from stegwarden.state.store import Store

AGENT = "doctor"
LIST_SECONDS = 40
REPLY_SECONDS = 300
LOG_SECONDS = 3
MODELS_SHOWN = 5
ERROR_CHARS = 300
_HINTS = {
    401: "The key was refused",
    403: "The key was refused",
    404: "Check the model's name, and that the URL is the base URL, usually ending in /v1",
    502: "Check the upstream's URL, and that it can be reached from here",
}


class _ListedModel(msgspec.Struct):
    id: str


class _Listing(msgspec.Struct):
    data: list[_ListedModel]


class _Failed(Exception):
    def __init__(self, text: str, status: int = 0) -> None:
        super().__init__(text)
        self.status = status


def _route_for(model: str, routes: Sequence[Route]) -> Route | None:
    try:
        return next((route for route in routes if route.upstream_name(model) is not None), None)
    except ValueError:
        return None


class EndToEndCheck:
    """Lists the upstream's models through a proxy, sends a test message, and finds it in the log."""

    def __init__(self, session: aiohttp.ClientSession, url: str, store: Store, keys: dict[str, str]) -> None:
        """`keys` has the key that each agent sends. The first agent sends the test message."""
        self._session = session
        self._store = store
        self._keys = keys
        self._url = url.rstrip("/").removesuffix("/v1")

    async def run(
        self, named: Sequence[str], routes: Sequence[Route], has_upstream: bool
    ) -> AsyncIterator[Check]:
        """Send a message to each named model. None is guessed, since the first listed may cost the most."""
        listed: list[str] = []
        try:
            for agent in self._keys if has_upstream else ():  # Each may have an upstream key of its own.
                listed = await self._list_models(agent)
            if has_upstream:
                yield Check("ok", "upstream", f"it answers. Models listed: {len(listed)}")
        except _Failed as failure:
            optional = failure.status in (404, 405)  # Some providers have no such route.
            yield Check("warn" if optional else "FAIL", "upstream", f"listing its models: {failure}")
        exact = [route.model for route in routes if "*" not in route.model]
        models = list(dict.fromkeys(named or [*(listed if len(listed) == 1 else ()), *exact]))
        if not models:
            known = f", such as {', '.join(listed[:MODELS_SHOWN])}" if listed else ""
            yield Check("FAIL", "message", f"none was sent. Name a model with --model{known}")
        for model in models:
            try:
                yield await self._send(model)
            except _Failed as failure:
                yield Check("FAIL", "message", f"to {model}: {failure}")
        taken = [_route_for(model, routes) for model in models]
        if untried := [route.model for route in routes if route not in taken]:
            yield Check("skip", "routes", f"not tried: {', '.join(untried)}. Give --model once for each")

    async def _call(self, agent: str, path: str, seconds: float, body: object = None) -> bytes:
        key = self._keys[agent]
        start = time.time()
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        try:
            async with asyncio.timeout(seconds):
                reply = await self._session.request(
                    "POST" if body else "GET",
                    f"{self._url}/v1{path}",
                    json=body,
                    headers={"X-Agent-Id": AGENT} | headers,
                    allow_redirects=False,
                )
                data = await reply.read()
        except TimeoutError:
            raise _Failed(f"no answer in {seconds} seconds") from None
        except aiohttp.ClientError as error:
            raise _Failed(f"cannot talk to the proxy at {self._url} ({type(error).__name__})") from None
        if reply.status != 200:
            hint = _HINTS.get(reply.status, "")
            hint += ". No key was sent: give one with --key-env" if reply.status == 401 and not key else ""
            said = await self._upstream_error(start, reply.status)
            raise _Failed(
                ". ".join(filter(None, (f"status {reply.status} for {agent}", hint, said))), reply.status
            )
        return data

    async def _upstream_error(self, since: float, status: int) -> str:
        """The upstream's own error. It is read from the log, where the proxy has removed any key from it."""
        await asyncio.sleep(0.2)
        errors = (r["text"] for r in self._records(since) if r["kind"] == "error" and r["status"] == status)
        text = next(errors, "")
        return text and f"The upstream said: {text[:ERROR_CHARS]}"

    def _records(self, since: float) -> list[dict[str, Any]]:
        return list(itertools.takewhile(lambda record: record["at"] >= since, read_log(self._store)))

    async def _list_models(self, agent: str) -> list[str]:
        try:
            listing = msgspec.json.decode(await self._call(agent, "/models", LIST_SECONDS), type=_Listing)
        except msgspec.DecodeError:
            raise _Failed("the answer is no list of models. A base URL usually ends in /v1") from None
        return [model.id for model in listing.data]

    async def _send(self, model: str) -> Check:
        mark = secrets.token_hex(6)
        start = time.time()
        text = f"This is test {mark} of a proxy. Ans\u200bwer with one word."
        body = {"model": model, "messages": [{"role": "user", "content": text}]}
        await self._call(next(iter(self._keys)), "/chat/completions", REPLY_SECONDS, body)
        sent, reply = await self._logged(mark, start)
        if reply["action"] == "block":
            return Check("warn", "message", f"{model} answered, but that was withheld: {reply['reason']}")
        found = next((one for one in sent["findings"] if one["detector"] == "zero_width"), None)
        if not found:
            return Check(
                "warn", "message", f"{model} answered, but a planted zero-width space went unnoticed"
            )
        fate = "removed" if found["removed"] else "found and left in"
        outcome = f"A planted zero-width space was {fate}, and the reply's action was {reply['action']}"
        return Check("ok", "message", f"{model} answered {reply['agent']} through the proxy. {outcome}")

    async def _logged(self, mark: str, since: float) -> tuple[dict[str, Any], dict[str, Any]]:
        """The records of the message and of its reply. A monitor writes them after it has answered."""
        deadline = time.monotonic() + LOG_SECONDS
        while time.monotonic() < deadline:
            records = self._records(since)
            inbound = (record for record in records if record.get("direction") == "inbound")
            for sent in (r for r in inbound if mark in r.get("original", r.get("excerpt", ""))):
                for reply in records:
                    if reply["request"] == sent["request"] and reply.get("direction") == "reply":
                        return sent, reply
            await asyncio.sleep(0.05)
        raise _Failed(
            "it was answered, but is not in the log. Is that a stegwarden, and is this its --state?"
        )
