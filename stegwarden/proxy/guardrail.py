"""LiteLLM's generic guardrail API. LiteLLM shows the texts and tool calls of a request or a reply, and is
told what to put in their place. It shows nothing else, so every reply is also counted as uninspected.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from aiohttp import web
from cachetools import LRUCache
from msgspec import Struct, structs
from multidict import CIMultiDict

from stegwarden.messages import NOTICE
from stegwarden.proxy.exchange import Exchange
from stegwarden.proxy.identity import Identities
from stegwarden.proxy.inspection.inspector import Inspector, ModelExchange
from stegwarden.proxy.services import Services
from stegwarden.wire import FORMATS
from stegwarden.wire.codec import MALFORMED, Json, decode, encode, hides_nothing
from stegwarden.wire.errors import ApiError
from stegwarden.wire.texts import TurnTexts

PATH = "/beta/litellm_basic_guardrail_api"
OPEN_CALLS = 1024
REWRITES_CALLS = (1, 115)
"""From this version on, LiteLLM is known to apply a rewrite of a tool call. 1.108 drops it without a word."""
_CHAT = FORMATS["/chat/completions"]


class _Function(Struct):
    name: str | None = None
    arguments: str | None = None


class _ToolCall(Struct):
    function: _Function


class _Key(Struct):
    user_api_key_alias: str | None = None


class _GuardrailRequest(Struct):
    input_type: Literal["request", "response"]
    litellm_call_id: str | None = None
    litellm_version: str | None = None
    texts: list[str] | None = None
    tool_calls: list[_ToolCall] | None = None
    images: list[Any] | None = None
    tools: list[Any] | None = None
    structured_messages: list[Json] | None = None
    request_data: _Key | None = None
    request_headers: dict[str, str] | None = None


class _OpenCall(Struct):
    """What is known of a call between its request and the end of its reply."""

    context: str = ""
    tools: list[Any] | None = None
    delivered: dict[tuple[Any, ...], Json] = {}
    """LiteLLM shows a streamed text again with each piece of a tool call. It is decided and charged once."""


class Guardrail:
    """Answers LiteLLM's guardrail calls, by reading what it shows as a Chat Completions exchange."""

    def __init__(self, services: Services, inspector: Inspector, identities: Identities) -> None:
        self._services = services
        self._inspector = inspector
        self._identities = identities
        self._open: LRUCache[tuple[str, str], _OpenCall] = LRUCache(OPEN_CALLS)

    async def handle(self, exchange: Exchange) -> web.Response:
        services = self._services
        try:
            answer = await self._answer(exchange)
        except Exception as failure:
            unreadable = isinstance(failure, MALFORMED)
            if unreadable and services.pipeline.enforcing:
                raise ApiError(400, "invalid_request", f"stegwarden cannot read this: {failure}") from None
            if services.pipeline.enforcing or isinstance(failure, ApiError):
                raise
            if not unreadable:
                services.report(failure)
            services.metrics.uninspected("unreadable" if unreadable else "internal_error").inc()
            answer = {"action": "NONE"}
        return web.Response(body=encode(answer), content_type="application/json")

    async def _answer(self, exchange: Exchange) -> Json:
        shown = msgspec.json.decode(exchange.body, type=_GuardrailRequest)
        headers = CIMultiDict(shown.request_headers or {})
        alias = shown.request_data.user_api_key_alias if shown.request_data else None
        exchange.caller = self._identities.behind_guardrail(alias, headers)
        # A caller that picks its call's id could otherwise have an old reply delivered again for nothing.
        id_ = "" if "x-litellm-call-id" in headers else shown.litellm_call_id or ""
        state = self._state(exchange.caller.account, exchange.caller.agent, id_, shown)

        roles = dict(reversed(list(_roles(shown.structured_messages or []))))
        texts: list[Json] = [{"role": roles.get(text, "user"), "content": text} for text in shown.texts or ()]
        functions = [call.function for call in shown.tool_calls or ()]
        calls: list[Json] = [{"name": one.name or "", "arguments": one.arguments or ""} for one in functions]
        before = encode([texts, calls])
        if shown.images:
            self._services.metrics.uninspected("media").inc()
        if shown.input_type == "request":
            state.tools = shown.tools
            # Each list grows at its end as the conversation does, so each is a history.
            turns = [{"role": "assistant", "function_call": call} for call in calls]
            calls = [turn["function_call"] for turn in (await self._admit(exchange, turns))[0]]
            texts, state.context = await self._admit(exchange, texts)
        elif not await self._decide(exchange, state, texts, calls):
            # A notice in the text's place would be safe only where LiteLLM applies rewrites.
            return {"action": "BLOCKED", "blocked_reason": NOTICE}
        if not self._services.pipeline.enforcing or encode([texts, calls]) == before:
            return {"action": "NONE"}
        version = tuple(map(int, re.findall(r"\d{1,6}", shown.litellm_version or "")))
        if version < REWRITES_CALLS and not all(map(_may_stand, functions, calls)):
            exchange.error = "rewrite_not_applied"
            return {"action": "BLOCKED", "blocked_reason": NOTICE}
        return {
            "action": "GUARDRAIL_INTERVENED",
            "texts": [text["content"] for text in texts],
            "tool_calls": [{"function": call} for call in calls],
        }

    def _state(self, account: str, agent: str, id_: str, shown: _GuardrailRequest) -> _OpenCall:
        key = f"{account}\n{agent}", id_
        state = self._open.pop(key, None)
        if not state or shown.input_type == "request":
            state = _OpenCall()
        if id_:
            self._open[key] = state
        return state

    def _as_chat(self, exchange: Exchange, fields: Json) -> ModelExchange:
        return self._inspector.parse(structs.replace(exchange, body=encode(fields)), _CHAT)

    async def _admit(self, exchange: Exchange, items: list[Json]) -> tuple[list[Json], str]:
        """The items as the model may read them, and the text that its reply will answer."""
        if not items:
            return [], ""
        asked = self._as_chat(exchange, {"messages": items})
        await self._inspector.inspect_request(asked)
        return [decode(item) for item in _CHAT.history(asked.call)], asked.call.context

    async def _decide(
        self, exchange: Exchange, state: _OpenCall, texts: list[Json], calls: list[Json]
    ) -> bool:
        """Rewrite the texts and calls in place. False if the reply is withheld."""
        asked = self._as_chat(exchange, {"messages": [], "tools": state.tools})
        turn = TurnTexts(asked.call.agent, state.context)
        fresh = {}
        for place, holder in (*enumerate(texts), *enumerate(calls)):
            key = (place, *holder.items())
            if key in state.delivered:
                holder |= state.delivered[key]
                continue
            fresh[key] = holder
            if "content" in holder:
                turn.add_content(holder, "content")
            else:
                turn.add_call(holder, "arguments", "json")
        if state.delivered and not fresh:
            return True
        if not state.delivered:
            turn.uninspected.append("guardrail_reply")
        (verdict,) = await self._inspector.inspect_reply(asked, [turn])
        if verdict.withheld and self._services.pipeline.enforcing:
            return False
        turn.put(decision.delivered for decision in verdict.decisions)
        state.delivered |= fresh
        return True


def _may_stand(original: _Function, rewrite: Json) -> bool:
    """Whether a rewrite changes no more than key order, spacing and the spelling of numbers."""
    before, after = (original.arguments or "").encode(), rewrite["arguments"].encode()
    try:
        same = before == after or (decode(before) == decode(after) and hides_nothing(before, after))
    except MALFORMED:
        return False
    return same and (original.name or "") == rewrite["name"]


def _roles(messages: list[Json]) -> Iterator[tuple[str, str]]:
    """Each text, and the role of its turn. A tool's result may be a file, whose spacing must be kept."""
    for message in messages:
        content = message.get("content")
        for part in content if type(content) is list else [content]:
            text = part.get("text") if type(part) is dict else part
            if type(text) is str and message.get("role") in (
                "system",
                "user",
                "assistant",
                "tool",
                "function",
            ):
                yield text, message["role"]
